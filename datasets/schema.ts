import * as z from 'zod';
import { inputError } from '../shared/errors.js';
import { byName, range, total } from '../shared/records.js';
import { type Reading, reading, readingSchema } from './options.js';
import { dataKinds, FEW_CLASSES } from './rows.js';
import {
  type Described,
  type Description,
  type Layout,
  MAX_CATEGORIES,
  MAX_CLASSES,
  type Tally,
} from './statistics.js';
import { labelKey, nameKey } from './tables/cells.js';

const name = z.string();
const scaling = { mean: z.number(), deviation: z.number().positive() };

/** How a column of a table becomes inputs of the model. */
const featureSchema = z.discriminatedUnion('type', [
  /** `(value - mean) / deviation`, or 0 if it is missing. With `flagged`, a second input is then 1. */
  z.object({ name, type: z.literal('number'), ...scaling, flagged: z.boolean() }),
  /** One input for each value, and a last one for any other. All are 0 if it is missing. */
  z.object({ name, type: z.literal('category'), values: z.array(z.string()) }),
  /** Its words, hashed. */
  z.object({ name, type: z.literal('text'), buckets: z.int().positive() }),
]);

/** What every site must agree on before a model can be built. */
export const dataSchema = z.object({
  kind: z.enum(dataKinds),
  /** Of one example as the model takes it. */
  shape: z.array(z.int().positive()).min(1).max(3),
  /** The label of each output. Regression has none. */
  classes: z.array(z.string()).max(MAX_CLASSES),
  /** In regression, the one output is `(label - mean) / deviation`. */
  target: z.object(scaling).optional(),
  /** A table's features, in the order of the model's inputs. */
  columns: z.array(featureSchema).optional(),
  /** Those that had nothing for a model to use. */
  unused: z.array(name).optional(),
  /** How to read more rows. Its `columns` are the first site's header. */
  reading: readingSchema
    .pick({ label: true, columns: true, decimal: true, missing: true, missingValues: true })
    .optional(),
});

export type Feature = z.output<typeof featureSchema>;
export type DataSchema = z.output<typeof dataSchema>;

export const widthOf = (feature: Feature): number =>
  feature.type === 'number'
    ? 1 + Number(feature.flagged)
    : feature.type === 'text'
      ? feature.buckets
      : feature.values.length + 1;

/** A table's features in the order of the first site's file. */
export function inFileOrder({ columns = [], reading }: DataSchema): Feature[] {
  const positions = new Map(reading?.columns?.map((each, position) => [each, position]));
  return columns.toSorted((a, b) => (positions.get(a.name) ?? 0) - (positions.get(b.name) ?? 0));
}

/** How to read rows that a model is to predict. */
export function readingFor(schema: DataSchema): Reading {
  const features = inFileOrder(schema);
  return reading({
    ...schema.reading,
    // Every row gets its prediction.
    missing: schema.reading?.missing === 'refuse' ? 'refuse' : 'fill',
    unlabelled: true,
    only: features.map((feature) => feature.name),
    types: Object.fromEntries(features.map((feature) => [feature.name, feature.type])),
    image: readingSchema.shape.image.safeParse(schema.shape).data,
  });
}

/** Why one site's data is not of the form of another's, if it is not. Columns may come in any order. */
export function layoutMismatch(own: Layout, common: Layout, optional: readonly string[] = []): string | undefined {
  if (own.kind !== common.kind) return `it holds ${own.kind} data, and the federation trains on ${common.kind} data`;
  if (own.kind !== 'table') {
    if (String(own.shape) === String(common.shape)) return undefined;
    return `its examples have the shape [${own.shape}], and the federation's have [${common.shape}]`;
  }
  const lacking = (names: readonly string[] = [], among: readonly string[] = []) => {
    const keys = new Set(among.map(nameKey));
    return names.find((each) => !keys.has(nameKey(each)));
  };
  const missing = lacking(common.columns, own.columns);
  const extra = lacking(own.columns, [...(common.columns ?? []), ...optional]);
  if (missing && missing === own.label)
    return `it takes "${missing}" for its label, and the federation for a feature; name the label in data.label`;
  if (missing) {
    const unnamed = [missing, extra].some((each) => /^column\d+$/.test(each ?? ''));
    return `it has no column "${missing}", which the federation trains on${unnamed ? '; for a file with no header, name the columns in data.columns' : ''}`;
  }
  return (
    extra && `its column "${extra}" is not one that the federation trains on; remove it, or list it in data.ignore`
  );
}

export const unknownLabel = (label: string, { classes }: DataSchema) =>
  `it has the label "${label}", and the federation's labels are ${classes.slice(0, 20).join(', ')}`;

/** Why a site does not fit the agreed schema, as far as its description shows. */
export function mismatch(own: Description, schema: DataSchema): string | undefined {
  const { kind, shape, columns, unused, classes } = schema;
  const known = new Set(classes.map(labelKey));
  const [unknown] = own.statistics?.labels.values.find(([label]) => !known.has(labelKey(label))) ?? [];
  return (
    layoutMismatch(own, { kind, shape, columns: columns?.map((each) => each.name) }, unused) ??
    (classes.length > 0 && unknown !== undefined ? unknownLabel(unknown, schema) : undefined)
  );
}

/** As float32, so that the last digits of a sum, which depend on how it was taken, do not matter. */
function scalingOf({ mean, deviation }: Tally) {
  const constant = !(Math.fround(deviation) > 1e-9 * Math.abs(mean));
  return { mean: Math.fround(mean), deviation: constant ? 1 : Math.fround(deviation) };
}

