import type { TextRecord } from '../../datasets/text-records.js';
import type { LoadedModel } from '../../models/language/loaded-model.js';
import type { LanguageModel } from '../../models/language/model.js';
import type { Sample } from '../../models/language/sampling.js';
import { tokenizePrompt } from './tokenization.js';

export const toRollout = <S extends Readonly<Sample>>(
  { tokenizer }: LanguageModel,
  prompt: readonly number[],
  sample: S,
) => ({
  ...sample,
  prompt,
  text: tokenizer.decode(sample.finished ? sample.answer.slice(0, -1) : sample.answer),
});

/** A model's responses to some records, with their text. */
export async function generateRollouts(
  policy: LoadedModel,
  records: readonly TextRecord[],
  sampling: Parameters<LoadedModel['sample']>[1],
) {
  const { model } = policy;
  const prompts = records.map((record) => tokenizePrompt(model, record));
  return (await policy.sample(prompts, sampling)).map((samples, i) => ({
    record: records[i],
    rollouts: samples.map((sample) => toRollout(model, prompts[i], sample)),
  }));
}
