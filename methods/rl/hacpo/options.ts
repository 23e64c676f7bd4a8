import * as z from 'zod';
import { extensibleOptions } from '../../toolkit/rl/extensions.js';
import { SEQUENCE_CLIP_PRESETS } from '../../toolkit/rl/losses.js';
import { applyPreset, clipSchema } from '../../toolkit/rl/options.js';

export const options = extensibleOptions.extend({
  /** For an agent's own responses. */
  clip: clipSchema.optional(),
  /** The rounds over which an agent's capability is averaged. */
  window: z.int().min(1).max(1000).default(5),
  /** Mechanism 1. */
  baseline: z.enum(['capability', 'pooled']).default('capability'),
  /** Mechanism 2. */
  coefficient: z.boolean().default(true),
  /** Mechanism 3. */
  alpha: z.number().min(0).max(16).default(1),
  /** Mechanism 4. */
  band: z.boolean().default(true),
  floor: z.number().min(0).max(1).optional(),
  floorStep: z.number().min(0).max(1).default(0.025),
  /** Shares rollouts with none of the four: a pooled baseline, and GSPO's term for every response. */
  naive: z.boolean().default(false),
  lengthUnit: z.enum(['tokens', 'bytes']).default('tokens'),
});

export function resolveOptions(parsed: z.output<typeof options>) {
  const resolved = applyPreset(parsed, {
    // A short response that teaches anything new has a ratio below the paper's floor.
    tiny: { ...SEQUENCE_CLIP_PRESETS.tiny, floor: 0.5, kl: 0 },
    paper: { ...SEQUENCE_CLIP_PRESETS.paper, floor: 0.8, kl: 0.001 },
  });
  return parsed.naive ? { ...resolved, baseline: 'pooled' as const } : resolved;
}

export type HacpoOptions = ReturnType<typeof resolveOptions>;
