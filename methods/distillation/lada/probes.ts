// A probe is the set of answers on which a student's trials are scored.

import type { Sequence } from '../../../models/index.js';
import { range, retokenize, SeededRandom, type TextRecord, tokenizeFinalTurns } from '../../index.js';
import type { Party, TeacherPeer } from '../sample-selector.js';
import type { VerifiedPaths } from './candidates.js';
import type { LadaSetup } from './options.js';
import type { ReasoningPaths } from './reasoning-paths.js';

export interface Probe {
  readonly sequences: readonly Sequence[];
  /** The samples of the pool that it uses, which no trial may train on. */
  readonly samples: ReadonlySet<number>;
}

/** Draws up to `size` of the items, and no more than `maxFraction` of them. The same items give the same draw. */
function sampleProbe<T>({ job, options }: LadaSetup, items: readonly T[], size: number, maxFraction: number): T[] {
  const count = options.filter === 'all' ? 0 : Math.min(size, Math.floor(items.length * maxFraction));
  return new SeededRandom(job.seed, 'probe').sample(items, count);
}

/** A client's probe is some of its own records, which ties its choice of samples to its domain. */
export function splitPrivateRecords(setup: LadaSetup, records: readonly TextRecord[]) {
  const { probe, holdOutRounds } = setup.options;
  const rows = new Set(sampleProbe(setup, range(records.length), probe, holdOutRounds > 0 ? 1 / 3 : 1 / 2));
  return { probe: [...rows].map((row) => records[row]), rest: records.filter((_, row) => !rows.has(row)) };
}

/**
 * Half is what the student could gain: samples that it gets wrong, with the path of a peer that gets them right. Samples
 * that nobody gets right would not do, since they include every wrong answer. The other half is what it could lose: its own
 * right paths. Without those, wrong answers are rewarded, because they make it less sure of its mistakes.
 */
function buildNovelProbe(
  setup: LadaSetup,
  { loaded }: Party,
  peers: readonly TeacherPeer<ReasoningPaths>[],
  { studentPaths, studentCorrect, correctByPeer }: VerifiedPaths,
): Probe {
  const novel = studentPaths.flatMap(({ prompt }, sample) => {
    const path = peers.find((_, peer) => correctByPeer[peer][sample])?.offer[sample];
    const answer = path && !studentCorrect[sample] && retokenize(loaded.model, prompt, path);
    return answer ? [{ sample, prompt, answer }] : [];
  });
  const known = studentPaths.flatMap(({ prompt, answer }, sample) =>
    studentCorrect[sample] ? [{ sample, prompt, answer }] : [],
  );
  const halfSize = Math.ceil(setup.options.probe / 2);
  const sequences = [novel, known].flatMap((half) => sampleProbe(setup, half, halfSize, 1 / 2));
  return { sequences, samples: new Set(sequences.map(({ sample }) => sample)) };
}

export function buildProbe(
  setup: LadaSetup,
  student: Party,
  peers: readonly TeacherPeer<ReasoningPaths>[],
  paths: VerifiedPaths,
): Probe {
  const { options, pool = [] } = setup;
  const { model } = student.loaded;
  if (student.privateRecords) {
    const { probe } = splitPrivateRecords(setup, student.privateRecords);
    return { sequences: tokenizeFinalTurns(model, probe), samples: new Set() };
  }
  if (options.serverProbe === 'novel') return buildNovelProbe(setup, student, peers, paths);
  const samples = sampleProbe(setup, range(pool.length), options.probe, 1 / 2);
  const records = samples.map((sample) => pool[sample]);
  return { sequences: tokenizeFinalTurns(model, records), samples: new Set(samples) };
}

export function describeEmptyProbe({ privateRecords }: Party): string {
  const cause = privateRecords ? 'This client has too few records' : 'The pool has too few solved samples';
  return `${cause} for a probe, so the filter learns nothing in this round.`;
}
