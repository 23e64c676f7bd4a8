import * as z from 'zod';
import { chunkingSchema } from '../../../datasets/ranking/text-chunks.js';
import { decoderKeys } from '../generative/options.js';
import { sizeSchema } from '../option-ranges.js';

// The steps of a rationale fix the number of levels and codes.
const { levels: _, codes: __, ...decoder } = decoderKeys;

const TRANSFORMER_KEYS = ['layers', 'width', 'heads', 'dropout'] as const;
const DEFAULT_THRESHOLD = 0.5;

/** The whole document is read if its expected gain in score exceeds `margin`, plus `price` for each 100,000 more tokens. */
const gainSchema = z.strictObject({ margin: z.number().default(0.01), price: z.number().min(0).default(0.01) });

const keysSchema = z.strictObject({
  name: z.literal('pre-route'),
  ...decoder,
  /** `encoder` puts linear heads on a frozen sentence encoder. Otherwise a small transformer is trained from scratch. */
  student: z.enum(['encoder', 'transformer']).optional(),
  /** Decides by the expected gain, which the paper does not predict. With `false`, `threshold` decides. */
  gain: z.union([z.literal(false), gainSchema]).optional(),
  /** The scripted teacher takes its verdicts from the record's task and scores, and not from the ideal route. */
  measuredVerdicts: z.boolean().optional(),
  /** When answers are scored, "6.8 million" matches 6,800,000, and more phrases count as abstaining. */
  lenientScoring: z.boolean().optional(),
  /** The model that answers the questions. `window` is its context length, in tokens. */
  answerer: z
    .strictObject({ description: z.string().default('a language model'), window: sizeSchema(2 ** 30).default(128_000) })
    .prefault({}),
  retrieval: chunkingSchema
    .extend({ by: z.enum(['bm25', 'encoder']).default('bm25') })
    .refine(({ chunkTokens, overlap }) => overlap < chunkTokens, {
      path: ['overlap'],
      error: 'it must be less than chunkTokens.',
    })
    .prefault({}),
  /** The whole document is read if the router's probability for that route is above this. */
  threshold: z.number().min(0).max(1).default(DEFAULT_THRESHOLD),
  /** The most rationales that are sampled for a question, until one ends in the ideal route. */
  samples: sizeSchema(64).default(4),
  /** The error rate of the scripted teacher, which is used at a site that has no language model. */
  teacherErrors: z.number().min(0).max(1).default(0),
  /** Ablation: false keeps the teacher's first rationale, whatever its route. */
  rejection: z.boolean().default(true),
  /** Ablation: false trains the student on the route alone. */
  rationales: z.boolean().default(true),
  /** Ablation: the metadata that the router is not shown. */
  hide: z.array(z.enum(['question', 'task', 'title', 'type', 'length', 'snippet'])).default([]),
});

export const preRouteSchema = keysSchema.superRefine((options, context) => {
  const refuse = (key: string, message: string) => context.addIssue({ code: 'custom', path: [key], message });
  if (options.gain && options.threshold !== DEFAULT_THRESHOLD)
    refuse('threshold', 'it has no effect when the gain decides. Leave it out, or set gain to false.');
  for (const key of TRANSFORMER_KEYS)
    if (options.student === 'encoder' && options[key] !== decoder[key].parse(undefined))
      refuse(key, 'only the transformer has it. Leave it out, or set student to transformer.');
});

export type PreRouteOptions = z.output<typeof preRouteSchema>;

/** A job that asks for the transformer, by name or by one of its options, gets none of these. */
export function revisePreRouteDefaults(written: Readonly<Record<string, unknown>>) {
  const impliedStudent = TRANSFORMER_KEYS.some((key) => key in written) ? 'transformer' : 'encoder';
  if (written.from || (written.student ?? impliedStudent) !== 'encoder') return {};
  return {
    student: 'encoder',
    gain: 'threshold' in written ? false : {},
    measuredVerdicts: true,
    lenientScoring: true,
  };
}