/** With fewer words in a cell, values that seldom recur are names or ids, which a model should not see. */
const WORDS_IN_TEXT = 3;

function featureOf(name: string, tally: Tally, rows: number, options: Reading): Feature | undefined {
  const { numbers, strings, words, values } = tally;
  const [, declared] = Object.entries(options.types).find(([each]) => nameKey(each) === nameKey(name)) ?? [];
  if (numbers > 0 && strings > 0) {
    throw inputError(
      `The column "${name}" holds numbers at some sites and words at others. Correct it, or make it a category in data.types.`,
    );
  }
  if (numbers > 0 || declared === 'number') {
    const plain = options.scale === false;
    const scaled = plain ? { mean: 0, deviation: 1 } : scalingOf(tally);
    return { name, type: 'number', ...scaled, flagged: !plain && numbers < rows };
  }
  const common = values.slice(0, MAX_CATEGORIES);
  const prose = strings > 0 && words >= WORDS_IN_TEXT * strings && 2 * total(common.map(([, each]) => each)) < strings;
  if (declared ? declared === 'text' : prose) return { name, type: 'text', buckets: options.textBuckets };
  return common.length > 0
    ? { name, type: 'category', values: common.map(([value]) => value).sort(byName) }
    : undefined;
}

/** By content, so that neither the order nor the spelling of a file's columns changes the model. */
function byContent([a, first]: [Feature, Tally], [b, second]: [Feature, Tally]): number {
  const figures = (tally: Tally) => [...Object.values(scalingOf(tally)), tally.numbers, tally.strings, tally.words];
  const ours = figures(first);
  const theirs = figures(second);
  const difference = ours.map((figure, i) => figure - theirs[i]).find(Boolean);
  return (
    difference ?? (byName(String(first.values), String(second.values)) || byName(nameKey(a.name), nameKey(b.name)))
  );
}

function featuresOf({ columns = [], array, statistics }: Described, given: Reading) {
  const options = { ...given, scale: given.scale ?? !(given.asGiven && array) };
  const features = columns.map((each, i) => featureOf(each, statistics.columns[i], statistics.rows, options));
  const used = features.flatMap((feature, i): [Feature, Tally][] =>
    feature ? [[feature, statistics.columns[i]]] : [],
  );
  if (used.length === 0) {
    throw inputError(
      'No column holds numbers, text or values that recur. Lower data.minCount, or say what they hold in data.types.',
    );
  }
  return {
    columns: (options.asGiven || !options.scale ? used : used.sort(byContent)).map(([feature]) => feature),
    unused: columns.filter((_, i) => !features[i]),
  };
}

function classesOf({ kind, statistics }: Described, task: Reading['task']): string[] {
  const spellings = statistics.labels.values.map(([label]) => label).sort(byName);
  const labels = spellings.filter(
    (label, i) => spellings.findIndex((each) => labelKey(each) === labelKey(label)) === i,
  );
  const twin = labels.find((a) => a.length > 1 && labels.some((b) => a !== b && a.toLowerCase() === b.toLowerCase()));
  if (twin && task === 'auto') {
    throw inputError(
      `The label "${twin}" is also written in other letter case. Correct that, or if those are different classes, set data.task to classification.`,
    );
  }
  if (labels.length > MAX_CLASSES)
    throw inputError(`The data has ${labels.length} labels, and the limit is ${MAX_CLASSES}.`);
  // An image's label is its output's index, even if no site has some of the labels below it.
  if (kind === 'image' && labels.every((label) => /^(0|[1-9]\d{0,2})$/.test(label)))
    return range(Math.max(...labels.map(Number)) + 1).map(String);
  return labels.every((label) => Number.isFinite(Number(label)))
    ? labels.sort((a, b) => Number(a) - Number(b))
    : labels;
}

function labelsOf(pooled: Described, task: Reading['task']): Pick<DataSchema, 'classes' | 'target'> {
  const { labels } = pooled.statistics;
  const { numbers, strings, values } = labels;
  if (numbers + strings === 0) return { classes: [] };
  const unlisted = total(values.map(([, rows]) => rows)) < numbers + strings;
  // Many whole numbers are classes if they are counted from the start, and otherwise ages, scores and the like.
  const spread = pooled.kind === 'table' && values.length > FEW_CLASSES && values.every(([label]) => Number(label) > 1);
  if (unlisted && strings > 0) throw inputError('The labels are measurements at some sites and words at others.');
  if (unlisted || (task === 'auto' && spread)) return { classes: [], target: scalingOf(labels) };
  const classes = classesOf(pooled, task);
  if (classes.length < 2)
    throw inputError(`Every row has the label "${classes[0]}", so there is nothing to learn. Check data.label.`);
  return { classes };
}

/** The schema for the sites' pooled statistics. */
export function agree(pooled: Described, options: Reading): DataSchema {
  const { kind, shape = [], label, header } = pooled;
  const labels = labelsOf(pooled, options.task);
  if (kind !== 'table') return { kind, shape, ...labels };
  const features = featuresOf(pooled, options);
  const { decimal, missing, missingValues } = options;
  return {
    kind,
    shape: [total(features.columns.map(widthOf))],
    ...labels,
    ...features,
    reading: { label, columns: header ?? pooled.columns, decimal, missing, missingValues },
  };
}
