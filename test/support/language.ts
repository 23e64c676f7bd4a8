import { cpSync, existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'vitest';
import { gradients } from '../../kernels/graph/autodiff.js';
import { LoadedModel } from '../../models/language/loaded-model.js';
import { buildLanguageModel } from '../../models/language/model.js';
import { importCheckpoint } from '../../models/language/node/import.js';
import { packedInputs, packIntoBatches } from '../../models/language/packing.js';
import { encodeLanguageModelFiles } from '../../models/language/saving.js';
import { traceScores } from '../../models/language/scoring.js';
import { Pass, traceVariables } from '../../models/nn/layer.js';
import { total } from '../../shared/math.js';
import { packagePath, writeFiles } from '../../shared/node/files.js';
import { mapValues, selectByPrefix } from '../../shared/objects.js';
import { SeededRandom } from '../../shared/random/seeded.js';
import { concatRows } from '../../shared/tensor/rows.js';
import { decodeSafetensors } from '../../shared/tensor/safetensors.js';
import { scale } from '../../shared/tensor/weights.js';
import { engineOf } from './engines.js';
import { scratch } from './files.js';
import { expectClose, randomTensor } from './tensors.js';

export const fixture = (name) => packagePath('test', 'fixtures', 'language', name);

export async function pretrained(from, more = {}) {
  const options = { name: 'pretrained', from, chat: true, ...more };
  return buildLanguageModel(options, await importCheckpoint(options, from));
}

/** Runs `work` with the model on a back end, at its starting weights unless others are given. */
export async function withLoaded(backend, model, work, weights) {
  const start = weights ?? (await model.start(new SeededRandom(1)));
  return (await engineOf(backend)).scope(async (compute) => work(await LoadedModel.load(compute, model, start)));
}

const largestGap = (a, b) => a.data.reduce((largest, value, i) => Math.max(largest, Math.abs(value - b.data[i])), 0);

/** Rounding may swap two tokens that are about as likely, so each must be close to the first choice of exact scoring. */
async function expectNearlyGreedy(loaded, prompts, answers) {
  const sequences = prompts.map((prompt, i) => ({ prompt, answer: answers[i] }));
  for (const { logProb, places } of await loaded.alternatives(sequences, 1))
    expect(total(places.map(({ chances }) => Math.log(chances[0]))) - logProb).toBeLessThan(0.1);
}

/**
 * Holds a loaded model to what language_oracle.py wrote into `folder`. Returns the largest error of any logit. On the CPU,
 * decoding over quantised weights `roundsActivations` to 8 bits.
 */
export async function expectLikeTransformers(loaded, folder, { greedyTokens = 12, roundsActivations = false } = {}) {
  const { tensors, metadata } = decodeSafetensors(readFileSync(join(folder, 'expected.safetensors')));
  const cases = JSON.parse(metadata.cases);
  const { tokenizer, decoder, tensors: trained } = loaded.model;
  for (const { text, reply, prompt, answer } of cases) {
    expect(tokenizer.prompt(text)).toEqual(prompt);
    expect(tokenizer.encode(reply)).toEqual(answer);
  }

  const [{ packed }] = packIntoBatches(cases, decoder.architecture);
  const { logits, ...slopes } = await loaded.workspace.step(packedInputs, (batch, trace) => {
    const scores = traceScores(decoder, batch, new Pass(trace));
    return { logits: scores.logits, ...gradients(scores.logProbs.sum().neg(), traceVariables(trace, trained)) };
  })(packed);
  const wanted = concatRows(cases.map((_, i) => tensors[`logits.${i}`]));
  expect(logits.shape).toEqual(wanted.shape);
  const gap = largestGap(logits, wanted);
  expect(gap).toBeLessThan(1e-3);
  expectClose(slopes, selectByPrefix('gradient.', tensors), 1e-3);

  const prompts = cases.map(({ prompt }) => prompt);
  const sampling = { count: 1, maxTokens: greedyTokens, temperature: 0, random: new SeededRandom(1) };
  const greedy = (await loaded.sample(prompts, sampling)).map(([{ answer }]) => answer);
  if (roundsActivations) await expectNearlyGreedy(loaded, prompts, greedy);
  else expect(greedy).toEqual(cases.map((each) => each.greedy.slice(0, greedyTokens)));
  expect(cases.map((each) => tokenizer.decode(each.greedy))).toEqual(cases.map(({ written }) => written));

  await loaded.decoding.reset(cases.length, Math.max(...prompts.map(({ length }) => length)));
  const { states } = await loaded.decoding.feed(prompts);
  const last = mapValues(selectByPrefix('state.', tensors), (state) => ({ ...state, shape: [1, ...state.shape] }));
  expectClose({ states }, { states: concatRows(Object.values(last)) }, roundsActivations ? 5e-2 : 1e-4);
  return gap;
}

/** A scratch folder with the files of these fixtures, each over those before it. */
export function copyFixtures(...names) {
  const folder = scratch();
  for (const name of names) cpSync(fixture(name), folder, { recursive: true });
  return folder;
}

/** Sets keys of a JSON file in `folder`, which need not exist yet, and returns the folder. */
export function editJson(folder, file, change) {
  const path = join(folder, file);
  writeFileSync(path, JSON.stringify({ ...(existsSync(path) && JSON.parse(readFileSync(path, 'utf8'))), ...change }));
  return folder;
}

/** Saves a model with an adapter of random values, as a run would, and returns the folder. */
export async function saveRandomAdapter(model) {
  const weights = mapValues(model.tensors, ({ shape }, name) => randomTensor(shape, name));
  const folder = scratch();
  await writeFiles(folder, encodeLanguageModelFiles(model, scale(weights, 0.1), { covey: '1' }));
  return folder;
}
