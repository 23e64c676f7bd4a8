import * as z from 'zod';
import { SettingError } from '../shared/settings.js';
import { imageSideSchema, resizeSchema } from './images/resize-options.js';
import { findObjective, OBJECTIVE_NAMES, OBJECTIVES } from './objectives/index.js';
import { normalizeColumnName, normalizeLabel, normalizeText } from './tables/cells.js';

/** YAML reads a column named 2024 as a number. */
export const nameSchema = z.preprocess(
  (value) => (typeof value === 'number' ? String(value) : value),
  z.string().min(1),
);
/** And a label `true` as a boolean. */
const labelSchema = z.preprocess((value) => (typeof value === 'boolean' ? String(value) : value), nameSchema);
const columnTypeSchema = z.enum(['number', 'category', 'text', 'date']);
const areDistinct = (keys: readonly string[]) => new Set(keys).size === keys.length;

const LOWEST_FIRST = 'it must be [lowest, highest].';
const bound = z.number().min(-1e30).max(1e30);
const numberRangeSchema = z.tuple([bound, bound]).refine(([low, high]) => low < high, LOWEST_FIRST);
const dateRangeSchema = z.tuple([z.iso.date(), z.iso.date()]).refine(([low, high]) => low < high, LOWEST_FIRST);

/** A column that the job trains on. */
const featureDeclarationSchema = z.strictObject({
  name: nameSchema,
  type: columnTypeSchema,
  /** A site may lack the column, and its values then count as missing. */
  optional: z.boolean().optional(),
  /** Categories that differ only in letter case stay apart. */
  caseSensitive: z.boolean().optional(),
  /** Of numbers or dates: scales the column in place of its statistics. A value outside it counts as the nearer end. */
  range: z
    .union([numberRangeSchema, dateRangeSchema], {
      error: 'it must be [lowest, highest], as two numbers or two dates such as 2024-01-31.',
    })
    .optional(),
  /** Of a category: its values, in place of those that the sites report. All others share one input. */
  values: z.array(labelSchema).min(1).refine(areDistinct, 'a value is listed twice.').optional(),
});

export type ColumnType = z.output<typeof columnTypeSchema>;
export type FeatureDeclaration = z.output<typeof featureDeclarationSchema>;

const windowSchema = z.strictObject({
  /** The column that orders the rows of a series. */
  time: nameSchema,
  /** The number of steps that the model sees. */
  length: z.int().min(1).max(65536),
  /** How many steps after the last of those the label is. From 1 on, the label's own past is an input. */
  horizon: z.int().nonnegative(),
  /** The steps from one window to the next. By default 1. */
  stride: z.int().positive().optional(),
  /** No window spans a step that is longer than this many usual ones. By default 1.5. */
  maxGap: z.number().min(1).optional(),
});

export type WindowOptions = z.output<typeof windowSchema>;

const maskValueSchema = z.int().min(0).max(65535);

