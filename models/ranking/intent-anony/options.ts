import * as z from 'zod';
import { encoderSchema, fromSchema } from '../option-schemas.js';
import { sceneSchema } from './exposure-budgets.js';

export const intentAnonySchema = z.strictObject({
  name: z.literal('intent-anony'),
  from: fromSchema,
  encoder: encoderSchema,
  /** A word is taken for a cue if the model gives it this chance. */
  threshold: z.number().positive().lt(1).default(0.3),
  /** In training, a word is a cue if its cosine with its author's own value of an attribute is this much. */
  likeness: z.number().positive().max(1).default(0.4),
  /** Changes to the matrix of budgets, by name. The one named `default` holds where none is chosen. */
  scenes: z.record(z.string(), sceneSchema).default({}),
});

export type IntentAnonyOptions = z.output<typeof intentAnonySchema>;
