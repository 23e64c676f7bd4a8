import type { Sample } from '../../../../models/language/sampling.js';
import { mean, total } from '../../../../shared/math.js';
import type { SeededRandom } from '../../../../shared/random/seeded.js';

/** What a search asks of a model. */
export interface SearchPolicy {
  /** `count` continuations of each text, each up to and with one of `stops` or the end of the text. */
  sample(
    texts: readonly (readonly number[])[],
    sampling: { count: number; maxTokens: number; temperature: number; stops: readonly number[]; random: SeededRandom },
  ): Promise<Sample[][]>;
  /** Of each token of each answer. */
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
  /** Token ids. With no thinking of its own to close, a model has the end of its text for `close`. */
  readonly separator: number;
  readonly close: number;
  readonly ends: readonly number[];
  readonly random: SeededRandom;
}

/** A response, or the start of one. */
export interface ReasoningChain extends Readonly<Sample> {
  /** The place of a closing token that the search put in, and the model did not. */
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

  /** Replaces each of the runs' chains that `shouldExtend` picks by its continuations, and leaves `reservedTokens` tokens of its room. */
  async function extendChains(
    getChains: (promptSearch: PromptSearch) => ReasoningChain[],
    shouldExtend: (chain: ReasoningChain) => boolean,
    reservedTokens: number,
    sampling: Parameters<SearchPolicy['sample']>[1],
  ) {
    const pending = searches.flatMap((promptSearch) =>
      getChains(promptSearch).flatMap((chain) =>
        shouldExtend(chain) && remainingTokens(promptSearch, chain) > reservedTokens
          ? [{ run: promptSearch, chain }]
          : [],
      ),
    );
    const samples = await policy.sample(
      pending.map(({ run: promptSearch, chain }) => [...promptSearch.prompt, ...chain.answer]),
      sampling,
    );
    let next = 0;
    return searches.map((promptSearch) =>
      getChains(promptSearch).flatMap((chain): ReasoningChain[] => {
        if (pending[next]?.run !== promptSearch || pending[next].chain !== chain) return [chain];
        const steps = samples[next++];
        promptSearch.generated += total(steps.map(({ answer }) => answer.length));
        return steps.map((step) => {
          const tokens = step.answer.slice(0, remainingTokens(promptSearch, chain) - reservedTokens);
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

  const canGrow = (promptSearch: PromptSearch) =>
    promptSearch.live.some((chain) => remainingTokens(promptSearch, chain) > 1);
  for (let step = 0; step < options.maxSteps && searches.some(canGrow); step++) {
    const sampling = { count: 2 * width, maxTokens: options.maxStepTokens, temperature: 1, stops: [separator, close] };
    const candidates = await extendChains(
      (promptSearch) => promptSearch.live,
      () => true,
      1,
      { ...sampling, random: random.fork(step) },
    );
    for (const [i, promptSearch] of searches.entries()) {
      // A chain that closes is taken whatever its rank, which is what sets this apart from a beam search.
      promptSearch.done.push(...selectMostConfident(candidates[i].filter(isClosed), count - promptSearch.done.length));
      promptSearch.live =
        promptSearch.done.length < count
          ? selectMostConfident(
              candidates[i].filter((chain) => !isClosed(chain)),
              width,
            )
          : [];
    }
  }

  const unclosed = searches.flatMap((promptSearch) =>
    Array.from({ length: count - promptSearch.done.length }, (_, i) => ({
      run: promptSearch,
      chain: promptSearch.live[i % promptSearch.live.length],
    })),
  );
  const scores = await policy.score(
    unclosed.map(({ run: promptSearch, chain }) => ({
      prompt: [...promptSearch.prompt, ...chain.answer],
      answer: [close],
    })),
  );
  for (const [i, { run: promptSearch, chain }] of unclosed.entries()) {
    const answer = [...chain.answer, close];
    const logProbs = [...chain.logProbs, ...scores[i].logProbs];
    promptSearch.done.push({ ...chain, answer, logProbs, forced: chain.answer.length, finished: ends.includes(close) });
  }

  const greedySampling = { count: 1, maxTokens: options.maxTokens, temperature: 0, stops: [], random };
  const answered = await extendChains(
    (promptSearch) => promptSearch.done,
    (chain) => !chain.finished,
    0,
    greedySampling,
  );
  return searches.map(({ generated }, i) => ({ chains: answered[i], generated }));
}
