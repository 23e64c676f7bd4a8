import { Document, isMap, isScalar, isSeq, type Pair, visit } from 'yaml';
import type { NamedBytes } from '../datasets/data-file.js';
import { LEAF_USER } from '../datasets/formats/json.js';
import { MixedImageSizesError } from '../datasets/node/images.js';
import { loadPathOrRecords } from '../datasets/node/load.js';
import { getObjective, OBJECTIVE_NAMES } from '../datasets/objectives/index.js';
import { createReadOptions, type ReadOptions } from '../datasets/read-options.js';
import type { Dataset, Rows } from '../datasets/rows.js';
import { buildSchema, type DataSchema } from '../datasets/schema.js';
import { computeStatistics, looksLikeCounts } from '../datasets/statistics.js';
import { normalizeColumnName } from '../datasets/tables/cells.js';
import { getReadOptions, type Job } from '../federation/job.js';
import { CoveyError, inputError } from '../shared/errors.js';
import { isRecord } from '../shared/objects.js';
import { toPrintableLine } from '../shared/printable.js';
import type { YamlMapping } from '../shared/yaml.js';
import { declareFeatures, suggestReadingKeys } from './column-suggestion.js';
import { suggestImageKeys } from './image-job-suggestion.js';

const FALLBACK_IMAGE_SHAPE: ReadOptions['image'] = [3, 64, 64];

type Source = string | NamedBytes;

async function loadSampleData(source: Source, options: ReadOptions): Promise<{ data: Dataset; options: ReadOptions }> {
  try {
    return {
      data: await loadPathOrRecords(source, { ...options, allowsMixedColumns: true, prefersImages: true }),
      options,
    };
  } catch (error) {
    if (!(error instanceof MixedImageSizesError)) throw error;
    return loadSampleData(source, { ...options, image: FALLBACK_IMAGE_SHAPE });
  }
}

/** Reads the data, and a table once more if what it holds calls for other settings. */
async function readWithSuggestedKeys(source: Source, given: ReadOptions) {
  const { data, options } = await loadSampleData(source, given);
  if (data.train.kind !== 'table') return { data, options, notes: [] };
  const { notes, ...keys } = suggestReadingKeys(data.train, options);
  // An array may go to the user's own model, which by default takes it unscaled.
  const scale = options.scale ?? (data.train.array ? undefined : 'robust');
  const suggested = createReadOptions({ ...options, ...keys, scale });
  return { data: notes.length > 0 ? await loadPathOrRecords(source, suggested) : data, options: suggested, notes };
}

function inferSchema(data: Dataset, options: ReadOptions): { schema: DataSchema; notes: string[] } {
  const statistics = computeStatistics(data, options);
  const schema = buildSchema(statistics, options);
  const mayBeCounts = options.task === 'auto' && data.train.kind === 'table' && !schema.target;
  if (!mayBeCounts || !looksLikeCounts(statistics.statistics.labels)) return { schema, notes: [] };
  const note = `The labels are ${schema.classes.length} different whole numbers, and look like counts. If they are classes, run this again with --set data.task=classification.`;
  return { ...inferSchema(data, { ...options, task: 'regression' }), notes: [note] };
}

/** If the user named no label, an error says which column was taken for it, since that is often the cause. */
async function explainDefaultLabel(error: unknown, source: Source, options: ReadOptions): Promise<unknown> {
  if (!(error instanceof CoveyError) || options.label !== undefined) return error;
  const unlabelled = await loadSampleData(source, { ...options, label: false }).catch(() => undefined);
  const rows = unlabelled?.data.train;
  if (rows?.kind !== 'table') return error;
  const names = rows.columns.map(({ name }) => name);
  const label = names.find((name) => normalizeColumnName(name) === 'label') ?? names.at(-1);
  return inputError(`${error.message} The column "${label}" was taken for the label. Name another with --label.`);
}

/** YAML would quote a number that is given as text. */
const toYamlLabel = (label: string) => (String(Number(label)) === label ? Number(label) : label);

/** A client needs a few entities, so that some can be held out. */
const MIN_ENTITIES_PER_CLIENT = 5;

function suggestClientCount({ labels, entities }: Rows): number {
  const byEntities = entities ? Math.ceil(new Set(entities).size / MIN_ENTITIES_PER_CLIENT) : Infinity;
  return Math.min(10, Math.ceil(labels.length / 50), byEntities);
}

