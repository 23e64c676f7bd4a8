import * as z from 'zod';
import { inputError } from '../shared/errors.js';
import { range, total } from '../shared/math.js';
import { compareNames, pickBy } from '../shared/objects.js';
import { compareClasses, normalizeTag, unknownLabelMessage } from './label-sets.js';
import { findAbsentNames, findLayoutMismatch, leftOutColumnSchema } from './layouts.js';
import { findObjective, getObjective, OBJECTIVE_NAMES } from './objectives/index.js';
import type { LabelSetReader } from './objectives/objective.js';
import {
  createReadOptions,
  createTypeLookup,
  type FeatureDeclaration,
  type ReadOptions,
  readOptionsSchema,
} from './read-options.js';
import { dataKinds } from './rows.js';
import {
  type ClientStatistics,
  type ColumnStatistics,
  type DataDescription,
  isCaseSensitive,
  MAX_CATEGORIES,
  MAX_CLASSES,
  mergeSpellings,
} from './statistics.js';
import { normalizeCategory, normalizeColumnName, normalizeLabel, normalizeText } from './tables/cells.js';
import { unnamedColumn } from './tables/column-roles.js';
import { quoteNames } from './tables/contract-check.js';
import { DATE_PERIODS } from './tables/dates.js';
import { FEW_CLASSES } from './tables/table-types.js';

const name = z.string();
const scalingFields = { mean: z.number(), deviation: z.number().positive() };
/** With `optional`, data may lack the column. */
const columnFields = { name, optional: z.boolean().optional() };
/** `(value - mean) / deviation`, kept within plus and minus `clip`, or 0 if it is missing. With `flagged`, a second input is then 1. */
const numberFields = { ...scalingFields, flagged: z.boolean(), clip: z.number().positive().optional() };

/** How a column of a table becomes inputs of the model. A stored model keeps the encoding that it was trained with. */
const featureSchema = z.discriminatedUnion('type', [
  z.object({ ...columnFields, type: z.literal('number'), ...numberFields }),
  /** Its days since 1970 as a number, and then a sine and a cosine for each of `DATE_PERIODS`. */
  z.object({ ...columnFields, type: z.literal('date'), ...numberFields }),
  /** One input for each value, and a last one for any other. All are 0 if it is missing. */
  z.object({
    ...columnFields,
    type: z.literal('category'),
    values: z.array(z.string()),
    ignoreCase: z.boolean().optional(),
  }),
  /** Its words, hashed. */
  z.object({ ...columnFields, type: z.literal('text'), buckets: z.int().positive() }),
]);

const readingSchema = readOptionsSchema.pick({
  label: true,
  columns: true,
  encoding: true,
  sheet: true,
  decimal: true,
  missing: true,
  missingValues: true,
  dayFirst: true,
  labelColumns: true,
  labelSeparator: true,
  masks: true,
  window: true,
  entity: true,
  time: true,
  event: true,
});

/** What all clients must agree on before a model can be built. */
export const dataSchema = z.object({
  kind: z.enum(dataKinds),
  /** The shape of one example as the model takes it. */
  shape: z.array(z.int().positive()).min(1).max(3),
  /** Classification and regression name none, and are told apart by `target`. */
  objective: z.enum(OBJECTIVE_NAMES).optional(),
  /** The label of each output. Regression has none. */
  classes: z.array(z.string()).max(MAX_CLASSES),
  /** In regression, the one output is `(label - mean) / deviation`. With `data.time`, these describe the times. */
  target: z.object(scalingFields).optional(),
  /** Only with `train.classWeights: balanced`. */
  classWeights: z.array(z.number().nonnegative()).optional(),
  /** The job's `data.imageBits`, by which new images are scaled too. */
  imageBits: readOptionsSchema.shape.imageBits,
  /** The job's `data.resize`, which new images get too. */
  resize: readOptionsSchema.shape.resize,
  /** With windows: the usual time between steps, which new data must have too. */
  interval: z.number().positive().optional(),
  /** A table's features, in the order of the model's inputs. */
  columns: z.array(featureSchema).optional(),
  /** The columns that are left out. */
  unused: z.array(name).optional(),
  /** Why some of those are. The others have no numbers, text or recurring values. */
  leftOut: z.array(leftOutColumnSchema).optional(),
  /** How to read new rows for prediction. Its `columns` are the first client's header. */
  reading: readingSchema.optional(),
});

export type FeatureSpec = z.output<typeof featureSchema>;
export type DataSchema = z.output<typeof dataSchema>;

