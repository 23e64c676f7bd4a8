import { parseArgs } from 'node:util';
import { checkThreads } from '../../kernels/engine-settings.js';
import { inputError } from '../../shared/errors.js';
import { suggestName } from '../../shared/suggest.js';
import { benchLoraStep } from '../llm/lora-step.js';
import { benchQuantizedSampling } from '../llm/quantized-sampling.js';
import { benchSmallModel } from '../llm/small-model.js';
import type { Measurement } from '../report.js';

const PARTS: Record<string, (threads: number) => AsyncIterable<Measurement>> = {
  distilgpt2: benchSmallModel,
  '135M': (threads) => benchLoraStep({ size: '135M', tokens: 2040, peftType: 'float32' }, threads),
  '1.7B': (threads) => benchLoraStep({ size: '1.7B', tokens: 512, quantize: 'int4', peftType: 'bfloat16' }, threads),
  '360M': benchQuantizedSampling,
};

/**
 * Language models beside PEFT and llama.cpp. `--only NAME` runs one model's rows, and may be repeated. `--threads N` gives
 * both sides N threads on the SmolLM2 models.
 */
export default async function* benchLlm(): AsyncGenerator<Measurement> {
  const { values } = parseArgs({
    options: { only: { type: 'string', multiple: true }, threads: { type: 'string' }, json: { type: 'boolean' } },
    allowPositionals: true,
  });
  const names = Object.keys(PARTS);
  const chosen = values.only ?? names;
  const unknown = chosen.find((name) => !names.includes(name));
  if (unknown !== undefined) throw inputError(`--only: there is no model "${unknown}". ${suggestName(unknown, names)}`);
  const threads = checkThreads(Number(values.threads ?? 1));
  for (const name of chosen) yield* PARTS[name](threads);
}
