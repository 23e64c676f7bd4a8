import { Engine } from '../../kernels/engine.js';
import { openCpuBackend } from '../../kernels/node/backends.js';
import { LoadedModel } from '../../models/language/loaded-model.js';
import { buildLanguageModel } from '../../models/language/model.js';
import { importCheckpoint } from '../../models/language/node/import.js';
import { sampleAnswers } from '../../models/language/sampling.js';
import { CoveyError } from '../../shared/errors.js';
import { median, range } from '../../shared/math.js';
import { mapValues } from '../../shared/objects.js';
import { SeededRandom } from '../../shared/random/seeded.js';
import { int32, withData } from '../../shared/tensor/tensor.js';
import type { Measurement } from '../report.js';
import { compareStepTimes, createCoveyRunner, type StepRunner } from '../step-timing.js';
import { startTorchBaseline } from '../torch-baseline.js';
import { LR, languageWorkload } from '../workloads.js';

const MODEL = 'distilbert/distilgpt2';
const ROWS = 16;
const PROMPT_TOKENS = 8;
const NEW_TOKENS = 32;
const REPEATS = 5;

/**
 * Sampling and a LoRA step, against `transformers` with PEFT on one thread. All prompts differ, so that Covey cannot
 * share work between them.
 */
export async function* benchSmallModel(): AsyncGenerator<Measurement> {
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
  const baseline = await startTorchBaseline('torch_llm.py', ['transformers', 'peft']);
  const engine = new Engine(await openCpuBackend());
  const labels = { setup: engine.info.device, baselineName: baseline.name };

  const sampleWithCovey = (temperature: number) =>
    engine.scope(async (compute) => {
      const { decoding } = await LoadedModel.load(compute, model, weights);
      const started = performance.now();
      const withoutStopTokens = { ...model.decoder.architecture, stops: [] };
      const samples = await sampleAnswers(decoding, withoutStopTokens, prompts, {
        count: 1,
        maxTokens: NEW_TOKENS,
        temperature,
        random,
      });
      return { ms: performance.now() - started, answers: samples.flatMap(([{ answer }]) => answer) };
    });
  const sampleWithTorch = (temperature: number) =>
    baseline.ask(
      { model: MODEL, tokens: NEW_TOKENS, temperature },
      { ...weights, x: int32(prompts.flat(), [ROWS, PROMPT_TOKENS]) },
    );

  try {
    const ourGreedyTokens = (await sampleWithCovey(0)).answers;
    const theirGreedyTokens = (await sampleWithTorch(0)).weights.answers.data;
    if (String(ourGreedyTokens) !== String(theirGreedyTokens))
      throw new CoveyError('failed', 'The two sides find different tokens the likeliest.');
    const ourTimes: number[] = [];
    const theirTimes: number[] = [];
    for (let repeat = 0; repeat < REPEATS; repeat++) {
      ourTimes.push((await sampleWithCovey(1)).ms);
      theirTimes.push((await sampleWithTorch(1)).ms);
    }
    yield { row: 'sampling', ours: median(ourTimes), theirs: median(theirTimes), ...labels };

    const workload = languageWorkload(model, weights, [ROWS, NEW_TOKENS], { name: 'sgd', lr: LR, momentum: 0 });
    const torch: StepRunner = (steps) =>
      baseline.ask({ model: MODEL, lr: LR, steps }, { ...weights, x: workload.x, y: workload.y });
    const runners = [createCoveyRunner(engine, workload), torch];
    const [coveyMs, torchMs] = await compareStepTimes('training', weights, runners, { steps: 1, blocks: REPEATS });
    yield { row: 'training', ours: coveyMs, theirs: torchMs, ...labels };
  } finally {
    await baseline.close();
    await engine.close();
  }
}
