import * as z from 'zod';

const fraction = z.number().min(0).max(1);

export const r2mSchema = z.strictObject({
  /** With `head` or `nothing` the policy's states go unread, as in a plain reward model. */
  adapts: z.enum(['all', 'head', 'nothing']).default('all'),
  /** A control: in place of the policy's states, noise with their mean and deviation. */
  noise: z.boolean().default(false),
  /** The weight of the group's entropy in the loss. */
  alpha: fraction.default(0.3),
  /** The lowest weight of the reward model's own state. */
  floor: fraction.default(0.6),
  /** The width of the attention block. */
  width: z.int().min(1).max(16384).default(32),
  lr: z.number().min(0).max(1).default(1e-3),
  /** How many of the client's own preferences join each update. */
  labelledPairs: z.int().min(0).max(4096).default(0),
  /** Has the verifier judge the responses too, for the metrics alone. */
  audit: z.boolean().default(false),
});

export type R2mOptions = z.output<typeof r2mSchema>;
