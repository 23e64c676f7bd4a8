import { Pass } from '../nn/layer.js';
import type { LoadedModel } from './loaded-model.js';
import type { LanguageModel } from './model.js';
import { packedInputs, packIntoBatches, type Sequence } from './packing.js';
import { traceScores } from './scoring.js';

/**
 * A prompt and a response as a reward model reads them, so that the last state is that of the end token. If they are too long,
 * the prompt loses its start, though no more than leaves it half of the context, and then the response its end.
 */
export function toRewardSequence(
  { tokenizer, decoder }: LanguageModel,
  prompt: readonly number[],
  response: readonly number[],
): Sequence {
  const maxLength = decoder.architecture.context - 1;
  const truncatedPrompt = prompt.slice(-Math.max(Math.ceil(maxLength / 2), maxLength - response.length));
  // An answer's states are those of the tokens before its own, so it is given one more.
  return {
    prompt: truncatedPrompt,
    answer: [...response.slice(0, maxLength - truncatedPrompt.length), tokenizer.end, tokenizer.end],
  };
}

/** A reward model's score for each sequence, and the last-layer state that its head made it of. */
export async function scoreWithRewardModel(
  { model: { decoder }, workspace }: LoadedModel,
  sequences: readonly Sequence[],
) {
  const { width } = decoder.architecture;
  const step = workspace.step(
    packedInputs,
    (batch, trace) => {
      const { states, logits, byToken } = traceScores(decoder, batch, new Pass(trace));
      return { states, rewards: byToken(logits.reshape([-1])) };
    },
    { of: decoder, settings: 'rewards' },
  );
  const results: { reward: number; state: number[] }[] = [];
  for (const { members, packed } of packIntoBatches(sequences, decoder.architecture)) {
    const { states, rewards } = await step(packed);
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
