import * as z from 'zod';
import { applyPreset, clipSchema, rlOptions, SEQUENCE_CLIP_PRESETS } from '../../index.js';

export const hacpoOptions = rlOptions.extend({
  /** Refuses that extension here, before it can ask the job for a reward model. */
  r2m: z
    .unknown()
    .refine((value) => value === false, "agents compare their rewards, so those must come from the server's verifier.")
    .transform(() => undefined)
    .optional(),
  /** The clip range for an agent's own responses. */
  clip: clipSchema.optional(),
  /** The rounds over which an agent's capability is averaged. */
  window: z.int().min(1).max(1000).default(5),
  /** Mechanism 1: whether the baseline scales each peer's rewards to the learner's capability. */
  baseline: z.enum(['capability', 'pooled']).default('capability'),
  /** Mechanism 2: a stronger peer's responses count for more. */
  coefficient: z.boolean().default(true),
  /** Mechanism 3: the power of the ratio that damps a response which the learner would hardly write. */
  alpha: z.number().min(0).max(16).default(1),
  /** Mechanism 4: clips a peer's ratio to [floor, 1], and raises the floor by `floorStep` with each update of a round. */
  band: z.boolean().default(true),
  floor: z.number().min(0).max(1).optional(),
  floorStep: z.number().min(0).max(1).default(0.025),
  /** Shares rollouts with none of the four mechanisms: a pooled baseline, and GSPO's term for every response. */
  naive: z.boolean().default(false),
  lengthUnit: z.enum(['tokens', 'bytes']).default('tokens'),
  /**
   * Lowers the floor of a short, right response to exp(-bandNats / length), so that the band is at least this wide in total
   * log-probability. 0 leaves `floor` as it is.
   */
  bandNats: z.number().min(0).max(1e6).optional(),
  /** `split` also counts the band's right and wrong responses apart. */
  bandMetrics: z.enum(['overall', 'split']).optional(),
});

/** The defaults of a new job, which suit short answers. `paper` keeps its loss, and naive sharing has no band to revise. */
export function revisedDefaults({ preset, naive }: Readonly<Record<string, unknown>>) {
  if (preset === 'paper') return { bandMetrics: 'split' };
  const common = { bandMetrics: 'split', lengthUnit: 'bytes' };
  return naive === true ? common : { ...common, floor: 0.8, bandNats: 9, floorStep: 0, alpha: 0 };
}

export function resolveOptions(parsed: z.output<typeof hacpoOptions>) {
  const resolved = applyPreset(parsed, {
    // A short response that teaches anything new has a ratio below the paper's floor.
    tiny: { ...SEQUENCE_CLIP_PRESETS.tiny, floor: 0.5, kl: 0 },
    paper: { ...SEQUENCE_CLIP_PRESETS.paper, floor: 0.8, kl: 0.001 },
  });
  return parsed.naive ? { ...resolved, baseline: 'pooled' as const } : resolved;
}

export type HacpoOptions = ReturnType<typeof resolveOptions>;