/** The number of the model's inputs that a column fills. */
export function encodedFeatureWidth(feature: FeatureSpec): number {
  switch (feature.type) {
    case 'number':
      return feature.flagged ? 2 : 1;
    case 'date':
      return (feature.flagged ? 2 : 1) + 2 * DATE_PERIODS.length;
    case 'text':
      return feature.buckets;
    case 'category':
      return feature.values.length + 1;
  }
}

/** A table's features in the order of the first client's file. */
export function featuresInFileOrder({ columns = [], reading }: DataSchema): FeatureSpec[] {
  const positions = new Map(reading?.columns?.map((each, position) => [each, position]));
  return columns.toSorted((a, b) => (positions.get(a.name) ?? 0) - (positions.get(b.name) ?? 0));
}

/** How to read rows that a model is to predict. */
export function predictionReadOptions(schema: DataSchema): ReadOptions {
  const features = featuresInFileOrder(schema);
  return createReadOptions({
    ...schema.reading,
    // Every row gets its prediction.
    missing: schema.reading?.missing === 'refuse' ? 'refuse' : 'fill',
    unlabelled: true,
    task: schema.objective,
    labels: getObjective(schema).listLabelsToRead?.(schema),
    only: features.map((feature) => feature.name),
    features: schema.columns && features.map(({ name, type, optional }) => ({ name, type, optional })),
    image: schema.columns ? undefined : readOptionsSchema.shape.image.safeParse(schema.shape).data,
    imageBits: schema.imageBits,
    resize: schema.resize,
  });
}

/** The distinct labels that the schema's objective refuses, since they are none of its classes. */
export function findUnknownLabels(
  labels: readonly string[],
  schema: Pick<DataSchema, 'classes' | 'objective'>,
): string[] {
  if (schema.classes.length === 0) return [];
  const check = getObjective(schema).createLabelCheck(schema);
  return [...new Set(labels)].filter((label) => label !== '' && check(label));
}

/** Explains why a client's data description does not fit the agreed schema, or returns undefined. */
export function findSchemaMismatch(
  local: DataDescription,
  schema: DataSchema,
  { skipsUnknownLabels = false } = {},
): string | undefined {
  const { kind, shape, columns, unused, reading, interval } = schema;
  const agreed = {
    kind,
    shape,
    interval,
    columns: columns?.map((each) => each.name),
    label: reading?.label || undefined,
  };
  const labels = local.statistics?.labels.values.map(([label]) => label) ?? [];
  const [unknown] = skipsUnknownLabels ? [] : findUnknownLabels(labels, schema);
  return (
    findLayoutMismatch(local, agreed, unused) ??
    (unknown === undefined ? undefined : unknownLabelMessage(unknown, schema))
  );
}

/** A column's mean and deviation, rounded to float32 so that they do not depend on the order of summation. */
function computeScaling({ mean, deviation }: ColumnStatistics) {
  const constant = !(Math.fround(deviation) > 1e-9 * Math.abs(mean));
  return { mean: Math.fround(mean), deviation: constant ? 1 : Math.fround(deviation) };
}

/**
 * Free text has at least this many words in a cell. Shorter values that seldom recur are names or ids, which a model
 * should not see.
 */
const WORDS_IN_TEXT = 3;

/** Under robust scaling, no input is further than this many deviations from the mean. */
const ROBUST_CLIP = 10;

/** A declared range is mapped to plus and minus this, which is about where standardised values lie. */
const RANGE_CLIP = 2;
const MS_PER_DAY = 86_400_000;

function scaleByRange(bounds: NonNullable<FeatureDeclaration['range']>) {
  const [low, high] = bounds.map((bound) => (typeof bound === 'string' ? Date.parse(bound) / MS_PER_DAY : bound));
  return { mean: (low + high) / 2, deviation: (high - low) / (2 * RANGE_CLIP) };
}

/** The encoding of a column whose range or values the job declares. It does not depend on the data. */
function toDeclaredFeature(
  { name, type, optional, range: bounds, values }: Partial<FeatureDeclaration> & { name: string },
  options: ReadOptions,
): FeatureSpec | undefined {
  const column = { name, ...(optional && { optional }) };
  if (bounds) {
    const flagged = options.missing === 'fill' || optional === true;
    return { ...column, type: type === 'date' ? type : 'number', ...scaleByRange(bounds), flagged, clip: RANGE_CLIP };
  }
  if (!values) return undefined;
  const ignoreCase = !isCaseSensitive(name, options);
  const byKey = new Map(values.map(normalizeText).map((each) => [ignoreCase ? normalizeCategory(each) : each, each]));
  return { ...column, type: 'category', values: [...byKey.values()], ignoreCase };
}

