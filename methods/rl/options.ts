import * as z from 'zod';
import { pickBy } from '../../shared/records.js';

const count = z
  .int()
  .positive()
  .max(2 ** 16);

export const clipSchema = z.tuple([z.number().min(0).max(1), z.number().min(0).max(1e6)]);

/** What every method on the loop takes. A key that is left out comes from the preset. */
export const loopOptions = z.strictObject({
  preset: z.enum(['tiny', 'paper']).default('tiny'),
  /** For each client in each round: from the public pool if the job has one, and otherwise from its own data. */
  prompts: count.optional(),
  /** More from its own data, beside a public pool. Neither they nor the responses leave the client. */
  privatePrompts: z
    .int()
    .min(0)
    .max(2 ** 16)
    .default(0),
  groupSize: count.min(2).default(8),
  /** The weight of the divergence from the model that a client began with. */
  kl: z.number().min(0).max(1e6).optional(),
});

export type LoopOptions = z.output<typeof loopOptions>;

const presets = {
  tiny: { prompts: 8, kl: 0, train: { batchSize: 32, clipNorm: 1, optimizer: { name: 'adam', lr: 3e-4 } } },
  paper: { prompts: 128, kl: 0, train: { batchSize: 512, clipNorm: 1, optimizer: { name: 'adam', lr: 1e-6 } } },
} as const;

export const presetTraining = ({ preset }: LoopOptions) => presets[preset].train;

/** The options with their preset filled in. `own` holds what a method adds to each preset, or changes in it. */
export function withPreset<Options extends LoopOptions, Own>(
  options: Options,
  own?: Record<LoopOptions['preset'], Own>,
) {
  const { prompts, kl } = presets[options.preset];
  const given = pickBy<unknown>(options, (value) => value !== undefined);
  return { prompts, kl, ...own?.[options.preset], ...given } as Options & Own & { prompts: number; kl: number };
}
