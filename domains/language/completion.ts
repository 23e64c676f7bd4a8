import type { TextRecord } from '../../datasets/text-records.js';
import type { Engine } from '../../kernels/engine.js';
import { LoadedModel } from '../../models/language/loaded-model.js';
import type { LanguageModel } from '../../models/language/model.js';
import { inputError } from '../../shared/errors.js';
import { SeededRandom } from '../../shared/random/seeded.js';
import type { Tensors } from '../../shared/tensor/tensor.js';
import { generateRollouts } from './generation.js';
import { TextStreamer } from './text-streaming.js';

export interface Completion {
  readonly text: string;
  /** Whether it ended by itself, before `maxTokens` or the end of the context. */
  readonly finished: boolean;
}

/** Finds one response to each record's prompt in some other way than by sampling. */
export type SearchDecoder = (
  policy: LoadedModel,
  records: readonly TextRecord[],
  options: { maxTokens: number; random: SeededRandom },
) => Promise<readonly { readonly rollouts: readonly Completion[] }[]>;

export interface CompletionOptions {
  readonly maxTokens: number;
  readonly temperature: number;
  readonly seed: number;
  readonly search?: SearchDecoder;
  /** Gets each piece of the response to the prompt at `index`, in whole characters. A search's response comes in one piece. */
  onText?(text: string, index: number): void;
  /** Stops the model at its next step. */
  readonly signal?: AbortSignal;
}

/** One response to each record's prompt. With no weights, the model's initial ones are used. */
export async function completePrompts(
  engine: Engine,
  { model, weights }: { model: LanguageModel; weights?: Tensors },
  records: readonly TextRecord[],
  { seed, maxTokens, temperature, search, onText, signal }: CompletionOptions,
): Promise<Completion[]> {
  for (const { where, prompt } of records) if (prompt === undefined) throw inputError(`${where}: it has no prompt.`);
  const random = new SeededRandom(seed);
  const streamers = onText ? records.map((_, i) => new TextStreamer(model.tokenizer, (text) => onText(text, i))) : [];
  const stops = [model.tokenizer.end, ...model.decoder.architecture.stops];
  const onToken = (token: number, { prompt }: { prompt: number }) => {
    if (!stops.includes(token)) streamers[prompt]?.push(token);
  };
  const groups = await engine.scope(async (compute) => {
    const policy = await LoadedModel.load(compute, model, weights ?? (await model.start(random.fork('adapter'))));
    if (search) return search(policy, records, { maxTokens, random });
    return generateRollouts(policy, records, { maxTokens, temperature, count: 1, random, onToken });
  }, signal);
  const completions = groups.map(({ rollouts: [{ text, finished }] }) => ({ text, finished }));
  for (const [i, streamer] of streamers.entries()) streamer.advanceTo(completions[i].text);
  return completions;
}
