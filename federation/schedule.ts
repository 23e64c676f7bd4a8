import * as z from 'zod';
import { pluralize } from '../shared/format.js';
import { SettingError } from '../shared/settings.js';

/** What `rounds: forever` stands for. It is a number so that every client can read the job, and fits every stored format. */
export const FOREVER = 2 ** 31 - 1;

/** The longest delay that a timer can hold. */
export const MAX_DELAY_SECONDS = 2_000_000;

export const roundsSchema = z.preprocess(
  (value) => (value === 'forever' ? FOREVER : value),
  z
    .int({
      error: ({ input }) =>
        typeof input === 'string' ? `it must be a number or "forever", not "${input}".` : undefined,
    })
    .positive(),
);

const seconds = z.number().min(0).max(MAX_DELAY_SECONDS);

/** When a deployed server opens and closes rounds. Clients never see these keys, and they may change between restarts. */
export const scheduleSchema = z.strictObject({
  /** The least time between the openings of two rounds. */
  intervalSeconds: seconds.optional(),
  /** Draws this many times `clients.perRound`, and takes the first `perRound` replies. */
  overSelection: z.number().min(1).max(10).optional(),
  /** Draws only clients whose data has changed since they last contributed. */
  newDataOnly: z.boolean().optional(),
  /** How long a client that has just left is waited for. */
  graceSeconds: seconds.optional(),
  /** How long a server with one job stays after the run's end, for clients that have yet to fetch the model. */
  lingerSeconds: seconds.optional(),
});

export type Schedule = z.output<typeof scheduleSchema>;

/** The first key in use, if any, that changes who is in a round. */
export function findSelectionKey({ overSelection = 1, newDataOnly }: Schedule = {}): keyof Schedule | undefined {
  if (overSelection > 1) return 'overSelection';
  return newDataOnly ? 'newDataOnly' : undefined;
}

export const isEndless = (rounds: number) => rounds >= FOREVER;

/** For a part of a method whose schedule is a fraction of the whole run. */
export function requireLastRound({ rounds }: { rounds: number }, what: string): void {
  if (isEndless(rounds))
    throw new SettingError(['rounds'], `${what} follows a schedule over the whole run, so it needs a number.`);
}

/** Such as "10 rounds". */
export const formatRoundCount = (rounds: number) =>
  isEndless(rounds) ? 'unlimited rounds' : pluralize(rounds, 'round');

/** Such as "3/10", or just "3" in a run with no last round. */
export const formatRoundOutOf = (round: number, rounds: number, separator = '/') =>
  isEndless(rounds) ? String(round) : `${round}${separator}${rounds}`;