/** The keys of a job's `data` that say how a client reads its files, and how the clients then agree on a schema. */
export const readOptionsSchema = z.object({
  /** The label column. With `false` every column is a feature, which is useful only for statistics. */
  label: z
    .union([nameSchema, z.literal(false)], {
      error: ({ input }) =>
        Array.isArray(input) ? 'it names one column. List several in data.labelColumns.' : undefined,
    })
    .optional(),
  task: z.enum(['auto', ...OBJECTIVE_NAMES]).default('auto'),
  ignore: z.array(nameSchema).default([]),
  types: z.record(z.string(), columnTypeSchema).default({}),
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
  scale: z.literal([true, false, 'robust']).optional(),
  textBuckets: z
    .int()
    .min(16)
    .max(2 ** 20)
    .default(2 ** 14),
  /** Channels, height and width, for image files. */
  image: z.tuple([z.literal([1, 3]), imageSideSchema, imageSideSchema]).optional(),
  /** How images of any source are brought to `image`. */
  resize: resizeSchema.optional(),
  /** How many bits are in use, in images whose pixels are wider than a byte. */
  imageBits: z.int().min(1).max(32).optional(),
  /** The column that tells which person or device a row belongs to. Its values never leave a site. */
  entity: nameSchema.optional(),
  /** Every site must have these columns, and its other columns are ignored. */
  features: z
    .array(featureDeclarationSchema)
    .min(1)
    .refine(
      (features) => areDistinct(features.map(({ name }) => normalizeColumnName(name))),
      'a column is listed twice.',
    )
    .optional(),
  /** The classes, in the order of the model's outputs. A site may have no others. */
  labels: z
    .array(labelSchema)
    .min(2)
    .refine((labels) => areDistinct(labels.map(normalizeLabel)), 'a label is listed twice.')
    .optional(),
  /** Whether 01/02/2024 is the first of February. */
  dayFirst: z.boolean().optional(),
  /** For multi-label data: a column of 0 and 1 for each label, in the order of the model's outputs. */
  labelColumns: z
    .array(nameSchema)
    .min(2)
    .refine((names) => areDistinct(names.map(normalizeColumnName)), 'a column is listed twice.')
    .optional(),
  /** For multi-label data: what stands between the labels in the label column. By default `|`, `;` or `,`. */
  labelSeparator: z.string().min(1).max(8).optional(),
  /** For segmentation: the value of pixels that have no label, and the grey from which a pixel is foreground. */
  masks: z
    .strictObject({ ignore: maskValueSchema.optional(), threshold: maskValueSchema.min(1).optional() })
    .optional(),
  window: windowSchema.optional(),
  /** In regression: scales the label in place of its statistics. */
  labelRange: numberRangeSchema.optional(),
  /** For survival analysis: the column with the time to the event or to censoring. It takes the place of `label`. */
  time: nameSchema.optional(),
  /** And the column that has 1 if the event happened then, and 0 if the row was censored. */
  event: nameSchema.optional(),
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
  /** The only columns that a site's policy lets a job use. */
  readonly allowedColumns?: readonly string[];
  /** A column may hold both numbers and words, so that `covey init` can look at it. */
  readonly allowsMixedColumns?: boolean;
};

/** Whether the label's own past is one of the model's inputs. */
export const isLabelAnInput = (options: ReadOptions) =>
  Boolean(options.window?.horizon) && !findObjective(options)?.labelSets;

/**
 * The declared features, as the job's other keys amend them: `types` changes or adds one, and a column that is ignored or
 * has another role is none. So `--set data.ignore=[age]` works on any job.
 */
function amendFeatures(features: readonly FeatureDeclaration[], options: ReadOptions): FeatureDeclaration[] {
  const { types, ignore, label, labelColumns = [], event, entity } = options;
  const byName = new Map(features.map((feature) => [normalizeColumnName(feature.name), feature]));
  for (const [name, type] of Object.entries(types))
    byName.set(normalizeColumnName(name), { name, ...byName.get(normalizeColumnName(name)), type });
  for (const name of [...ignore, !isLabelAnInput(options) && label, ...labelColumns, event, entity])
    if (name) byName.delete(normalizeColumnName(name));
  return [...byName.values()].map((feature) => ({ ...feature, name: normalizeText(feature.name) }));
}

/** Throws if a feature has a `range` or `values` that do not suit its type, or that the job would not use. */
function checkFeatureKeys(features: readonly FeatureDeclaration[], { scale }: ReadOptions): void {
  for (const { name, type, range, values } of features) {
    const refuse = (problem: string) => new SettingError(['data', 'features'], `"${name}" ${problem}`);
    if (values && type !== 'category') throw refuse(`has values, which are for a category, and its type is ${type}.`);
    if (!range) continue;
    const rangeType = typeof range[0] === 'string' ? 'date' : 'number';
    if (type !== rangeType) throw refuse(`has a range of ${rangeType}s, and its type is ${type}.`);
    if (scale === false) throw refuse('has a range to be scaled by, and data.scale is false. Remove one of the two.');
  }
}

/** The task that the options name or imply. Throws if they contradict each other. */
function decideTask(options: ReadOptions): ReadOptions['task'] {
  let { task } = options;
  for (const { name, dataKeys } of OBJECTIVES) {
    const key = dataKeys?.find((each) => options[each] !== undefined);
    if (!key) continue;
    if (task !== 'auto' && task !== name)
      throw new SettingError(['data', key], `it is for the task ${name}, and this job's is ${task}.`);
    task = name;
  }
  findObjective({ task })?.checkOptions?.(options);
  if (options.labelRange) {
    if (options.labels || (task !== 'auto' && task !== 'regression'))
      throw new SettingError(['data', 'labelRange'], "it is for regression, and this job's labels are classes.");
    return 'regression';
  }
  return options.labels && task === 'auto' ? 'classification' : task;
}

/** Fills in the defaults, and what follows from `labels` and `features`. */
export function createReadOptions(overrides: Partial<ReadOptions> = {}): ReadOptions {
  const options = { ...overrides, ...readOptionsSchema.parse(overrides) };
  options.task = decideTask(options);
  if (options.labelColumns) options.labels = options.labelColumns;
  if (options.time) options.label ??= options.time;
  if (!options.features) return options;
  const features = amendFeatures(options.features, options);
  checkFeatureKeys(features, options);
  return { ...options, features, types: Object.fromEntries(features.map(({ name, type }) => [name, type])) };
}

/** Returns a function that gives the type that the job declares for a column, if it declares one. */
export function createTypeLookup({ types = {}, features = [] }: Partial<Pick<ReadOptions, 'types' | 'features'>>) {
  const entries = [...features.map(({ name, type }) => [name, type] as const), ...Object.entries(types)];
  const byName = new Map(entries.map(([name, type]) => [normalizeColumnName(name), type]));
  return (name: string): ColumnType | undefined => byName.get(normalizeColumnName(name));
}