function suggestImageModel([channels, height, width]: readonly number[]): string {
  const side = Math.min(height, width);
  if (channels === 1 && side >= 16) return 'lenet';
  return side > 8 ? 'cnn' : 'mlp';
}

/**
 * When sites hold different labels, many local steps make their models drift apart. So on a table each client takes one
 * large step a round, and the server's optimizer does the rest. Image models need more steps than that.
 */
function suggestTrainingSettings({ kind, shape, columns }: DataSchema, rows: number): YamlMapping {
  if (kind === 'image') {
    return {
      rounds: 20,
      method: 'fedavg',
      model: suggestImageModel(shape),
      train: { epochs: 2, batchSize: 32, optimizer: { name: 'sgd', lr: 0.01, momentum: 0.9 } },
    };
  }
  const hasTextColumn = columns?.some(({ type }) => type === 'text');
  // A model soon overfits a small table, and a network does so sooner than a linear model.
  const isSmall = rows < 1000;
  const optimizer = { name: 'sgd', lr: 1, momentum: 0 };
  if (hasTextColumn) {
    return {
      rounds: isSmall ? 30 : 100,
      method: { name: 'fedadam', lr: 0.02 },
      model: 'linear',
      train: { steps: 1, batchSize: 128, optimizer },
    };
  }
  return {
    rounds: isSmall ? 60 : 100,
    method: { name: 'fedadam', lr: isSmall ? 0.003 : 0.01 },
    model: { name: 'mlp', hidden: [128] },
    train: { steps: 1, batchSize: 1024, optimizer },
  };
}

export interface JobSuggestion {
  readonly keys: YamlMapping;
  readonly schema: DataSchema;
  readonly train: Rows;
  /** What was decided about the data, for a person to review. */
  readonly notes: readonly string[];
}

/** The user's own `clients.count`, or else the suggested one. A partition by column has neither. */
export function getClientCount({ keys }: JobSuggestion, written: YamlMapping): number | undefined {
  const counts = [written.clients, keys.clients].map((clients) => isRecord(clients) && clients.count);
  return counts.find((count) => typeof count === 'number');
}

async function buildSuggestion(job: Job, source: Source): Promise<JobSuggestion> {
  const { data, options, notes: readingNotes } = await readWithSuggestedKeys(source, getReadOptions(job));
  const { train } = data;
  const { schema, notes: labelNotes } = inferSchema(data, options);
  const table = train.kind === 'table' ? train : undefined;
  const columns = table && declareFeatures(table, schema, options);
  const ignore = [...new Set([...options.ignore, ...(schema.unused ?? [])])];
  // An array's columns have no names to check, so only those whose type cannot be told again are declared.
  const textColumns = columns?.features.filter(({ type }) => type === 'text').map(({ name }) => [name, 'text']) ?? [];
  const arrayTypes = { ...options.types, ...Object.fromEntries(textColumns) };
  const hasNewMarkers = options.missingValues.length > job.data.missingValues.length;
  const byUser = table?.array && table.header.includes(LEAF_USER);
  const images = suggestImageKeys(data, options);
  const objective = getObjective(schema);
  const labels = objective.suggestLabels?.(schema, job.data.labels) ?? schema.classes;
  const rows = train.labels.length;
  const keys = {
    data: {
      path: job.data.path,
      label: options.time ? undefined : schema.reading?.label,
      time: options.time,
      event: options.event,
      task: objective.name,
      labels: labels.length > 0 ? labels.map(toYamlLabel) : undefined,
      labelColumns: options.labelColumns,
      labelSeparator: options.labelSeparator,
      masks: options.masks,
      window: options.window,
      entity: options.entity,
      features: table?.array ? undefined : columns?.features,
      ignore: ignore.length ? ignore : undefined,
      types: table?.array && Object.keys(arrayTypes).length > 0 ? arrayTypes : undefined,
      scale: options.scale,
      missing: table && options.missing,
      missingValues: hasNewMarkers ? options.missingValues : undefined,
      image: options.image,
      ...images.keys,
      partition: byUser ? { name: 'column', column: LEAF_USER } : { name: 'dirichlet', alpha: 0.5 },
    },
    clients: byUser ? undefined : { count: suggestClientCount(train) },
    ...(objective.suggestedSettings ?? suggestTrainingSettings(schema, rows)),
  };
  return {
    keys,
    schema,
    train,
    notes: [...labelNotes, ...readingNotes, ...(columns?.notes ?? []), ...images.notes, ...(train.warnings ?? [])],
  };
}

