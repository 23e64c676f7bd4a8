import * as z from 'zod';

/** YAML reads a column named 2024 as a number. */
const nameSchema = z.preprocess((value) => (typeof value === 'number' ? String(value) : value), z.string().min(1));
const imageSideSchema = z.int().min(1).max(4096);

/** The keys of a job's `data` that say how a client reads its files, and how the clients then agree on a schema. */
export const readOptionsSchema = z.object({
  /** The label column. With `false` every column is a feature, which is useful only for statistics. */
  label: z.union([nameSchema, z.literal(false)]).optional(),
  task: z.enum(['auto', 'classification', 'regression']).default('auto'),
  ignore: z.array(nameSchema).default([]),
  types: z.record(z.string(), z.enum(['number', 'category', 'text'])).default({}),
  header: z.boolean().optional(),
  /** The names of the columns, for a file that has no header. */
  columns: z.array(nameSchema).optional(),
  /** The encoding of text files, such as `windows-1252` or `shift_jis`. */
  encoding: z.string().min(1).max(64).optional(),
  /** The sheet to read, in a workbook that has several. */
  sheet: nameSchema.optional(),
  decimal: z.enum(['.', ',']).optional(),
  missing: z.enum(['fill', 'drop', 'refuse']).default('fill'),
  /** A blank is always missing. */
  missingValues: z.array(nameSchema).default(['?', 'NA', 'N/A', '#N/A', 'NaN', 'null']),
  /** A client reports a category only if at least this many of its own rows have it. */
  minCount: z.int().positive().default(5),
  scale: z.boolean().optional(),
  textBuckets: z
    .int()
    .min(16)
    .max(2 ** 20)
    .default(2 ** 14),
  /** Channels, height and width, for image files. */
  image: z.tuple([z.literal([1, 3]), imageSideSchema, imageSideSchema]).optional(),
  /** How many bits are in use, in images whose pixels are wider than a byte. */
  imageBits: z.int().min(1).max(32).optional(),
});

export type ReadOptions = z.output<typeof readOptionsSchema> & {
  /** A column to keep aside as each row's group. */
  readonly groupBy?: string;
  /** No column is the label, and every row's is empty. */
  readonly unlabelled?: boolean;
  /** A table that names image files is read as those images, whatever other columns it has. */
  readonly prefersImages?: boolean;
  /** Only these columns are read. */
  readonly only?: readonly string[];
  /** The model is the user's own, and so expects its inputs as the data has them. */
  readonly asGiven?: boolean;
};

export const createReadOptions = (overrides: Partial<ReadOptions> = {}): ReadOptions => ({
  ...overrides,
  ...readOptionsSchema.parse(overrides),
});
