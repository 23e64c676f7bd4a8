import { range } from '../../shared/math.js';
import type { SeededRandom } from '../../shared/random/seeded.js';
import type { Architecture } from './architecture.js';
import type { Decoding } from './decoding.js';
import { MAX_ELEMENTS, maxTokensPerPass, splitIntoFittingBatches } from './packing.js';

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

/** Some tokens, and the probability of each. */
export interface TopTokens {
  readonly tokens: readonly number[];
  readonly chances: readonly number[];
}

/** The `count` likeliest tokens, best first. Ties go to the lower id. */
export function selectTopTokens(logProbs: ArrayLike<number>, count = 1): TopTokens {
  const tokens: number[] = [];
  for (let token = 0, threshold = -Infinity; token < logProbs.length; token++) {
    if (tokens.length === count && !(logProbs[token] > threshold)) continue;
    tokens.splice(tokens.findLastIndex((other) => logProbs[other] >= logProbs[token]) + 1, 0, token);
    tokens.length = Math.min(tokens.length, count);
    threshold = logProbs[tokens[tokens.length - 1]];
  }
  return { tokens, chances: tokens.map((token) => Math.exp(logProbs[token])) };
}

/**
 * Samples by inverting the distribution function, so that back ends which agree on the probabilities draw the same
 * token.
 */
function sampleToken(logProbs: ArrayLike<number>, uniform: number): number {
  let remainingMass = uniform;
  for (let token = 0; token < logProbs.length; token++) {
    remainingMass -= Math.exp(logProbs[token]);
    if (remainingMass <= 0) return token;
  }
  return selectTopTokens(logProbs).tokens[0];
}

/** Draws `count` answers to each prompt. Each has a random stream of its own, so batching does not change it. */
export async function sampleAnswers(
  decoding: Decoding,
  architecture: Architecture,
  prompts: readonly (readonly number[])[],
  { count, maxTokens, temperature = 1, random, onToken }: Sampling,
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
      2 * layers * perTensor <= MAX_CACHE_ELEMENTS
    );
  };

  for (const batch of splitIntoFittingBatches(range(prompts.length), fits)) {
    await decoding.reset(batch.length, countSlots(batch));
    // Answers share a row of the cache for as long as their tokens agree. A row is copied when they diverge, and
    // dropped when they end.
    let rows = batch.map((i) => ({ inputs: prompts[i], members: drafts[i] }));
    while (rows.length > 0) {
      const next = await decoding.feed(
        rows.map(({ inputs }) => inputs),
        temperature || 1,
      );
      const branches = rows.flatMap(({ members }, parent) => {
        const logProbs = next.logProbs.data.subarray(parent * vocabulary, (parent + 1) * vocabulary);
        const byToken = new Map<number, typeof members>();
        for (const draft of members) {
          const { sample, maxLength, stream, indices } = draft;
          const token = temperature ? sampleToken(logProbs, stream.uniform()) : selectTopTokens(logProbs).tokens[0];
          sample.answer.push(token);
          sample.logProbs.push(logProbs[token]);
          sample.entropy += next.entropy.data[parent];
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
