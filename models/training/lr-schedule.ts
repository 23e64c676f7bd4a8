import * as z from 'zod';
import { namedChoice } from '../../shared/settings.js';

const count = z.int().positive();
const gamma = z.number().positive().max(1);
const warmupRounds = z.int().min(0).default(0);
/** The decay stops at this fraction of `optimizer.lr`. */
const minFraction = z.number().min(0).max(1).default(0);
/** The round in which the decay ends, by default the job's last. Later rounds keep its rate. */
const rounds = count.optional();

const scheduleUnion = z.discriminatedUnion('name', [
  z.strictObject({ name: z.literal('constant'), warmupRounds }),
  z.strictObject({ name: z.literal('linear'), warmupRounds, minFraction, rounds }),
  z.strictObject({ name: z.literal('cosine'), warmupRounds, minFraction, rounds }),
  z.strictObject({ name: z.literal('step'), warmupRounds, minFraction, every: count, gamma: gamma.default(0.1) }),
  z.strictObject({ name: z.literal('exponential'), warmupRounds, minFraction, gamma }),
  z.strictObject({ name: z.literal('inverse-sqrt'), warmupRounds, minFraction }),
]);

/** A job's `train.lrSchedule`. The rate changes between rounds, since clients take different numbers of steps in one. */
export const lrScheduleSchema = namedChoice(scheduleUnion, 'constant').unwrap();

export type LrSchedule = z.output<typeof scheduleUnion>;

/** An optimiser needs a positive rate, which an endless decay would underflow. */
const MIN_FACTOR = 1e-12;

/** Whether the schedule decays over a fixed number of rounds. */
export const hasLastRound = (schedule: LrSchedule) => schedule.name === 'linear' || schedule.name === 'cosine';

/**
 * The fraction of `optimizer.lr` with which `round` trains, counted from 1. These are PyTorch's schedulers, stepped once a
 * round. The first round after the warm-up has the full rate, and no round has a rate of 0.
 */
export function computeLrFactor(schedule: LrSchedule, round: number, jobRounds: number): number {
  const { warmupRounds } = schedule;
  if (round <= warmupRounds) return round / (warmupRounds + 1);
  if (schedule.name === 'constant') return 1;
  const elapsed = round - warmupRounds - 1;
  const floor = Math.max(schedule.minFraction, MIN_FACTOR);
  switch (schedule.name) {
    case 'step':
      return Math.max(floor, schedule.gamma ** Math.floor(elapsed / schedule.every));
    case 'exponential':
      return Math.max(floor, schedule.gamma ** elapsed);
    case 'inverse-sqrt':
      return Math.max(floor, Math.sqrt((warmupRounds + 1) / round));
    default: {
      const length = (schedule.rounds ?? jobRounds) - warmupRounds;
      const progress = Math.min(elapsed, length - 1) / length;
      const remaining = schedule.name === 'linear' ? 1 - progress : (1 + Math.cos(Math.PI * progress)) / 2;
      return floor + (1 - floor) * remaining;
    }
  }
}
