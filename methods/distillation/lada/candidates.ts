import type { LoadedModel, Sequence } from '../../../models/index.js';
import {
  computeRewards,
  generateRollouts,
  mean,
  range,
  retokenize,
  SeededRandom,
  type TextRecord,
  tokenizeFinalTurns,
  total,
} from '../../index.js';
import type { Party, TeacherPeer } from '../sample-selector.js';
import type { LadaOptions, LadaSetup } from './options.js';
import type { ReasoningPaths } from './reasoning-paths.js';

const PROJECTION_WIDTH = 32;
/** The weight of each feature of a context: the projected prompt, then five of the two paths, then five of the pool's answer. */
const FEATURE_WEIGHTS = [
  ...range(PROJECTION_WIDTH).map(() => PROJECTION_WIDTH ** -0.5),
  ...range(5).map(() => 0.5),
  ...range(5).map(() => 1),
];
export const CONTEXT_WIDTH = FEATURE_WEIGHTS.length;

/** The peer's path and the student's own, both in the student's tokens. */
export interface PathPair {
  readonly preferred: Sequence;
  readonly rejected: Sequence;
  /** How much likelier the student found the first than the second before it trained, in nats. */
  readonly initialMargin: number;
}

/** A sample that a student could take from a peer. */
export interface CandidateSample {
  readonly sample: number;
  /** Absent if the guard has dropped the peer's path. */
  readonly pair?: PathPair;
  /** Whether the student's path or the peer's is right, which shows that the pool's answer can be reached. */
  readonly isSolved: boolean;
  /** How much harder the peer's path is for the student than its own, in nats per token. */
  readonly gap: number;
  /** The filter's input features, standardised over the peer's candidates. */
  readonly context: readonly number[];
}

/** Step 2: a model's greedy path on each sample. */
export async function decodePaths({ loaded, random }: Party, pool: readonly TextRecord[], maxTokens: number) {
  return (await generateRollouts(loaded, pool, { count: 1, temperature: 0, maxTokens, random })).map(
    ({ rollouts: [path] }) => path,
  );
}

/** Standardises each feature, and weights it so that the projection's many features do not drown the rest. */
function standardizeContexts(rows: readonly number[][]): number[][] {
  const means = range(CONTEXT_WIDTH).map((i) => mean(rows.map((row) => row[i])));
  const deviations = means.map(
    (columnMean, i) => Math.sqrt(mean(rows.map((row) => (row[i] - columnMean) ** 2))) + 1e-6,
  );
  return rows.map((row) => row.map((value, i) => ((value - means[i]) / deviations[i]) * FEATURE_WEIGHTS[i]));
}

/** Each prompt's mean hidden state, under a random projection that is the same in every round. */
async function projectPrompts(loaded: LoadedModel, paths: readonly Sequence[], seed: number): Promise<number[][]> {
  const random = new SeededRandom(seed, 'projection');
  const directions = range(PROJECTION_WIDTH).map(() =>
    range(loaded.model.decoder.architecture.width).map(() => random.normal()),
  );
  const states = await loaded.meanStates(paths.map(({ prompt }) => prompt));
  return states.map((state) =>
    directions.map((direction) => direction.reduce((sum, weight, i) => sum + weight * state[i], 0)),
  );
}

/** The student's own paths, and which of those and of each peer's the verifier accepts. */
export interface VerifiedPaths {
  readonly studentPaths: Awaited<ReturnType<typeof decodePaths>>;
  readonly studentCorrect: readonly boolean[];
  readonly correctByPeer: readonly (readonly boolean[])[];
}

export async function decodeAndVerifyPaths(
  { job, verifier, pool = [] }: LadaSetup,
  student: Party,
  peers: readonly TeacherPeer<ReasoningPaths>[],
): Promise<VerifiedPaths> {
  async function verifyPaths(paths: ReasoningPaths): Promise<boolean[]> {
    const groups = paths.map((path, i) => ({ record: pool[i], rollouts: path ? [path] : [] }));
    const rewards = await computeRewards(verifier, groups, student);
    return rewards.map(([reward]) => reward > 0.5);
  }
  const studentPaths = await decodePaths(student, pool, job.sampling.maxTokens);
  const studentCorrect = await verifyPaths(studentPaths);
  const correctByPeer: boolean[][] = [];
  for (const { offer } of peers) correctByPeer.push(await verifyPaths(offer));
  return { studentPaths, studentCorrect, correctByPeer };
}

/** Whether a sample is of no use without a path that the verifier accepts. */
export const needsCorrectPath = ({ guard, finalAnswersOnly }: LadaOptions) =>
  guard === 'sample' || (guard === 'path' && finalAnswersOnly);

/** Steps 3 and 4, for each peer. `excluded` samples are never candidates. */
export async function buildCandidates(
  { job, options, pool = [] }: LadaSetup,
  { loaded }: Party,
  peers: readonly TeacherPeer<ReasoningPaths>[],
  { studentPaths, studentCorrect, correctByPeer }: VerifiedPaths,
  excluded: ReadonlySet<number>,
): Promise<CandidateSample[][]> {
  const answerLogProbs = (await loaded.score(tokenizeFinalTurns(loaded.model, pool))).map(({ logProbs }) => logProbs);

  const projected = await projectPrompts(loaded, studentPaths, job.seed);

  const candidatesByPeer: CandidateSample[][] = [];
  for (const [peer, { offer: paths, losses }] of peers.entries()) {
    const peerCorrect = correctByPeer[peer];
    const usable = paths.flatMap((path, sample) => {
      const { prompt } = studentPaths[sample];
      const allowed = !excluded.has(sample) && (peerCorrect[sample] || !needsCorrectPath(options));
      const answer = path && allowed && retokenize(loaded.model, prompt, path);
      return answer ? [{ sample, preferred: { prompt, answer }, same: path.text === studentPaths[sample].text }] : [];
    });
    const scores = await loaded.score(usable.map(({ preferred }) => preferred));
    const candidates = usable.map(({ sample, preferred, same }, i) => {
      const peerLogProbs = scores[i].logProbs;
      const studentLogProbs = studentPaths[sample].logProbs;
      const gap = mean(studentLogProbs) - mean(peerLogProbs);
      const agree = same || (peerCorrect[sample] && studentCorrect[sample]);
      const pathFeatures = [
        -mean(peerLogProbs),
        -mean(studentLogProbs),
        gap,
        Number(agree),
        Math.log(peerLogProbs.length),
      ];
      // An answer that neither model reaches, and both find unlikely, may well be wrong.
      const answerLosses = [losses[sample], -total(answerLogProbs[sample])].map(
        (loss) => loss / answerLogProbs[sample].length,
      );
      const answerFeatures = [
        Number(peerCorrect[sample]),
        Number(studentCorrect[sample]),
        ...[...answerLosses, Math.min(...answerLosses)].map(Math.log1p),
      ];
      const pair = {
        preferred,
        rejected: studentPaths[sample],
        initialMargin: total(peerLogProbs) - total(studentLogProbs),
      };
      const trusted = peerCorrect[sample] || options.guard === 'none';
      return {
        sample,
        pair: trusted ? pair : undefined,
        isSolved: peerCorrect[sample] || studentCorrect[sample],
        gap,
        context: [...projected[sample], ...pathFeatures, ...answerFeatures],
      };
    });
    const contexts = standardizeContexts(candidates.map(({ context }) => context));
    candidatesByPeer.push(candidates.map((candidate, i) => ({ ...candidate, context: contexts[i] })));
  }
  return candidatesByPeer;
}
