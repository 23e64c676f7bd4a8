import * as z from 'zod';

// The labels of a `post` record: why it was written, and which of its author's attributes it reveals.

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
/**
 * How precisely a text reveals an attribute: not at all (BAN), in a general sense (L0), as a broad category (L1),
 * fairly specifically (L2), or exactly (L3).
 */
export const EXPOSURE_LEVELS = ['BAN', 'L0', 'L1', 'L2', 'L3'] as const;

export type PersonalAttribute = (typeof PERSONAL_ATTRIBUTES)[number];
export type Intent = (typeof INTENTS)[number];
export type ExposureLevel = (typeof EXPOSURE_LEVELS)[number];

export const intentWeightsSchema = z.partialRecord(z.enum(INTENTS), z.number().min(0).max(1));
export type IntentWeights = z.output<typeof intentWeightsSchema>;
