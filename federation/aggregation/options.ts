import * as z from 'zod';
import { namedChoice, toggleable } from '../../shared/settings.js';
import { SUM_RESOLUTION } from './reply-totals.js';

const minorityFraction = z.number().min(0).lt(0.5);
const positive = z.number().positive().max(1e12);

const secureAggregationSchema = z.strictObject({
  dropout: minorityFraction.default(0.3),
  collusion: minorityFraction.default(0.1),
  /** A value times its reply's weight may reach `range` times `maxWeight`, and is rounded to a multiple of `resolution`. */
  range: positive.min(1).default(64),
  maxWeight: positive.min(1).default(2 ** 20),
  resolution: z.number().positive().max(1).default(SUM_RESOLUTION),
});

const dpSchema = z
  .strictObject({
    /** With `adaptive`, its value in round 1. */
    clipNorm: positive.default(1),
    noiseMultiplier: z.number().min(0.01).max(1e6).optional(),
    /** Alone, it sets the noise. Beside `noiseMultiplier`, it is a budget for the run. */
    epsilon: z.number().positive().max(1e4).optional(),
    delta: z.number().positive().lt(1).default(1e-5),
    adaptive: toggleable(
      z.strictObject({ quantile: z.number().gt(0).lt(1).default(0.5), lr: z.number().positive().max(1).default(0.2) }),
    ),
    /** What epsilon protects. The default is a whole client. For the others, each site runs DP-SGD. */
    unit: z.enum(['client', 'record', 'entity']).optional(),
    /** Under DP-SGD: each record's or entity's probability of being in a step. */
    sampleRate: z.number().min(1e-6).max(1).optional(),
  })
  // Released clients know no `unit`, so the default is left out.
  .transform(({ unit, ...dp }) => ({
    ...dp,
    ...(!dp.epsilon && { noiseMultiplier: dp.noiseMultiplier ?? 1 }),
    ...(unit && unit !== 'client' && { unit }),
  }));

export const privacySchema = z.strictObject({
  secureAggregation: toggleable(secureAggregationSchema),
  dp: toggleable(dpSchema),
});

const faulty = z.int().min(0).default(1);

export const aggregationSchema = namedChoice(
  z.discriminatedUnion('name', [
    z.strictObject({ name: z.literal('mean') }),
    z.strictObject({ name: z.literal('median') }),
    z.strictObject({ name: z.literal('trimmed-mean'), faulty }),
    z.strictObject({ name: z.literal('multi-krum'), faulty, keep: z.int().min(1).optional() }),
  ]),
  'mean',
);

const feedback = z.boolean().default(true);

export const compressionSchema = namedChoice(
  z.discriminatedUnion('name', [
    z.strictObject({ name: z.literal('none') }),
    z.strictObject({ name: z.literal('fp16'), feedback }),
    z.strictObject({ name: z.literal('int8'), feedback }),
    z.strictObject({ name: z.literal('top-k'), feedback, share: z.number().gt(0).max(1).default(0.3) }),
  ]),
  'none',
);

export type SecureAggregationOptions = z.output<typeof secureAggregationSchema>;
export type DpOptions = z.output<typeof dpSchema>;
export type RobustRule = Exclude<z.output<typeof aggregationSchema>, { name: 'mean' }>;
export type CompressionOptions = Exclude<z.output<typeof compressionSchema>, { name: 'none' }>;

/** The fewest replies that a rule works on. */
export function minRepliesForRule(rule: z.output<typeof aggregationSchema>): number {
  if (rule.name === 'multi-krum') return Math.max(2 * rule.faulty + 3, rule.keep ?? 0);
  return rule.name === 'trimmed-mean' ? 2 * rule.faulty + 1 : 1;
}
