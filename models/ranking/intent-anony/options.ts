import * as z from 'zod';
import { encoderSchema, fromSchema } from '../option-ranges.js';
import { sceneSchema } from './exposure-budgets.js';

export const intentAnonySchema = z.strictObject({
  name: z.literal('intent-anony'),
  from: fromSchema,
  encoder: encoderSchema,
  /** A word counts as a cue if the model gives it at least this probability. */
  threshold: z.number().positive().lt(1).default(0.3),
  /** In a post with no labelled cues, a word is labelled as one if it has this cosine with a value in the profile. */
  likeness: z.number().positive().max(1).default(0.4),
  /** The most of an author's words, as a fraction, that evidence chains across their posts may remove. 0 has no chains. */
  evidence: z.number().min(0).max(1).optional(),
  /** Named overrides of the budgets. The scene named `default` applies if a caller chooses none. */
  scenes: z.record(z.string(), sceneSchema).default({}),
});

export type IntentAnonyOptions = z.output<typeof intentAnonySchema>;
