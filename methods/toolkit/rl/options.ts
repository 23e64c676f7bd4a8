import * as z from 'zod';
import { pickBy } from '../../../shared/objects.js';

const count = z
  .int()
  .positive()
  .max(2 ** 16);

export const clipSchema = z.tuple([z.number().min(0).max(1), z.number().min(0).max(1e6)]);

/** What every method on the loop takes. A key that is left out comes from the preset. */
export const rlOptions = z.strictObject({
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

export type RlOptions = z.output<typeof rlOptions>;

const presets = {
  tiny: { prompts: 8, kl: 0, train: { batchSize: 32, clipNorm: 1, optimizer: { name: 'adam', lr: 3e-4 } } },
  paper: { prompts: 128, kl: 0, train: { batchSize: 512, clipNorm: 1, optimizer: { name: 'adam', lr: 1e-6 } } },
} as const;

export const presetTrainingDefaults = ({ preset }: RlOptions) => presets[preset].train;

/** The options with their preset filled in. `overrides` holds what a method adds to each preset, or changes in it. */
export function applyPreset<Options extends RlOptions, Overrides>(
  options: Options,
  overrides?: Record<RlOptions['preset'], Overrides>,
) {
  const { prompts, kl } = presets[options.preset];
  const explicit = pickBy<unknown>(options, (value) => value !== undefined);
  return { prompts, kl, ...overrides?.[options.preset], ...explicit } as Options &
    Overrides & { prompts: number; kl: number };
}
