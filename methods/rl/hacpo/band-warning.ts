import type { Counters } from '../../index.js';
import type { HacpoOptions } from './options.js';

/** One round has few responses, and may have them all below the band by chance. */
const PATIENCE_ROUNDS = 3;

export interface BandWatch {
  /** Rounds since a watched response last reached the band's floor. */
  readonly roundsBelow: number;
  readonly hasWarned: boolean;
}

/** Warns once if peers' responses keep falling below the band, where they have no gradient. It watches the right ones if it can. */
export function watchBand(
  previous: BandWatch | undefined,
  counters: Counters,
  { options, rounds, warn }: { options: HacpoOptions; rounds: number; warn(message: string): void },
): BandWatch {
  const { roundsBelow: earlierRounds = 0, hasWarned = false } = previous ?? {};
  const watchesRight = options.bandMetrics === 'split';
  const prefix = watchesRight ? 'peersRight' : 'peers';
  const below = counters[`${prefix}Below`];
  const reached = counters[`${prefix}Inside`] + counters[`${prefix}Above`];
  // Right responses may be rare, and a round without any says nothing.
  if (watchesRight && below + reached === 0) return { roundsBelow: earlierRounds, hasWarned };

  const roundsBelow = reached > 0 ? 0 : earlierRounds + 1;
  const isClipped = options.band && !options.naive && below > 0;
  if (hasWarned || !isClipped || roundsBelow < Math.min(PATIENCE_ROUNDS, rounds)) return { roundsBelow, hasWarned };
  const widen = options.bandNats
    ? `Raise method.bandNats from ${options.bandNats}`
    : `Lower method.floor from ${options.floor}`;
  const unitAdvice =
    options.lengthUnit === 'bytes' ? '' : ' If their tokenizers differ, set method.lengthUnit to bytes.';
  warn(
    `Every ${watchesRight ? 'right ' : ''}response of a peer has fallen below the band (${prefix}Below is 1), so the agents learn nothing from each other. ${widen}, or bring the agents closer with train.warmStart.${unitAdvice}`,
  );
  return { roundsBelow, hasWarned: true };
}
