import * as z from 'zod';

/** YAML reads a column named 2024 as a number. */
const text = z.preprocess((value) => (typeof value === 'number' ? String(value) : value), z.string().min(1));
const side = z.int().min(1).max(4096);

/** The keys of a job's `data` that say how a site reads its files, and how the sites then agree on a schema. */
export const readingSchema = z.object({
  /** With `false` every column is a feature, which only statistics have a use for. */
  label: z.union([text, z.literal(false)]).optional(),
  task: z.enum(['auto', 'classification', 'regression']).default('auto'),
  ignore: z.array(text).default([]),
  types: z.record(z.string(), z.enum(['number', 'category', 'text'])).default({}),
  header: z.boolean().optional(),
  /** The names of the columns, for a file that has no header. */
  columns: z.array(text).optional(),
  decimal: z.enum(['.', ',']).optional(),
  missing: z.enum(['fill', 'drop', 'refuse']).default('fill'),
  /** A blank is always missing. */
  missingValues: z.array(text).default(['?', 'NA', 'N/A', '#N/A', 'NaN', 'null']),
  /** A category leaves a site only if this many of its rows have it. */
  minCount: z.int().positive().default(5),
  scale: z.boolean().optional(),
  textBuckets: z
    .int()
    .min(16)
    .max(2 ** 20)
    .default(2 ** 14),
  /** Channels, height and width, for a folder of images. */
  image: z.tuple([z.literal([1, 3]), side, side]).optional(),
});

export type Reading = z.output<typeof readingSchema> & {
  /** A column to keep aside as each row's group. */
  readonly groupBy?: string;
  /** No column is the label, and every row's is empty. */
  readonly unlabelled?: boolean;
  /** Only these columns are read. */
  readonly only?: readonly string[];
  /** The model is the user's own, and so expects its inputs as the data has them. */
  readonly asGiven?: boolean;
};

export const reading = (given: Partial<Reading> = {}): Reading => ({ ...given, ...readingSchema.parse(given) });
