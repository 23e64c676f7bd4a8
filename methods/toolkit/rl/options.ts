import * as z from 'zod';
import { pickBy } from '../../../shared/objects.js';

const count = z
  .int()
  .positive()
  .max(2 ** 16);

/** The option for a `ClipRange`. */
export const clipSchema = z.tuple([z.number().min(0).max(1), z.number().min(0).max(1e6)]);

/** The options of every method on the RL loop. `prompts` and `kl` default to the preset's: see `applyPreset`. */
export const rlOptions = z.strictObject({
  preset: z.enum(['tiny', 'paper']).default('tiny'),
  /** Prompts per client and round: from the public pool if the job has one, and otherwise from its own data. */
  prompts: count.optional(),
  /** With a public pool: more prompts from the client's own data. Neither they nor the responses leave the client. */
  privatePrompts: z
    .int()
    .min(0)
    .max(2 ** 16)
    .default(0),
  /** Responses per prompt. */
  groupSize: count.min(2).default(8),
  /** The weight of the KL divergence from the reference model, which is the one that a client first trained from. */
  kl: z.number().min(0).max(1e6).optional(),
});

export type RlOptions = z.output<typeof rlOptions>;

const presets = {
  tiny: { prompts: 8, kl: 0, train: { batchSize: 32, clipNorm: 1, optimizer: { name: 'adam', lr: 3e-4 } } },
  paper: { prompts: 128, kl: 0, train: { batchSize: 512, clipNorm: 1, optimizer: { name: 'adam', lr: 1e-6 } } },
} as const;

/** A definition's `training`: the preset's defaults for the job's `train` keys. */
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
