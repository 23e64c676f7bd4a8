// Sampling from 4-bit weights, beside llama.cpp's Q4_0.
import { openEngine } from '../../kernels/node/open-engine.js';
import { LoadedModel } from '../../models/language/loaded-model.js';
import { buildLanguageModel } from '../../models/language/model.js';
import { importCheckpoint } from '../../models/language/node/import.js';
import { sampleAnswers } from '../../models/language/sampling.js';
import { median, range } from '../../shared/math.js';
import { SeededRandom } from '../../shared/random/seeded.js';
import { ensureGguf, LLAMA_CPP_BUILD, runLlamaCpp } from '../llama-cpp.js';
import type { Measurement } from '../report.js';

const MODEL = 'HuggingFaceTB/SmolLM2-360M-Instruct';
const SEQUENCE_COUNTS = [1, 16];
const PROMPT_TOKENS = 16;
const DECODING_STEPS = 48;
const REPEATS = 3;

/** The time of a decoding step, in ms. llama.cpp's benchmark feeds fixed tokens, and samples none. */
function timeLlamaCpp(gguf: string, sequences: number, threads: number): number {
  const sizes = { '-t': threads, '-c': 4096, '-npp': PROMPT_TOKENS, '-ntg': DECODING_STEPS, '-npl': sequences };
  const flags = ['-m', gguf, '--output-format', 'jsonl', ...Object.entries(sizes).flat().map(String)];
  const { stdout } = runLlamaCpp('llama-batched-bench', flags);
  const result = JSON.parse(stdout.split('\n').find((line) => line.startsWith('{')) ?? '');
  return (1000 * result.t_tg) / DECODING_STEPS;
}

/** The same for Covey, which also applies a LoRA adapter and draws each token. Every sequence has a prompt of its own. */
async function timeCovey({ model, decoding }: LoadedModel, sequences: number, random: SeededRandom): Promise<number> {
  const prompts = range(sequences).map(() => range(PROMPT_TOKENS).map(() => random.below(5000)));
  const times: number[] = [];
  await sampleAnswers(decoding, { ...model.decoder.architecture, stops: [] }, prompts, {
    count: 1,
    // The first token follows from the prompts alone.
    maxTokens: DECODING_STEPS + 1,
    random,
    onToken(_token, { prompt }) {
      if (prompt === sequences - 1) times.push(performance.now());
    },
  });
  return (times[DECODING_STEPS] - times[0]) / DECODING_STEPS;
}

export async function* benchQuantizedSampling(threads: number): AsyncGenerator<Measurement> {
  const options = { name: 'pretrained', chat: false, quantize: 'int4' } as const;
  const model = buildLanguageModel(options, await importCheckpoint(options, MODEL));
  const gguf = await ensureGguf(MODEL, 'Q4_0');
  const random = new SeededRandom('sampling');
  const weights = await model.start(random);
  const engine = await openEngine({ backend: 'cpu', threads });
  try {
    for (const sequences of SEQUENCE_COUNTS) {
      const ourTimes: number[] = [];
      const theirTimes: number[] = [];
      for (let repeat = 0; repeat < REPEATS; repeat++) {
        ourTimes.push(
          await engine.scope(async (compute) =>
            timeCovey(await LoadedModel.load(compute, model, weights), sequences, random),
          ),
        );
        theirTimes.push(timeLlamaCpp(gguf, sequences, threads));
      }
      const [ours, theirs] = [median(ourTimes), median(theirTimes)];
      const tokensPerSecond = (ms: number) => ((1000 * sequences) / ms).toFixed(1);
      yield {
        row: `360M sampling, ${sequences}`,
        ours,
        theirs,
        unit: 'ms a step',
        setup: `${threads} thread${threads > 1 ? 's' : ''}, int4,`,
        baselineName: `llama.cpp b${LLAMA_CPP_BUILD} Q4_0`,
        note: `${tokensPerSecond(ours)} and ${tokensPerSecond(theirs)} tokens a second.`,
      };
    }
  } finally {
    await engine.close();
  }
}
