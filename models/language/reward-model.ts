import type { LoadedModel } from './loaded-model.js';
import type { LanguageModel } from './model.js';
import type { Sequence } from './packing.js';

/**
 * A prompt and a response as a reward model reads them, with the end token last unless the model takes it for
 * padding. If they exceed the context, the prompt
 * is cut from its start, down to at least half of the context, and then the response from its end.
 */
export function toRewardSequence(
  { tokenizer, decoder }: LanguageModel,
  prompt: readonly number[],
  response: readonly number[],
): Sequence {
  const maxLength = decoder.architecture.context - 1;
  const truncatedPrompt = prompt.slice(-Math.max(Math.ceil(maxLength / 2), maxLength - response.length));
  const ended = [...response.slice(0, maxLength - truncatedPrompt.length), tokenizer.end];
  const scoredLength = 1 + ended.findLastIndex((token) => token !== decoder.architecture.rewardPadding);
  // States are returned for the positions that predict an answer's tokens, so one more token is appended.
  return { prompt: truncatedPrompt, answer: [...ended.slice(0, scoredLength), tokenizer.end] };
}

/** A reward model's score for each sequence, and the last-layer state that the score was computed from. */
export async function scoreWithRewardModel(loaded: LoadedModel, sequences: readonly Sequence[]) {
  const { width } = loaded.model.decoder.architecture;
  const step = loaded.planStep(({ states, logits, byToken }) => ({ states, rewards: byToken(logits.reshape([-1])) }));
  const results: { reward: number; state: number[] }[] = [];
  for await (const { members, outputs } of step.run(sequences)) {
    const { states, rewards } = outputs;
    for (const [i, { answer }] of members.entries()) {
      const last = i * rewards.shape[1] + answer.length - 1;
      results.push({
        reward: rewards.data[last],
        state: Array.from(states.data.subarray(last * width, (last + 1) * width)),
      });
    }
  }
  return results;
}
