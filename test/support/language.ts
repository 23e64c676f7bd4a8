import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'vitest';
import { gradients } from '../../kernels/graph/autodiff.js';
import { LoadedModel } from '../../models/language/loaded-model.js';
import { buildLanguageModel } from '../../models/language/model.js';
import { importCheckpoint } from '../../models/language/node/import.js';
import { packedInputs, packIntoBatches } from '../../models/language/packing.js';
import { traceScores } from '../../models/language/scoring.js';
import { Pass, traceVariables } from '../../models/nn/layer.js';
import { packagePath } from '../../shared/node/files.js';
import { mapValues, selectByPrefix } from '../../shared/objects.js';
import { SeededRandom } from '../../shared/random/seeded.js';
import { concatRows } from '../../shared/tensor/rows.js';
import { decodeSafetensors } from '../../shared/tensor/safetensors.js';
import { engineOf } from './engines.js';
import { expectClose } from './tensors.js';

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

/** Holds a loaded model to what language_oracle.py wrote into `folder`. Returns the largest error of any logit. */
export async function expectLikeTransformers(loaded, folder, { greedyTokens = 12 } = {}) {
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
  expect(greedy).toEqual(cases.map((each) => each.greedy.slice(0, greedyTokens)));
  expect(cases.map((each) => tokenizer.decode(each.greedy))).toEqual(cases.map(({ written }) => written));

  await loaded.decoding.reset(cases.length, Math.max(...prompts.map(({ length }) => length)));
  const { states } = await loaded.decoding.feed(prompts);
  const last = mapValues(selectByPrefix('state.', tensors), (state) => ({ ...state, shape: [1, ...state.shape] }));
  expectClose({ states }, { states: concatRows(Object.values(last)) }, 1e-4);
  return gap;
}
