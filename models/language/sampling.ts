import { range } from '../../shared/math.js';
import type { SeededRandom } from '../../shared/random/seeded.js';
import type { Architecture } from './architecture.js';
import type { Decoding } from './decoding.js';
import { type DecodingSize, MAX_ELEMENTS, maxTokensPerPass } from './memory-plan.js';
import { splitIntoFittingBatches } from './packing.js';

export { selectTopTokens, type TopTokens } from './token-choice.js';

export interface Sampling {
  /** The number of answers to each prompt. */
  readonly count: number;
  readonly maxTokens: number;
  /** 0 takes the likeliest token. There is no top-k or top-p. */
  readonly temperature?: number;
  /** Tokens that end an answer, beside the model's own. */
  readonly stops?: readonly number[];
  readonly random: SeededRandom;
  /**
   * Is called with each token as it is drawn, and with the indices of its prompt and of its answer to that prompt. If it
   * returns `'stop'`, the answer ends with that token and counts as finished.
   */
  // biome-ignore lint/suspicious/noConfusingVoidType: a callback that has no return statement must fit.
  readonly onToken?: (token: number, indices: { prompt: number; answer: number }) => 'stop' | void;
}

export interface Sample {
  /** Includes the stop token, if one was sampled. */
  readonly answer: number[];
  /** The log-probability with which each token was sampled. */
  readonly logProbs: number[];
  /** In nats, summed over the tokens. */
  entropy: number;
  /** Whether it ended by itself, before `maxTokens` or the end of the context. */
  finished: boolean;
}

/** The most elements in one batch's key-value cache, over all layers. */
const MAX_CACHE_ELEMENTS = 2 ** 27;

/** Draws `count` answers to each prompt. Each has a random stream of its own, so batching does not change it. */
export async function sampleAnswers(
  decoding: Decoding,
  architecture: Architecture,
  prompts: readonly (readonly number[])[],
  { count, maxTokens, temperature = 1, random, onToken }: Sampling,
  isWithinBudget: (size: DecodingSize) => boolean = () => true,
): Promise<Sample[][]> {
  const { vocabulary, context, layers, heads, keyValueHeads, headWidth, stops } = architecture;
  const drafts = prompts.map((prompt, i) =>
    range(count).map((j) => ({
      sample: { answer: [], logProbs: [], entropy: 0, finished: false } as Sample,
      maxLength: Math.min(maxTokens, context - prompt.length),
      stream: random.fork(i, j),
      indices: { prompt: i, answer: j },
    })),
  );
  const longest = (batch: number[]) => Math.max(...batch.map((i) => prompts[i].length));
  const countSlots = (batch: number[]) => longest(batch) + Math.max(...batch.map((i) => drafts[i][0].maxLength));
  const fits = (batch: number[]) => {
    const perTensor = batch.length * count * keyValueHeads * countSlots(batch) * headWidth;
    const scores = batch.length * heads * longest(batch) * countSlots(batch);
    return (
      batch.length * longest(batch) <= maxTokensPerPass(architecture) &&
      Math.max(perTensor, scores, batch.length * count * vocabulary) <= MAX_ELEMENTS &&
      2 * layers * perTensor <= MAX_CACHE_ELEMENTS &&
      isWithinBudget({
        prompts: batch.length,
        sequences: batch.length * count,
        promptTokens: longest(batch),
        slots: countSlots(batch),
      })
    );
  };

  for (const batch of splitIntoFittingBatches(range(prompts.length), fits)) {
    await decoding.reset(batch.length, countSlots(batch), batch.length * count);
    // Answers share a row of the cache for as long as their tokens agree. A row branches when they diverge, and
    // is dropped when they end.
    let rows = batch.map((i) => ({ inputs: prompts[i], members: drafts[i] }));
    while (rows.length > 0) {
      const draws = await decoding.draw(
        rows.map(({ inputs }) => inputs),
        rows.map(({ members }) => members.map(({ stream }) => stream.uniform())),
        temperature,
      );
      const branches = rows.flatMap(({ members }, parent) => {
        const byToken = new Map<number, typeof members>();
        for (const [i, draft] of members.entries()) {
          const { sample, maxLength, indices } = draft;
          const { token, logProb, entropy } = draws[parent][i];
          sample.answer.push(token);
          sample.logProbs.push(logProb);
          sample.entropy += entropy;
          sample.finished = onToken?.(token, indices) === 'stop' || stops.includes(token);
          if (!sample.finished && sample.answer.length < maxLength)
            byToken.set(token, [...(byToken.get(token) ?? []), draft]);
        }
        return [...byToken].map(([token, branchDrafts]) => ({ parent, inputs: [token], members: branchDrafts }));
      });
      if (branches.length > 0) await decoding.select(branches.map(({ parent }) => parent));
      rows = branches;
    }
  }
  return drafts.map((group) => group.map(({ sample }) => sample));
}
