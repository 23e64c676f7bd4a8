import type { DataLayout } from '../datasets/layouts.js';
import { findObjective } from '../datasets/objectives/index.js';
import type { RecordKind } from '../datasets/ranking/records.js';
import type { ReadOptions } from '../datasets/read-options.js';
import { type DataSchema, featuresInFileOrder } from '../datasets/schema.js';
import type { DataRequest, RequestedColumn } from '../federation/invitation-preview.js';
import { getReadOptions, type Job } from '../federation/job.js';
import type { ResolvedJob } from './adapter.js';
import { getJobKind } from './job-models.js';

const RANKING_SAMPLES: Readonly<Record<RecordKind, object>> = {
  impression: { user: 'user-1', history: ['item-1', 'item-2'], clicked: ['item-3'] },
  search: { question: 'What someone searched for', relevant: ['id-1'] },
  paper: { id: 'id-1', title: 'A title', text: 'The text of the document.' },
  fact: { subject: 'Peru', relation: 'visits', object: 'Chile', time: '2014-03-01' },
  listing: { item: 'item-1', views: { text: 'A description of the item' } },
  product: { product: 'id-1', title: 'The name of the product', price: 25 },
  post: { post: 'The text of a post.', author: 'user-1', intent: 'social' },
};

function getTextSample({ method, model }: Job): object {
  const needsPreferences = method.name === 'dpo' || ('reward' in model && model.reward);
  return needsPreferences
    ? { prompt: 'A question or an instruction', chosen: 'The better answer', rejected: 'The worse answer' }
    : { prompt: 'A question or an instruction', answer: 'A good answer to it' };
}

export const listSchemaColumns = (schema: DataSchema): RequestedColumn[] =>
  featuresInFileOrder(schema).map((feature) => ({
    name: feature.name,
    type: feature.type,
    optional: feature.optional,
    values: feature.type === 'category' ? feature.values : undefined,
  }));

function listFeatureColumns(options: ReadOptions, schema?: DataSchema, layout?: DataLayout) {
  const features: readonly RequestedColumn[] | undefined =
    options.features ??
    (schema?.columns && listSchemaColumns(schema)) ??
    layout?.columns?.map((name) => ({ name, type: options.types[name] }));
  if (!features) return undefined;
  const keyColumns = [options.entity, options.window?.time].filter((name) => name !== undefined);
  const unlisted = keyColumns.filter((name) => !features.some((feature) => feature.name === name));
  return [...unlisted.map((name) => ({ name })), ...features];
}

function listLabelColumns(options: ReadOptions, schema?: DataSchema, layout?: DataLayout): RequestedColumn[] {
  const { labelColumns, time, event, labelRange, task } = options;
  const flag = (name: string) => ({ name, type: 'category' as const, values: ['0', '1'] });
  if (labelColumns) return labelColumns.map(flag);
  if (time && event) return [{ name: time, type: 'number' }, flag(event)];
  const name = options.label ?? schema?.reading?.label ?? layout?.label;
  if (!name) return [];
  if (schema?.target || task === 'regression') return [{ name, type: 'number', range: labelRange }];
  const values = options.labels ?? schema?.classes;
  return [{ name, type: values && 'category', values }];
}

function describeLabelledData(job: Job, schema?: DataSchema, layout?: DataLayout): DataRequest | undefined {
  const options = getReadOptions(job);
  if (findObjective(options)?.folderFormat) return undefined;
  const classes = options.labels ?? (schema?.classes.length ? schema.classes : undefined);
  const known = schema ?? layout;
  if (known ? known.kind === 'image' : options.image) {
    const imageShape = options.image ?? known?.shape;
    return { form: 'images', labelColumns: [], classes, imageShape, resizesImages: options.image !== undefined };
  }
  const columns = listFeatureColumns(options, schema, layout);
  const labelColumns = listLabelColumns(options, schema, layout);
  return { form: columns || labelColumns.length > 0 ? 'table' : 'any', columns, labelColumns, classes };
}

/** What data a person should bring to a job. Returns nothing if it is data that a browser cannot read. */
export function describeDataRequest(
  { job, ranker }: ResolvedJob,
  schema?: DataSchema,
  layout?: DataLayout,
): DataRequest | undefined {
  if (ranker)
    return { form: 'jsonl', labelColumns: [], sampleRecords: ranker.reads.map((kind) => RANKING_SAMPLES[kind]) };
  if (getJobKind(job) === 'language') return { form: 'jsonl', labelColumns: [], sampleRecords: [getTextSample(job)] };
  return getJobKind(job) === 'classifier' ? describeLabelledData(job, schema, layout) : undefined;
}
