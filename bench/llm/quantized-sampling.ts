// Sampling from 4-bit weights, beside llama.cpp's Q4_0.
import { openEngine } from '../../kernels/node/open-engine.js';
import { LoadedModel } from '../../models/language/loaded-model.js';
import { buildLanguageModel } from '../../models/language/model.js';
import { importCheckpoint } from '../../models/language/node/import.js';
import { sampleAnswers } from '../../models/language/sampling.js';
import { median, range } from '../../shared/math.js';
import { SeededRandom } from '../../shared/random/seeded.js';
import { ensureGguf } from '../llama-cpp.js';
import type { Measurement } from '../report.js';
import { openLlamaCpp } from './optimized-llama-cpp.js';

const MODEL = 'HuggingFaceTB/SmolLM2-360M-Instruct';
const SEQUENCE_COUNTS = [1, 16];
const PROMPT_TOKENS = 16;
const DECODING_STEPS = 48;
const REPEATS = 3;

/** The mean time of a decoding step, in ms. Unlike the baseline, Covey also applies a LoRA adapter and draws each token. */
async function timeCovey({ model, decoding }: LoadedModel, prompts: number[][], random: SeededRandom): Promise<number> {
  const times: number[] = [];
  await sampleAnswers(decoding, { ...model.decoder.architecture, stops: [] }, prompts, {
    count: 1,
    // The first token follows from the prompts alone.
    maxTokens: DECODING_STEPS + 1,
    random,
    onToken(_token, { prompt }) {
      if (prompt === prompts.length - 1) times.push(performance.now());
    },
  });
  return (times[DECODING_STEPS] - times[0]) / DECODING_STEPS;
}

export async function* benchQuantizedSampling(threads: number): AsyncGenerator<Measurement> {
  const options = { name: 'pretrained', chat: false, quantize: 'int4' } as const;
  const model = buildLanguageModel(options, await importCheckpoint(options, MODEL));
  const baseline = await openLlamaCpp(await ensureGguf(MODEL, 'Q4_0'), threads);
  const random = new SeededRandom('sampling');
  const weights = await model.start(random);
  const engine = await openEngine({ backend: 'cpu', threads });
  try {
    for (const sequences of SEQUENCE_COUNTS) {
      // Every sequence has a prompt of its own, so that Covey cannot share work between them.
      const prompts = range(sequences).map(() => range(PROMPT_TOKENS).map(() => random.below(5000)));
      const ourTimes: number[] = [];
      const theirTimes: number[] = [];
      for (let repeat = 0; repeat < REPEATS; repeat++) {
        ourTimes.push(
          await engine.scope(async (compute) =>
            timeCovey(await LoadedModel.load(compute, model, weights), prompts, random),
          ),
        );
        theirTimes.push(await baseline.timeDecoding(prompts, DECODING_STEPS));
      }
      const [ours, theirs] = [median(ourTimes), median(theirTimes)];
      const tokensPerSecond = (ms: number) => ((1000 * sequences) / ms).toFixed(1);
      yield {
        row: `360M sampling, ${sequences}`,
        ours,
        theirs,
        unit: 'ms a step',
        setup: `${threads} thread${threads > 1 ? 's' : ''}, int4,`,
        baselineName: `${baseline.name} Q4_0`,
        note: `${tokensPerSecond(ours)} and ${tokensPerSecond(theirs)} tokens a second.`,
      };
    }
  } finally {
    await baseline.close();
    await engine.close();
  }
}
