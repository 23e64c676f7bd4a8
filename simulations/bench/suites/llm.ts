import { Engine } from '../../../kernels/engine.js';
import { openCpu } from '../../../kernels/node/backends.js';
import { LoadedModel } from '../../../models/language/loaded.js';
import { buildLanguageModel } from '../../../models/language/model.js';
import { importCheckpoint } from '../../../models/language/node/import.js';
import { sampleAnswers } from '../../../models/language/sampling.js';
import { CoveyError } from '../../../shared/errors.js';
import { SeededRandom } from '../../../shared/random.js';
import { mapValues, median, range } from '../../../shared/records.js';
import { int32, withData } from '../../../shared/tensor.js';
import type { Measurement } from '../report.js';
import { LR, languageStep, ourSide, race, type Side } from '../steps.js';
import { torchPeer } from '../torch-peer.js';

const MODEL = 'distilbert/distilgpt2';
const ROWS = 16;
const PROMPT_TOKENS = 8;
const NEW_TOKENS = 32;
const TURNS = 5;

/** Sampling, and a step of LoRA, beside `transformers` with PEFT on one thread. No two prompts are alike, so none is shared. */
export default async function* benchLlm(): AsyncGenerator<Measurement> {
  const options = { name: 'pretrained', chat: false } as const;
  const random = new SeededRandom('llm');
  const model = buildLanguageModel(options, await importCheckpoint(options, MODEL));
  // A new adapter changes nothing, and so could not show that both sides apply it.
  const weights = mapValues(await model.start(random), (tensor) =>
    withData(
      tensor,
      tensor.data.map(() => 0.02 * random.normal()),
    ),
  );
  const prompts = range(ROWS).map(() => range(PROMPT_TOKENS).map(() => random.below(5000)));
  const peer = await torchPeer('torch_llm.py', ['transformers', 'peft']);
  const engine = new Engine(await openCpu());
  const sides = { us: engine.info.device, peer: peer.name };

  const ours = (temperature: number) =>
    engine.scope(async (compute) => {
      const { decoding } = await LoadedModel.load(compute, model, weights);
      const started = performance.now();
      const unending = { ...model.decoder.architecture, stops: [] };
      const samples = await sampleAnswers(decoding, unending, prompts, {
        count: 1,
        maxTokens: NEW_TOKENS,
        temperature,
        random,
      });
      return { ms: performance.now() - started, answers: samples.flatMap(([{ answer }]) => answer) };
    });
  const theirs = (temperature: number) =>
    peer.ask(
      { model: MODEL, tokens: NEW_TOKENS, temperature },
      { ...weights, x: int32(prompts.flat(), [ROWS, PROMPT_TOKENS]) },
    );

  try {
    if (String((await ours(0)).answers) !== String((await theirs(0)).weights.answers.data))
      throw new CoveyError('failed', 'The two sides find different tokens the likeliest.');
    const times: number[][] = [];
    for (let turn = 0; turn < TURNS; turn++) times.push([(await ours(1)).ms, (await theirs(1)).ms]);
    yield {
      row: 'sampling',
      ours: median(times.map(([ms]) => ms)),
      theirs: median(times.map(([, ms]) => ms)),
      ...sides,
    };

    const workload = languageStep(model, weights, [ROWS, NEW_TOKENS], { name: 'sgd', lr: LR, momentum: 0 });
    const torch: Side = (steps) =>
      peer.ask({ model: MODEL, lr: LR, steps }, { ...weights, x: workload.x, y: workload.y });
    const both = [ourSide((work) => engine.scope(work), workload), torch];
    const [own, other] = await race('training', weights, both, { steps: 1, blocks: TURNS });
    yield { row: 'training', ours: own, theirs: other, ...sides };
  } finally {
    await peer.close();
    await engine.close();
  }
}
