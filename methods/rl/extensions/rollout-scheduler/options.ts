import * as z from 'zod';

const fraction = z.number().min(0).max(1);

export const schedulerSchema = z.strictObject({
  /** Choose from the last rounds' rollouts, or within each fresh group. */
  mode: z.enum(['buffer', 'group']).default('buffer'),
  /** `advantage` and `random` are baselines for the learned bandit. */
  rule: z.enum(['learned', 'advantage', 'random']).default('learned'),
  /** In the mode `group`, the fraction of each group to train on. */
  keep: fraction.positive().default(0.5),
  /** How many rounds the buffer covers, the present one included. */
  rounds: z.int().min(1).max(64).default(4),
  /** In the mode `buffer`, the fraction of the selection that is drawn at random. */
  explore: fraction.default(0.1),
  /** Clients average their networks, and credit a choice with the whole federation's gain. */
  shared: z.boolean().default(false),
});

export type SchedulerOptions = z.output<typeof schedulerSchema>;