function inferFeature(
  { name, type: declared, optional }: Partial<FeatureDeclaration> & { name: string },
  columnStatistics: ColumnStatistics,
  rows: number,
  options: ReadOptions,
): FeatureSpec | undefined {
  const { numbers, strings, words, values } = columnStatistics;
  const column = { name, ...(optional && { optional }) };
  if (numbers > 0 && strings > 0) {
    throw inputError(
      `The column "${name}" holds numbers at some sites and words at others. Correct it, or make it a category in data.types.`,
    );
  }
  if (numbers > 0 || declared === 'number' || declared === 'date') {
    const type = declared === 'date' ? 'date' : 'number';
    const unscaled = options.scale === false;
    const scaled = unscaled ? { mean: 0, deviation: 1 } : computeScaling(columnStatistics);
    const flagged = !unscaled && (numbers < rows || optional === true);
    return { ...column, type, ...scaled, flagged, ...(options.scale === 'robust' && { clip: ROBUST_CLIP }) };
  }
  const ignoreCase = !isCaseSensitive(name, options);
  const frequent = (ignoreCase ? mergeSpellings(values) : values).slice(0, MAX_CATEGORIES);
  const isFreeText =
    strings > 0 && words >= WORDS_IN_TEXT * strings && 2 * total(frequent.map(([, each]) => each)) < strings;
  if (declared ? declared === 'text' : isFreeText) return { ...column, type: 'text', buckets: options.textBuckets };
  if (frequent.length === 0) return undefined;
  return { ...column, type: 'category', values: frequent.map(([value]) => value).sort(compareNames), ignoreCase };
}

/**
 * Orders columns by their statistics, so that neither the order nor the spelling of a file's columns changes the model.
 */
function compareByContent(
  [a, first]: [FeatureSpec, ColumnStatistics],
  [b, second]: [FeatureSpec, ColumnStatistics],
): number {
  const sortKey = (columnStatistics: ColumnStatistics) => [
    ...Object.values(computeScaling(columnStatistics)),
    columnStatistics.numbers,
    columnStatistics.strings,
    columnStatistics.words,
  ];
  const firstKey = sortKey(first);
  const secondKey = sortKey(second);
  const difference = firstKey.map((value, i) => value - secondKey[i]).find(Boolean);
  return (
    difference ??
    (compareNames(String(first.values), String(second.values)) ||
      compareNames(normalizeColumnName(a.name), normalizeColumnName(b.name)))
  );
}

function inferFeatures({ columns = [], leftOut, array, statistics }: ClientStatistics, jobOptions: ReadOptions) {
  const options = { ...jobOptions, scale: jobOptions.scale ?? !(jobOptions.asGiven && array) };
  const typeOf = createTypeLookup(options);
  const declarations = new Map(options.features?.map((each) => [each.name, each]));
  const excluded = new Set(leftOut?.map((each) => normalizeColumnName(each.name)));
  const features = columns.map((name, i) => {
    if (excluded.has(normalizeColumnName(name))) return undefined;
    const column = { ...declarations.get(name), name, type: typeOf(name) };
    return toDeclaredFeature(column, options) ?? inferFeature(column, statistics.columns[i], statistics.rows, options);
  });
  const used = features.flatMap((feature, i): [FeatureSpec, ColumnStatistics][] =>
    feature ? [[feature, statistics.columns[i]]] : [],
  );
  if (used.length === 0) {
    const others = leftOut
      ? `, other than ${quoteNames(leftOut.map((each) => each.name))}, which look like identifiers or are not at every site`
      : '';
    throw inputError(
      `No column holds numbers, text or values that recur${others}. Lower data.minCount, or say what they hold in data.types.`,
    );
  }
  return {
    columns: (options.asGiven || !options.scale ? used : used.sort(compareByContent)).map(([feature]) => feature),
    unused: [
      ...columns.filter((_, i) => !features[i]),
      ...findAbsentNames(
        leftOut?.map((each) => each.name),
        columns,
      ),
    ],
    ...(leftOut && { leftOut }),
  };
}

