import type { TextRecord } from '../../datasets/texts.js';
import type { Sequence } from '../../models/language/packing.js';
import { SeededRandom } from '../../shared/random.js';
import { mean, range, total } from '../../shared/records.js';
import { judge } from '../common/judging.js';
import { finalTurns, respell, respond } from '../common/texts.js';
import type { Language, Setup } from '../contract.js';
import type { Peer, Side } from '../distillation/allocator.js';
import type { Options } from './options.js';
import type { Path, Paths } from './paths.js';

const PROJECTED = 32;
/** How much each number of a context counts: those of the projection, of the two paths, and of the pool's answer. */
const EMPHASIS = [
  ...range(PROJECTED).map(() => PROJECTED ** -0.5),
  ...range(5).map(() => 0.5),
  ...range(5).map(() => 1),
];
export const CONTEXT_WIDTH = EMPHASIS.length;

/** The peer's path and the learner's own, both in the learner's tokens. */
export interface Pair {
  readonly preferred: Sequence;
  readonly rejected: Sequence;
  /** How much likelier the learner found the first than the second before it trained, in nats. */
  readonly lead: number;
}

/** A sample that a learner could take from a peer. */
export interface Candidate {
  readonly sample: number;
  /** Unless the guard has dropped the peer's path. */
  readonly pair?: Pair;
  /** How much harder the peer's path is for the learner than its own, in nats for each token. */
  readonly gap: number;
  /** What the filter goes by, standardised over the peer's candidates. */
  readonly context: readonly number[];
}

/** Step 2: a model's greedy path on each sample. */
export async function decodePaths({ loaded, random }: Side, pool: readonly TextRecord[], maxTokens: number) {
  return (await respond(loaded, pool, { count: 1, temperature: 0, maxTokens, random })).map(
    ({ rollouts: [path] }) => path,
  );
}

/** The projection's many numbers would otherwise drown the rest. */
function standardised(rows: readonly number[][]): number[][] {
  const centres = range(CONTEXT_WIDTH).map((i) => mean(rows.map((row) => row[i])));
  const spreads = centres.map((centre, i) => Math.sqrt(mean(rows.map((row) => (row[i] - centre) ** 2))) + 1e-6);
  return rows.map((row) => row.map((value, i) => ((value - centres[i]) / spreads[i]) * EMPHASIS[i]));
}

/** Steps 3 and 4, for each peer. `barred` samples are never candidates. */
export async function candidatesOf(
  { job, options, verifier, pool = [] }: Setup<Options, Language>,
  learner: Side,
  peers: readonly Peer<Paths>[],
  barred: ReadonlySet<number>,
): Promise<Candidate[][]> {
  const { loaded } = learner;
  const areRight = async (paths: readonly (Path | null)[]) =>
    (
      await judge(
        verifier,
        paths.map((path, i) => ({ record: pool[i], rollouts: path ? [path] : [] })),
        learner,
      )
    ).map(([reward]) => reward > 0.5);
  const own = await decodePaths(learner, pool, job.sampling.maxTokens);
  const ownRight = await areRight(own);
  const onAnswers = (await loaded.score(finalTurns(loaded.model, pool))).map(({ logProbs }) => logProbs);

  const random = new SeededRandom(job.seed, 'projection');
  const directions = range(PROJECTED).map(() =>
    range(loaded.model.decoder.architecture.width).map(() => random.normal()),
  );
  const states = await loaded.meanStates(own.map(({ prompt }) => prompt));
  const projected = states.map((state) =>
    directions.map((direction) => direction.reduce((sum, weight, i) => sum + weight * state[i], 0)),
  );

  const all: Candidate[][] = [];
  for (const { offer: paths, losses } of peers) {
    const right = await areRight(paths);
    const usable = paths.flatMap((path, sample) => {
      const { prompt } = own[sample];
      const allowed = !barred.has(sample) && (right[sample] || options.guard !== 'sample');
      const answer = path && allowed && respell(loaded.model, prompt, path);
      return answer ? [{ sample, preferred: { prompt, answer }, same: path.text === own[sample].text }] : [];
    });
    const scores = await loaded.score(usable.map(({ preferred }) => preferred));
    const found = usable.map(({ sample, preferred, same }, i) => {
      const theirs = scores[i].logProbs;
      const ours = own[sample].logProbs;
      const gap = mean(ours) - mean(theirs);
      const agree = same || (right[sample] && ownRight[sample]);
      const ofPaths = [-mean(theirs), -mean(ours), gap, Number(agree), Math.log(theirs.length)];
      // An answer that neither model reaches, and both find unlikely, may well be wrong.
      const doubts = [losses[sample], -total(onAnswers[sample])].map((loss) => loss / onAnswers[sample].length);
      const ofAnswer = [
        Number(right[sample]),
        Number(ownRight[sample]),
        ...[...doubts, Math.min(...doubts)].map(Math.log1p),
      ];
      const pair = { preferred, rejected: own[sample], lead: total(theirs) - total(ours) };
      const trusted = right[sample] || options.guard === 'none';
      return {
        sample,
        pair: trusted ? pair : undefined,
        gap,
        context: [...projected[sample], ...ofPaths, ...ofAnswer],
      };
    });
    const contexts = standardised(found.map(({ context }) => context));
    all.push(found.map((candidate, i) => ({ ...candidate, context: contexts[i] })));
  }
  return all;
}
