import * as z from 'zod';
import { encoderSchema, fromSchema, sizeSchema } from '../option-ranges.js';

export const elstarSchema = z.strictObject({
  name: z.literal('elstar'),
  from: fromSchema,
  encoder: encoderSchema,
  width: z.int().min(4).max(4096).multipleOf(4).default(128),
  prototypes: z.int().min(2).max(1024).default(32),
  /** How many of the latest clicks the long-term interests read, and the short-term one. 0 leaves that kind out. */
  longTerm: z.int().min(0).max(512).default(50),
  shortTerm: z.int().min(0).max(512).default(10),
  /** The temperature of the softmax that assigns a click to the prototypes. */
  temperature: z.number().min(1e-3).max(10).default(0.03),
  /** Interests are selected until they cover this fraction of a user's clicks, or there are `maxInterests`. */
  coverage: z.number().positive().max(1).default(0.5),
  maxInterests: sizeSchema(64).default(8),
  /** Ablation: this fixed number of interests for every user. */
  interests: sizeSchema(64).optional(),
  /** Ablation: false selects interests by their mass alone. */
  diverse: z.boolean().default(true),
  /** Ablation: `mean` weights all interests equally, whatever the candidate. */
  matching: z.enum(['target', 'mean']).default('target'),
});

export type ElstarOptions = z.output<typeof elstarSchema>;
