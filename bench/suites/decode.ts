import { Engine } from '../../kernels/engine.js';
import { createWebGpuBackend, isSoftwareAdapter } from '../../kernels/webgpu/backend.js';
import { pollWithSleep } from '../../kernels/webgpu/node/poll-sleep.js';
import { type KernelTuning, tunings } from '../../kernels/webgpu/tuning.js';
import { LoadedModel } from '../../models/language/loaded-model.js';
import { buildLanguageModel, type LanguageModel } from '../../models/language/model.js';
import { importCheckpoint } from '../../models/language/node/import.js';
import { sampleAnswers } from '../../models/language/sampling.js';
import { CoveyError, getErrorMessage } from '../../shared/errors.js';
import { median } from '../../shared/math.js';
import { readMappedTensor } from '../../shared/node/read-tensor-from-file.js';
import { SeededRandom } from '../../shared/random/seeded.js';
import { type ApiCounts, withApiCounts } from '../decode/api-counts.js';
import { decodeWithOnnxRuntime } from '../decode/onnx-runtime.js';
import type { Counts, Measurement } from '../report.js';
import { openAdapter } from '../webgpu/adapter.js';

const MODEL = 'HuggingFaceTB/SmolLM2-135M-Instruct';
const PROMPT = 'The capital of France';
/** The first token runs the prompt, and the second compiles the kernels for single tokens. */
const WARM_UP_TOKENS = 2;
const TIMED_TOKENS = { software: 10, hardware: 128 };
const COUNTED_TOKENS = 2;

/** Decodes greedily with a new LoRA adapter, as a job does. That changes no result, but it is computed. Returns the device. */
async function decodeWithCovey(
  model: LanguageModel,
  count: number,
  onToken: (token: number) => void,
  tuning?: KernelTuning,
) {
  const engine = new Engine(
    await createWebGpuBackend(await openAdapter(), readMappedTensor, { tuning, waitIdly: pollWithSleep }),
  );
  const random = new SeededRandom('decode');
  try {
    await engine.scope(async (compute) => {
      const { decoding } = await LoadedModel.load(compute, model, await model.start(random));
      const withoutStopTokens = { ...model.decoder.architecture, stops: [] };
      const sampling = { count: 1, maxTokens: count, temperature: 0, random, onToken };
      await sampleAnswers(decoding, withoutStopTokens, [model.tokenizer.encode(PROMPT)], sampling);
    });
    return engine.info.device;
  } finally {
    await engine.close();
  }
}

/** The tokens that `decode` gives, and the median milliseconds of those after the warm-up. */
async function timeTokens(decode: (onToken: (token: number) => void) => Promise<string>) {
  const tokens: number[] = [];
  const times: number[] = [];
  const name = await decode((token) => {
    tokens.push(token);
    times.push(performance.now());
  });
  return {
    name,
    tokens,
    ms: median(times.slice(WARM_UP_TOKENS).map((time, i) => time - times[i + WARM_UP_TOKENS - 1])),
  };
}

/** What a token costs at the WebGPU API under the `hardware` tuning, whatever the adapter. */
const countCalls = (model: LanguageModel) =>
  withApiCounts(globalThis, async (counts) => {
    const tokens: number[] = [];
    const totals: ApiCounts[] = [];
    const record = (token: number) => {
      tokens.push(token);
      totals.push({ ...counts });
    };
    await decodeWithCovey(model, WARM_UP_TOKENS + COUNTED_TOKENS, record, tunings.hardware);
    const perToken = (name: keyof ApiCounts) =>
      (totals[totals.length - 1][name] - totals[WARM_UP_TOKENS - 1][name]) / COUNTED_TOKENS;
    return { tokens, perToken };
  });

function requireSameTokens(sides: string, expected: readonly number[], actual: readonly number[]): void {
  if (actual.some((token, i) => token !== expected[i]))
    throw new CoveyError('failed', `${sides} find different tokens the likeliest: ${expected} and ${actual}.`);
}

/** Decoding at batch 1, beside ONNX Runtime's WebGPU provider. Both compute in float32. */
export default async function* benchDecode(): AsyncGenerator<Measurement | Counts> {
  const kind = isSoftwareAdapter(await openAdapter()) ? 'software' : 'hardware';
  if (kind === 'software')
    process.stderr.write('The adapter is software that runs on the CPU. These times say nothing about a real GPU.\n');
  const options = { name: 'pretrained', chat: false } as const;
  const model = buildLanguageModel(options, await importCheckpoint(options, MODEL));
  const count = WARM_UP_TOKENS + TIMED_TOKENS[kind];

  const ours = await timeTokens((onToken) => decodeWithCovey(model, count, onToken));
  const { tokens, perToken } = await countCalls(model);
  requireSameTokens('The two tunings', ours.tokens, tokens);
  yield {
    counts: { dispatchesPerToken: perToken('dispatches'), readbackBytesPerToken: perToken('readbackBytes') },
    note: `For each token: waits ${perToken('waits')}, new bind groups ${perToken('bindGroups')}`,
  };

  const prompt = model.tokenizer.encode(PROMPT);
  const theirs = await timeTokens((onToken) => decodeWithOnnxRuntime(model, prompt, count, onToken)).catch((error) => {
    process.stderr.write(
      `Covey takes ${ours.ms.toPrecision(3)} ms a token. ONNX Runtime's WebGPU provider cannot run here: ${getErrorMessage(error)}\n`,
    );
  });
  if (!theirs) return;
  requireSameTokens('The two sides', ours.tokens, theirs.tokens);
  yield { row: 'decode', ours: ours.ms, theirs: theirs.ms, setup: ours.name, baselineName: theirs.name };
}
