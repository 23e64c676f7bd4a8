import type { Counters } from '../../index.js';
import type { HacpoOptions } from './options.js';

/** One round has few responses, and may have them all below the band by chance. */
const PATIENCE_ROUNDS = 3;

export interface BandWatch {
  /** Rounds since a peer's response last reached the band's floor. */
  readonly roundsBelow: number;
  readonly hasWarned: boolean;
}

/** Warns once if peers' responses keep falling below the band, where they have no gradient. */
export function watchBand(
  previous: BandWatch | undefined,
  { peersBelow, peersInside, peersAbove }: Counters,
  { options, rounds, warn }: { options: HacpoOptions; rounds: number; warn(message: string): void },
): BandWatch {
  const { roundsBelow: earlierRounds = 0, hasWarned = false } = previous ?? {};
  const roundsBelow = peersInside + peersAbove > 0 ? 0 : earlierRounds + 1;
  const isClipped = options.band && !options.naive && peersBelow > 0;
  if (hasWarned || !isClipped || roundsBelow < Math.min(PATIENCE_ROUNDS, rounds)) return { roundsBelow, hasWarned };
  const widen = options.bandNats
    ? `Raise method.bandNats from ${options.bandNats}`
    : `Lower method.floor from ${options.floor}`;
  const unitAdvice =
    options.lengthUnit === 'bytes' ? '' : ' If their tokenizers differ, set method.lengthUnit to bytes.';
  warn(
    `Every response of a peer has fallen below the band (peersBelow is 1), so the agents learn nothing from each other. ${widen}, or bring the agents closer with train.warmStart.${unitAdvice}`,
  );
  return { roundsBelow, hasWarned: true };
}
