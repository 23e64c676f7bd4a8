import * as z from 'zod';
import { encoderSchema, fromSchema, sizeSchema } from '../option-schemas.js';

export const elstarSchema = z.strictObject({
  name: z.literal('elstar'),
  from: fromSchema,
  encoder: encoderSchema,
  width: z.int().min(4).max(4096).multipleOf(4).default(128),
  prototypes: z.int().min(2).max(1024).default(32),
  /** How many of the latest clicks give the long-term interests, and the short-term one. 0 leaves that kind out. */
  longTerm: z.int().min(0).max(512).default(50),
  shortTerm: z.int().min(0).max(512).default(10),
  /** Of the softmax that shares a click among the prototypes. */
  temperature: z.number().min(1e-3).max(10).default(0.03),
  /** Interests are added until they hold this share of a reader's clicks, or there are `maxInterests`. */
  coverage: z.number().positive().max(1).default(0.5),
  maxInterests: sizeSchema(64).default(8),
  /** Controls: the same number for every reader, selection by mass alone, and a plain mean in place of matching. */
  interests: sizeSchema(64).optional(),
  diverse: z.boolean().default(true),
  matching: z.enum(['target', 'mean']).default('target'),
});

export type ElstarOptions = z.output<typeof elstarSchema>;