/** Reads a path or a data source's records as `job` says, and suggests the keys of a job that suits it. */
export async function suggestJob(job: Job, source: Source): Promise<JobSuggestion> {
  try {
    return await buildSuggestion(job, source);
  } catch (error) {
    throw await explainDefaultLabel(error, source, getReadOptions(job));
  }
}

const COMMENTS: Readonly<Record<string, string>> = {
  'data.path': 'For a simulation. A real site gives its own with: covey client --data',
  'data.label': 'The column to predict.',
  'data.time': 'The time to the event, or to censoring.',
  'data.event': '1 if the event happened then, and 0 if the row was censored.',
  'data.task': `One of ${OBJECTIVE_NAMES.slice(0, -1).join(', ')} and ${OBJECTIVE_NAMES.at(-1)}.`,
  'data.labels': 'The classes. A site that has another is refused, so add any that this data lacks.',
  'data.entity': 'Whose each row is. It never leaves a site. Rows are held out by it, unless they are a time series.',
  'data.features': 'Every site must have these, unless one has "optional: true". Types: number, category, text, date.',
  'data.ignore': 'Columns that are known and not used.',
  'data.scale': 'With robust, outliers do not set the scale of a column, and are clipped.',
  'data.missingValues': 'Cells that stand for a gap.',
  'data.types': 'Any column can be declared a number, a category or text.',
  'data.missing': 'A gap is filled with the mean and flagged. To leave its row out, say drop; for an error, refuse.',
  'data.image': 'Channels, height and width that every image is brought to.',
  'data.imageBits': 'The bits in use in a pixel, by which every site scales its images.',
  public: 'The catalogue: all the items that can be recommended.',
  'data.testFraction': 'These rows are held out for scores. With 0, the estimates are those of every row.',
  'data.partition': 'How a simulation deals the rows to its clients: iid, dirichlet, shards or column.',
  'clients.count': 'A server waits for this many sites.',
  method: 'See the others with: covey methods',
  model: 'Or your own: the path of an ONNX file, or the name of a --plugin model.',
  train: 'What each client does in a round.',
  privacy: 'See what leaves a site with: covey explain',
};

interface JobAnnotations {
  /** By a feature's name: some of its values. */
  readonly samples?: ReadonlyMap<string, string>;
  /** By a key's path. They add to the `COMMENTS`, or replace them. */
  readonly comments?: typeof COMMENTS;
}

/** Formats a job as YAML, with comments above their keys, and samples beside the features that they name. */
export function formatCommentedJob(keys: YamlMapping, heading: string, { samples, comments }: JobAnnotations): string {
  const document = new Document(JSON.parse(JSON.stringify(keys)));
  const dottedPath = (pairs: readonly unknown[]) =>
    pairs.flatMap((each) => (isRecord(each) && isScalar(each.key) ? [each.key.value] : [])).join('.');
  visit(document, {
    Pair(_, pair: Pair, ancestors) {
      const path = dottedPath([...ancestors, pair]);
      if (isScalar(pair.key))
        Object.assign(pair.key, { commentBefore: (comments?.[path] ?? COMMENTS[path])?.replace(/^/gm, ' ') });
      if (isSeq(pair.value) && path === 'data.features') {
        for (const feature of pair.value.items.filter(isMap)) {
          const values = samples?.get(String(feature.get('name')));
          Object.assign(feature, { flow: true, comment: values && ` such as ${toPrintableLine(values)}` });
        }
      } else if (isRecord(pair.value) && !['data', 'clients', 'train'].includes(path))
        Object.assign(pair.value, { flow: true });
    },
  });
  document.commentBefore = heading.replace(/^/gm, ' ');
  if (!keys.privacy)
    document.comment =
      ' For the server to see only sums over three or more sites:\n privacy: { secureAggregation: true }';
  return document.toString({ lineWidth: 120, flowCollectionPadding: false });
}
