import { getObjective } from '../../datasets/objectives/index.js';
import type { Dataset } from '../../datasets/rows.js';
import { buildSchema, type DataSchema } from '../../datasets/schema.js';
import {
  areContinuousLabels,
  type ClientStatistics,
  computeStatistics,
  keepOnlyClasses,
  mergeStatistics,
} from '../../datasets/statistics.js';
import { getReadOptions, type Job } from '../../federation/job.js';

/** The schema of one client's data alone. A client with a single label is assumed to have met only one of two. */
export function estimateSchema(job: Job, dataset: Dataset): DataSchema {
  const localStatistics = computeStatistics(dataset, { ...getReadOptions(job), minCount: 1 });
  const { values } = localStatistics.statistics.labels;
  if (values.length === 1) values.push([values[0][0] === '0' ? '1' : '0', 0]);
  const schema = buildSchema(localStatistics, getReadOptions(job));
  const network = 'network' in job.model && job.model.network;
  return network ? { ...schema, shape: network.input } : schema;
}

export function poolStatistics(job: Job, clients: readonly Dataset[], whole: Dataset): ClientStatistics {
  const data = getReadOptions(job);
  // The whole data set decides whether labels are classes, which a small client might get wrong.
  const task = areContinuousLabels(whole.train.labels, data.task) ? 'regression' : data.task;
  const classStatistics = keepOnlyClasses(computeStatistics(whole, { ...data, task }));
  const clientTask = task === 'auto' ? 'classification' : task;
  return mergeStatistics([
    ...clients.map(({ train }) => computeStatistics({ train }, { ...data, task: clientTask })),
    classStatistics,
  ]);
}

/** Such as "3 classes of quality". */
export const describeTask = (schema: DataSchema) =>
  getObjective(schema).describe(schema) + (schema.reading?.label ? ` of ${schema.reading.label}` : '');
