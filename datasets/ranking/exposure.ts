import * as z from 'zod';

// The terms in which IntentAnony's records and settings are written.

export const ATTRIBUTES = [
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
export const LEVELS = ['BAN', 'L0', 'L1', 'L2', 'L3'] as const;

export type Attribute = (typeof ATTRIBUTES)[number];
export type Intent = (typeof INTENTS)[number];
export type Level = (typeof LEVELS)[number];

export const limitsSchema = z.partialRecord(z.enum(ATTRIBUTES), z.enum(LEVELS));
export const intentsSchema = z.partialRecord(z.enum(INTENTS), z.number().min(0).max(1));

export type Limits = z.output<typeof limitsSchema>;
export type Intents = z.output<typeof intentsSchema>;

export const isAbove = (level: Level, limit: Level) => LEVELS.indexOf(level) > LEVELS.indexOf(limit);
export const strictest = (levels: readonly Level[]) => levels.reduce((a, b) => (isAbove(a, b) ? b : a), 'L3');
