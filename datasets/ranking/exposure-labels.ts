import * as z from 'zod';

// The terms in which IntentAnony's records and settings are written.

export const PERSONAL_ATTRIBUTES = [
  'age',
  'education',
  'sex',
  'occupation',
  'relationship',
  'location',
  'birthplace',
  'income',
] as const;
export const INTENTS = ['expression', 'social', 'professional', 'information', 'disclosure'] as const;
/** How precisely an attribute shows: not at all, in a general sense, as a broad category, fairly specifically, or exactly. */
export const EXPOSURE_LEVELS = ['BAN', 'L0', 'L1', 'L2', 'L3'] as const;

export type PersonalAttribute = (typeof PERSONAL_ATTRIBUTES)[number];
export type Intent = (typeof INTENTS)[number];
export type ExposureLevel = (typeof EXPOSURE_LEVELS)[number];

export const exposureLimitsSchema = z.partialRecord(z.enum(PERSONAL_ATTRIBUTES), z.enum(EXPOSURE_LEVELS));
export const intentWeightsSchema = z.partialRecord(z.enum(INTENTS), z.number().min(0).max(1));

export type ExposureLimits = z.output<typeof exposureLimitsSchema>;
export type IntentWeights = z.output<typeof intentWeightsSchema>;

export const exceedsLevel = (level: ExposureLevel, limit: ExposureLevel) =>
  EXPOSURE_LEVELS.indexOf(level) > EXPOSURE_LEVELS.indexOf(limit);
export const strictestLevel = (levels: readonly ExposureLevel[]) =>
  levels.reduce((a, b) => (exceedsLevel(a, b) ? b : a), 'L3');
