import type { Sample } from '../../models/language/sampling.js';
import type { SeededRandom } from '../../shared/random.js';
import { mean, total } from '../../shared/records.js';

/** What a search asks of a model. */
export interface Thinker {
  /** `count` continuations of each text, each up to and with one of `stops` or the end of the text. */
  sample(
    texts: readonly (readonly number[])[],
    how: { count: number; maxTokens: number; temperature: number; stops: readonly number[]; random: SeededRandom },
  ): Promise<Sample[][]>;
  /** Of each token of each answer. */
  score(
    sequences: readonly { prompt: readonly number[]; answer: readonly number[] }[],
  ): Promise<{ logProbs: number[] }[]>;
}

export interface Search {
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
export interface Chain extends Readonly<Sample> {
  /** The place of a closing token that the search put in, and the model did not. */
  readonly forced?: number;
}

const EMPTY: Chain = { answer: [], logProbs: [], entropy: 0, finished: false };

/** The `count` chains with the highest mean log-probability. Of equals, the earlier. */
export const mostConfident = (chains: readonly Chain[], count: number) =>
  chains.toSorted((a, b) => mean(b.logProbs) - mean(a.logProbs)).slice(0, count);

/** SAGE, from "Does Your Reasoning Model Implicitly Know When to Stop Thinking?", arXiv 2602.08354. */
export async function searchChains(thinker: Thinker, prompts: readonly (readonly number[])[], search: Search) {
  const { width, count, separator, close, ends, random } = search;
  const runs = prompts.map((prompt) => ({ prompt, live: [EMPTY], done: [] as Chain[], generated: 0 }));
  type Run = (typeof runs)[number];
  const roomIn = ({ prompt }: Run, { answer }: Chain) =>
    Math.min(search.maxTokens, search.context - prompt.length) - answer.length;
  const isClosed = ({ answer, finished }: Chain) => finished || answer.at(-1) === close;

  /** Replaces each of the runs' chains that `wants` picks by its continuations, and leaves `spare` tokens of its room. */
  async function extended(
    chainsOf: (run: Run) => Chain[],
    wants: (chain: Chain) => boolean,
    spare: number,
    how: Parameters<Thinker['sample']>[1],
  ) {
    const open = runs.flatMap((run) =>
      chainsOf(run).flatMap((chain) => (wants(chain) && roomIn(run, chain) > spare ? [{ run, chain }] : [])),
    );
    const samples = await thinker.sample(
      open.map(({ run, chain }) => [...run.prompt, ...chain.answer]),
      how,
    );
    let next = 0;
    return runs.map((run) =>
      chainsOf(run).flatMap((chain): Chain[] => {
        if (open[next]?.run !== run || open[next].chain !== chain) return [chain];
        const steps = samples[next++];
        run.generated += total(steps.map(({ answer }) => answer.length));
        return steps.map((step) => {
          const tokens = step.answer.slice(0, roomIn(run, chain) - spare);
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

  const growing = (run: Run) => run.live.some((chain) => roomIn(run, chain) > 1);
  for (let step = 0; step < search.maxSteps && runs.some(growing); step++) {
    const how = { count: 2 * width, maxTokens: search.maxStepTokens, temperature: 1, stops: [separator, close] };
    const candidates = await extended(
      (run) => run.live,
      () => true,
      1,
      { ...how, random: random.fork(step) },
    );
    for (const [i, run] of runs.entries()) {
      // A chain that closes is taken whatever its rank, which is what sets this apart from a beam search.
      run.done.push(...mostConfident(candidates[i].filter(isClosed), count - run.done.length));
      run.live =
        run.done.length < count
          ? mostConfident(
              candidates[i].filter((chain) => !isClosed(chain)),
              width,
            )
          : [];
    }
  }

  const unclosed = runs.flatMap((run) =>
    Array.from({ length: count - run.done.length }, (_, i) => ({ run, chain: run.live[i % run.live.length] })),
  );
  const scores = await thinker.score(
    unclosed.map(({ run, chain }) => ({ prompt: [...run.prompt, ...chain.answer], answer: [close] })),
  );
  for (const [i, { run, chain }] of unclosed.entries()) {
    const answer = [...chain.answer, close];
    const logProbs = [...chain.logProbs, ...scores[i].logProbs];
    run.done.push({ ...chain, answer, logProbs, forced: chain.answer.length, finished: ends.includes(close) });
  }

  const greedily = { count: 1, maxTokens: search.maxTokens, temperature: 0, stops: [], random };
  const answered = await extended(
    (run) => run.done,
    (chain) => !chain.finished,
    0,
    greedily,
  );
  return runs.map(({ generated }, i) => ({ chains: answered[i], generated }));
}
