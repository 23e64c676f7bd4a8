import { Document, isScalar, type Pair, visit } from 'yaml';
import type { NamedBytes } from '../datasets/data-file.js';
import { LEAF_USER } from '../datasets/formats/json.js';
import { MixedImageSizesError } from '../datasets/node/images.js';
import { loadPathOrRecords } from '../datasets/node/load.js';
import type { ReadOptions } from '../datasets/read-options.js';
import type { Dataset, Rows } from '../datasets/rows.js';
import { buildSchema, type DataSchema } from '../datasets/schema.js';
import { computeStatistics } from '../datasets/statistics.js';
import { getReadOptions, type Job } from '../federation/job.js';
import { isRecord } from '../shared/objects.js';
import type { YamlMapping } from '../shared/yaml.js';

const FALLBACK_IMAGE_SHAPE: ReadOptions['image'] = [3, 64, 64];

async function loadSampleData(
  job: Job,
  source: string | NamedBytes,
): Promise<{ data: Dataset; image?: ReadOptions['image'] }> {
  const read = (image = job.data.image) => loadPathOrRecords(source, { ...getReadOptions(job), image });
  try {
    return { data: await read() };
  } catch (error) {
    if (!(error instanceof MixedImageSizesError)) throw error;
    return { data: await read(FALLBACK_IMAGE_SHAPE), image: FALLBACK_IMAGE_SHAPE };
  }
}

/** In a smaller table, distinct values may be chance. */
const MIN_ROWS_TO_FIND_IDS = 20;

/** Matches `id`, `user_id`, `user ID` and `userId`, but not `grid`. */
const isNamedLikeId = (name: string) => /(^|[\W_])id$|[a-z]Id$/.test(name.replace(/ID$/, 'id'));

/** Finds columns that identify rows: a running number, or a name like `user_id` with mostly distinct values. */
function findIdColumns(rows: Rows): string[] {
  if (rows.kind !== 'table' || rows.origins.length < MIN_ROWS_TO_FIND_IDS) return [];
  const ids = rows.columns.filter(({ name, numberAt }) => {
    const values = rows.origins.map(numberAt);
    const isRunningNumber = values.every((value, row) => value === values[0] + row);
    const isMostlyDistinct = new Set(values).size > values.length / 2;
    return isRunningNumber || (isNamedLikeId(name) && isMostlyDistinct);
  });
  // A model needs at least one input.
  return ids.length < rows.columns.length ? ids.map(({ name }) => name) : [];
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
  return {
    // A model soon overfits a small table.
    rounds: rows < 1000 ? 30 : 100,
    method: { name: 'fedadam', lr: hasTextColumn ? 0.02 : 0.01 },
    model: hasTextColumn ? 'linear' : { name: 'mlp', hidden: [128] },
    train: { steps: 1, batchSize: hasTextColumn ? 128 : 1024, optimizer: { name: 'sgd', lr: 1, momentum: 0 } },
  };
}

/** Reads a path or a data source's records as `job` says, and suggests the keys of a job that suits it. */
export async function suggestJob(
  job: Job,
  source: string | NamedBytes,
): Promise<{ keys: YamlMapping; schema: DataSchema; rows: number }> {
  const { data, image } = await loadSampleData(job, source);
  const { train } = data;
  const schema = buildSchema(computeStatistics(data, job.data), getReadOptions(job));
  const ignore = [...new Set([...job.data.ignore, ...(schema.unused ?? []), ...findIdColumns(train)])];
  const textColumns = schema.columns?.filter(({ type }) => type === 'text').map(({ name }) => [name, 'text']) ?? [];
  const byUser = train.kind === 'table' && train.array && train.header.includes(LEAF_USER);
  const rows = train.labels.length;
  const keys = {
    data: {
      path: job.data.path,
      label: schema.reading?.label,
      task: schema.target ? 'regression' : 'classification',
      ignore: ignore.length ? ignore : undefined,
      types: textColumns.length ? Object.fromEntries(textColumns) : undefined,
      missing: train.kind === 'table' ? job.data.missing : undefined,
      image,
      partition: byUser ? { name: 'column', column: LEAF_USER } : { name: 'dirichlet', alpha: 0.5 },
    },
    clients: byUser ? undefined : { count: Math.min(10, Math.ceil(rows / 50)) },
    ...suggestTrainingSettings(schema, rows),
  };
  return { keys, schema, rows };
}

const COMMENTS: Readonly<Record<string, string>> = {
  'data.path': 'For a simulation. A real site gives its own with: covey client --data',
  'data.label': 'The column to predict.',
  'data.task': 'Classification, or regression.',
  'data.ignore': 'Ids, and columns in which no value recurs.',
  'data.types': 'Any column can be declared a number, a category or text.',
  'data.missing': 'A gap is filled with the mean and flagged. To leave its row out, say drop; for an error, refuse.',
  'data.image': 'Channels, height and width that every image is brought to.',
  'data.partition': 'How a simulation deals the rows to its clients. Also: iid, shards.',
  'clients.count': 'A server waits for this many sites.',
  method: 'See the others with: covey methods',
  model: 'Or your own: the path of an ONNX file, or the name of a --plugin model.',
  train: 'What each client does in a round.',
};

/** Formats a job as YAML, with the `COMMENTS` above their keys. */
export function formatCommentedJob(keys: YamlMapping, heading: string): string {
  const document = new Document(JSON.parse(JSON.stringify(keys)));
  const dottedPath = (pairs: readonly unknown[]) =>
    pairs.flatMap((each) => (isRecord(each) && isScalar(each.key) ? [each.key.value] : [])).join('.');
  visit(document, {
    Pair(_, pair: Pair, ancestors) {
      const path = dottedPath([...ancestors, pair]);
      if (isScalar(pair.key)) Object.assign(pair.key, { commentBefore: COMMENTS[path]?.replace(/^/, ' ') });
      if (isRecord(pair.value) && !['data', 'clients', 'train'].includes(path))
        Object.assign(pair.value, { flow: true });
    },
  });
  document.commentBefore = heading.replace(/^/gm, ' ');
  document.comment =
    ' For the server to see only sums over three or more sites:\n privacy: { secureAggregation: true }';
  return document.toString({ lineWidth: 120, flowCollectionPadding: false });
}
