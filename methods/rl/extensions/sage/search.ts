import type { Sample } from '../../../../models/index.js';
import { mean, type SeededRandom, total } from '../../../index.js';

/** What a search asks of a model. */
export interface SearchPolicy {
  /** `count` continuations of each text, each up to and with one of `stops` or the end of the text. */
  sample(
    texts: readonly (readonly number[])[],
    sampling: { count: number; maxTokens: number; temperature: number; stops: readonly number[]; random: SeededRandom },
  ): Promise<Sample[][]>;
  /** The log-probability of each token of each answer. */
  score(
    sequences: readonly { prompt: readonly number[]; answer: readonly number[] }[],
  ): Promise<{ logProbs: number[] }[]>;
}

export interface ChainSearchOptions {
  readonly width: number;
  /** Responses to each prompt, at most `width`. */
  readonly count: number;
  readonly maxSteps: number;
  readonly maxStepTokens: number;
  readonly maxTokens: number;
  readonly context: number;
  /** Token ids. For a model that has no token to close its thinking, `close` is the end of the text. */
  readonly separator: number;
  readonly close: number;
  readonly ends: readonly number[];
  readonly random: SeededRandom;
}

/** A response, or the start of one. */
export interface ReasoningChain extends Readonly<Sample> {
  /** The position of a closing token that the search put in, and the model did not. */
  readonly forced?: number;
}

const EMPTY_CHAIN: ReasoningChain = { answer: [], logProbs: [], entropy: 0, finished: false };

/** The `count` chains with the highest mean log-probability. Of equals, the earlier. */
export const selectMostConfident = (chains: readonly ReasoningChain[], count: number) =>
  chains.toSorted((a, b) => mean(b.logProbs) - mean(a.logProbs)).slice(0, count);

/** SAGE, from "Does Your Reasoning Model Implicitly Know When to Stop Thinking?", arXiv 2602.08354. */
export async function searchChains(
  policy: SearchPolicy,
  prompts: readonly (readonly number[])[],
  options: ChainSearchOptions,
) {
  const { width, count, separator, close, ends, random } = options;
  const searches = prompts.map((prompt) => ({
    prompt,
    live: [EMPTY_CHAIN],
    done: [] as ReasoningChain[],
    generated: 0,
  }));
  type PromptSearch = (typeof searches)[number];
  const remainingTokens = ({ prompt }: PromptSearch, { answer }: ReasoningChain) =>
    Math.min(options.maxTokens, options.context - prompt.length) - answer.length;
  const isClosed = ({ answer, finished }: ReasoningChain) => finished || answer.at(-1) === close;

  /** Replaces each chain that `shouldExtend` picks by its continuations, which leave room for `reservedTokens` more tokens. */
  async function extendChains(
    getChains: (search: PromptSearch) => ReasoningChain[],
    shouldExtend: (chain: ReasoningChain) => boolean,
    reservedTokens: number,
    sampling: Parameters<SearchPolicy['sample']>[1],
  ) {
    const pending = searches.flatMap((search) =>
      getChains(search).flatMap((chain) =>
        shouldExtend(chain) && remainingTokens(search, chain) > reservedTokens ? [{ search, chain }] : [],
      ),
    );
    const samples = await policy.sample(
      pending.map(({ search, chain }) => [...search.prompt, ...chain.answer]),
      sampling,
    );
    let next = 0;
    return searches.map((search) =>
      getChains(search).flatMap((chain): ReasoningChain[] => {
        if (pending[next]?.search !== search || pending[next].chain !== chain) return [chain];
        const steps = samples[next++];
        search.generated += total(steps.map(({ answer }) => answer.length));
        return steps.map((step) => {
          const tokens = step.answer.slice(0, remainingTokens(search, chain) - reservedTokens);
          return {
            ...chain,
            answer: [...chain.answer, ...tokens],
            logProbs: [...chain.logProbs, ...step.logProbs.slice(0, tokens.length)],
            entropy: chain.entropy + (step.entropy * tokens.length) / step.answer.length,
            finished: ends.includes(tokens[tokens.length - 1]),
          };
        });
      }),
    );
  }

  // 1. Grow the live chains a step at a time, always leaving room for a closing token.
  const canGrow = (search: PromptSearch) => search.live.some((chain) => remainingTokens(search, chain) > 1);
  for (let step = 0; step < options.maxSteps && searches.some(canGrow); step++) {
    const sampling = { count: 2 * width, maxTokens: options.maxStepTokens, temperature: 1, stops: [separator, close] };
    const candidates = await extendChains(
      (search) => search.live,
      () => true,
      1,
      { ...sampling, random: random.fork(step) },
    );
    for (const [i, search] of searches.entries()) {
      // A chain that closes is taken whatever its rank, which is what sets this apart from a beam search.
      search.done.push(...selectMostConfident(candidates[i].filter(isClosed), count - search.done.length));
      search.live =
        search.done.length < count
          ? selectMostConfident(
              candidates[i].filter((chain) => !isClosed(chain)),
              width,
            )
          : [];
    }
  }

  // 2. Where too few chains closed by themselves, close the most confident live ones by force.
  const unclosed = searches.flatMap((search) =>
    Array.from({ length: count - search.done.length }, (_, i) => ({
      search,
      chain: search.live[i % search.live.length],
    })),
  );
  const scores = await policy.score(
    unclosed.map(({ search, chain }) => ({
      prompt: [...search.prompt, ...chain.answer],
      answer: [close],
    })),
  );
  for (const [i, { search, chain }] of unclosed.entries()) {
    const answer = [...chain.answer, close];
    const logProbs = [...chain.logProbs, ...scores[i].logProbs];
    search.done.push({ ...chain, answer, logProbs, forced: chain.answer.length, finished: ends.includes(close) });
  }

  // 3. Decode the answer that follows each chain's thinking.
  const greedySampling = { count: 1, maxTokens: options.maxTokens, temperature: 0, stops: [], random };
  const answered = await extendChains(
    (search) => search.done,
    (chain) => !chain.finished,
    0,
    greedySampling,
  );
  return searches.map(({ generated }, i) => ({ chains: answered[i], generated }));
}
