// RoPE's frequencies under each of the scalings that a config.json can name, as transformers computes them.
import * as z from 'zod';
import { range } from '../../shared/math.js';
import { SettingError } from '../../shared/settings.js';

export interface Rope {
  /** Radians per position, for each rotated pair. A head's other values are not rotated. */
  readonly frequencies: readonly number[];
  /** Multiplies the rotated values of queries and of keys. */
  readonly scale?: number;
  /** LongRoPE's other frequencies, for every token of a text that has more than `after` tokens. */
  readonly long?: { readonly after: number; readonly frequencies: readonly number[] };
}

const positive = z.number().positive();
const ropeType = z.enum(['default', 'linear', 'dynamic', 'llama3', 'yarn', 'longrope', 'su']).optional();

/** A config's `rope_scaling` or `rope_parameters`. */
export const ropeSchema = z.strictObject({
  rope_type: ropeType,
  type: ropeType,
  rope_theta: positive.optional(),
  partial_rotary_factor: positive.max(1).optional(),
  factor: positive.nullish(),
  original_max_position_embeddings: z.int().positive().optional(),
  low_freq_factor: positive.optional(),
  high_freq_factor: positive.optional(),
  attention_factor: positive.nullish(),
  beta_fast: positive.nullish(),
  beta_slow: positive.nullish(),
  mscale: z.number().nullish(),
  mscale_all_dim: z.number().nullish(),
  truncate: z.boolean().optional(),
  short_factor: z.array(positive).optional(),
  long_factor: z.array(positive).optional(),
});

export type RopeSettings = z.output<typeof ropeSchema> & { readonly rope_theta: number };

/** What a scaling starts from. `stretch` is how many times longer the context has become. */
interface UnscaledRope {
  readonly frequencies: readonly number[];
  readonly originalContext: number;
  readonly stretch: number;
}

const clampToUnit = (value: number) => Math.min(1, Math.max(0, value));

/** Low frequencies are divided by the factor, high ones are kept, and those between are blended. */
function scaleLlama3(settings: RopeSettings, { frequencies, originalContext, stretch }: UnscaledRope): Rope {
  const { low_freq_factor: low = 1, high_freq_factor: high = 4 } = settings;
  return {
    frequencies: frequencies.map((frequency) => {
      const rotations = (originalContext * frequency) / (2 * Math.PI);
      const kept = clampToUnit((rotations - low) / (high - low));
      return frequency * (kept + (1 - kept) / stretch);
    }),
  };
}

/** YaRN (Peng et al., 2023) blends by a pair's index, and sharpens attention. */
function scaleYarn(settings: RopeSettings, { frequencies, originalContext, stretch }: UnscaledRope): Rope {
  const { mscale, mscale_all_dim: mscaleAll, truncate = true } = settings;
  const pairThatRotates = (rotations: number) =>
    (frequencies.length * Math.log(originalContext / (2 * Math.PI * rotations))) / Math.log(settings.rope_theta);
  const fast = pairThatRotates(settings.beta_fast ?? 32);
  const slow = pairThatRotates(settings.beta_slow ?? 1);
  const first = Math.max(truncate ? Math.floor(fast) : fast, 0);
  const last = Math.min(truncate ? Math.ceil(slow) : slow, 2 * frequencies.length - 1);
  const sharpen = (strength: number) => 1 + 0.1 * strength * Math.log(Math.max(1, stretch));
  return {
    frequencies: frequencies.map((frequency, pair) => {
      const divided = clampToUnit((pair - first) / (last - first || 0.001));
      return frequency * (1 - divided + divided / stretch);
    }),
    scale: settings.attention_factor ?? (mscale && mscaleAll ? sharpen(mscale) / sharpen(mscaleAll) : sharpen(1)),
  };
}

/** LongRoPE (Ding et al., 2024) has a divisor for each pair: one set for short texts, and one for long. */
function scaleLongRope(settings: RopeSettings, { frequencies, originalContext, stretch }: UnscaledRope): Rope {
  const divideBy = (key: 'short_factor' | 'long_factor') => {
    const divisors = settings[key];
    if (divisors?.length !== frequencies.length)
      throw new SettingError([key], `it must be a list of ${frequencies.length} numbers.`);
    return frequencies.map((frequency, pair) => frequency / divisors[pair]);
  };
  return {
    frequencies: divideBy('short_factor'),
    long: { after: originalContext, frequencies: divideBy('long_factor') },
    scale: settings.attention_factor ?? Math.sqrt(1 + Math.log(Math.max(1, stretch)) / Math.log(originalContext)),
  };
}

export function computeRope(settings: RopeSettings, headWidth: number, context: number): Rope {
  const rotatedWidth = Math.floor(headWidth * (settings.partial_rotary_factor ?? 1));
  if (rotatedWidth % 2 || rotatedWidth === 0)
    throw new SettingError([], `${rotatedWidth} values of each head are rotated, and rotation needs an even number.`);
  const frequencies = range(rotatedWidth / 2).map((pair) => settings.rope_theta ** ((-2 * pair) / rotatedWidth));
  const originalContext = settings.original_max_position_embeddings ?? context;
  const unscaled = { frequencies, originalContext, stretch: settings.factor ?? context / originalContext };
  switch (settings.rope_type ?? settings.type ?? 'default') {
    // Dynamic scaling begins only past the context, where no text goes.
    case 'dynamic':
    case 'default':
      return { frequencies };
    case 'linear':
      return { frequencies: frequencies.map((frequency) => frequency / unscaled.stretch) };
    case 'llama3':
      return scaleLlama3(settings, unscaled);
    case 'yarn':
      return scaleYarn(settings, unscaled);
    case 'su':
    case 'longrope':
      return scaleLongRope(settings, unscaled);
  }
}