function inferClasses({ kind, statistics }: ClientStatistics, task: ReadOptions['task']): string[] {
  const spellings = statistics.labels.values.map(([label]) => label).sort(compareNames);
  const labels = spellings.filter(
    (label, i) => spellings.findIndex((each) => normalizeLabel(each) === normalizeLabel(label)) === i,
  );
  const caseVariant = labels.find(
    (a) => a.length > 1 && labels.some((b) => a !== b && a.toLowerCase() === b.toLowerCase()),
  );
  if (caseVariant && task === 'auto') {
    throw inputError(
      `The label "${caseVariant}" is also written in other letter case. Correct that, or if those are different classes, set data.task to classification.`,
    );
  }
  if (labels.length > MAX_CLASSES)
    throw inputError(`The data has ${labels.length} labels, and the limit is ${MAX_CLASSES}.`);
  // An image's label is its output's index, even if no client has some of the labels below it.
  if (kind === 'image' && labels.every((label) => /^(0|[1-9]\d{0,2})$/.test(label)))
    return range(Math.max(...labels.map(Number)) + 1).map(String);
  return labels.every((label) => Number.isFinite(Number(label)))
    ? labels.sort((a, b) => Number(a) - Number(b))
    : labels;
}

/** A site with a few rows cannot tell class codes from measurements. Sites with this fraction of all rows overrule it. */
const DECIDING_FRACTION = 0.8;

function inferSetClasses({ values }: ColumnStatistics, labelSets: LabelSetReader): string[] {
  const classes = mergeSpellings(values, normalizeTag)
    .map(([name]) => name)
    .sort(compareClasses);
  const limit = labelSets.maxClasses ?? MAX_CLASSES;
  if (classes.length > limit) throw inputError(`The data has ${classes.length} labels, and the limit is ${limit}.`);
  if (classes.length < 2) throw inputError(labelSets.tooFewClassesMessage);
  return classes;
}

function inferLabels(
  merged: ClientStatistics,
  options: ReadOptions,
): Pick<DataSchema, 'objective' | 'classes' | 'target'> {
  const { task } = options;
  const { labels } = merged.statistics;
  const { numbers, strings, values } = labels;
  if (numbers + strings === 0) return { classes: [] };
  const objective = findObjective(options);
  if (objective?.labelSets)
    return { objective: objective.name, classes: options.labels ?? inferSetClasses(labels, objective.labelSets) };
  if (objective?.censoredLabels) return { objective: objective.name, classes: [], target: computeScaling(labels) };
  if (options.labels) return { classes: options.labels };
  if (options.labelRange) return { classes: [], target: scaleByRange(options.labelRange) };
  const listedRows = total(values.map(([, rows]) => rows));
  const hasUnlistedLabels = listedRows < numbers + strings;
  const areMostlyClasses =
    values.length > 1 && values.length <= FEW_CLASSES && listedRows >= DECIDING_FRACTION * numbers;
  // Many distinct integers are classes if they start at 0 or 1. Otherwise they are taken for ages, scores and the like.
  const looksContinuous =
    merged.kind === 'table' && values.length > FEW_CLASSES && values.every(([label]) => Number(label) > 1);
  if (hasUnlistedLabels && strings > 0)
    throw inputError('The labels are measurements at some sites and words at others.');
  if ((hasUnlistedLabels && !areMostlyClasses) || (task === 'auto' && looksContinuous))
    return { classes: [], target: computeScaling(labels) };
  const classes = inferClasses(merged, task);
  if (classes.length < 2)
    throw inputError(`Every row has the label "${classes[0]}", so there is nothing to learn. Check data.label.`);
  return { classes };
}

/** Builds the schema from the clients' pooled statistics. */
export function buildSchema(merged: ClientStatistics, options: ReadOptions): DataSchema {
  const { kind, shape = [], label, header, interval } = merged;
  const labels = inferLabels(merged, options);
  const { labelColumns, labelSeparator, masks, window, entity, time, event } = options;
  const labelReading = pickBy({ labelColumns, labelSeparator, masks, time, event }, (value) => value !== undefined);
  if (kind !== 'table')
    return {
      kind,
      shape,
      ...labels,
      ...(options.imageBits && { imageBits: options.imageBits }),
      ...(options.resize && { resize: options.resize }),
      ...(labels.objective && { reading: { ...readingSchema.parse({ label: options.label }), ...labelReading } }),
    };
  const features = inferFeatures(merged, options);
  const { decimal, missing, missingValues, dayFirst } = options;
  const columns = header?.map((each, position) => each || unnamedColumn(position)) ?? merged.columns;
  return {
    kind,
    shape: [...(window ? [window.length] : []), total(features.columns.map(encodedFeatureWidth))],
    ...labels,
    ...features,
    ...(interval && { interval }),
    reading: {
      label,
      columns,
      decimal,
      missing,
      missingValues,
      dayFirst,
      encoding: options.encoding,
      sheet: options.sheet,
      ...labelReading,
      ...(window && { window, entity }),
    },
  };
}
