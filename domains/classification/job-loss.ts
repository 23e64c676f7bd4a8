import { getObjective } from '../../datasets/objectives/index.js';
import type { Loss } from '../../datasets/objectives/loss.js';
import type { DataSchema } from '../../datasets/schema.js';
import type { ClientStatistics } from '../../datasets/statistics.js';
import { normalizeLabel } from '../../datasets/tables/cells.js';
import type { Job } from '../../federation/job.js';
import { findLossControlKey } from '../../models/training/settings.js';
import { formatNameList } from '../../shared/format.js';
import { SettingError } from '../../shared/settings.js';

// How `train.classWeights`, `train.labelSmoothing` and `train.focalGamma` become a classifier's loss.

const WEIGHTS_PATH = ['train', 'classWeights'];

/** For `classWeights: balanced`, adds the weights that the pooled counts give. Clients get them with the schema. */
export function addBalancedWeights(job: Job, schema: DataSchema, { statistics }: ClientStatistics): DataSchema {
  const { balanceClasses } = getObjective(schema);
  if (job.train.classWeights !== 'balanced' || !balanceClasses) return schema;
  const counts = new Map<string, number>();
  for (const [label, rows] of statistics.labels.values)
    counts.set(normalizeLabel(label), (counts.get(normalizeLabel(label)) ?? 0) + rows);
  const classCounts = schema.classes.map((label) => counts.get(normalizeLabel(label)) ?? 0);
  return { ...schema, classWeights: balanceClasses(classCounts, statistics.rows) };
}

function resolveClassWeights({ train: { classWeights } }: Job, schema: DataSchema): readonly number[] | undefined {
  if (!classWeights) return undefined;
  if (classWeights === 'balanced') {
    if (schema.classWeights) return schema.classWeights;
    const reason = getObjective(schema).balanceClasses
      ? 'the classes come from model.from, so the sites pool no counts'
      : `the sites pool no counts for ${getObjective(schema).name}`;
    throw new SettingError(WEIGHTS_PATH, `it cannot be "balanced": ${reason}. Give a weight for each class.`);
  }
  const classes = schema.classes.map(normalizeLabel);
  const weights = classes.map(() => 1);
  for (const [label, weight] of Object.entries(classWeights)) {
    const index = classes.indexOf(normalizeLabel(label));
    if (index < 0)
      throw new SettingError(
        [...WEIGHTS_PATH, label],
        `it is not among the labels: ${formatNameList(schema.classes)}.`,
      );
    weights[index] = weight;
  }
  if (!weights.some(Boolean)) throw new SettingError(WEIGHTS_PATH, 'every weight is 0, so nothing would be learnt.');
  return weights;
}

/** The objective's loss as the job changes it, or nothing if it does not. Throws if the job does not suit the labels. */
export function createControlledLoss(job: Job, schema: DataSchema): Loss | undefined {
  const key = findLossControlKey(job.train);
  if (!key) return undefined;
  const { name, createLoss } = getObjective(schema);
  if (!createLoss) throw new SettingError(['train', key], `it is for classes, and the labels call for ${name}.`);
  const { labelSmoothing, focalGamma } = job.train;
  return createLoss({ classWeights: resolveClassWeights(job, schema), labelSmoothing, focalGamma });
}
