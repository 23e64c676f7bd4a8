import { countElements, float32, type HostTensor, int32 } from '../../shared/tensor/tensor.js';
import { BATCH } from '../symbolic-batch-size.js';
import { classification } from './classification.js';
import type { LabelOptions, LabelSchema } from './label-inputs.js';
import { multilabel } from './multilabel.js';
import type { EncodedLabels, SupervisedObjective } from './objective.js';
import { regression } from './regression.js';
import { segmentation } from './segmentation.js';
import { survival } from './survival.js';

/** The one list of objectives. Other code asks an objective for what it needs, and never tests which one it has. */
const OBJECTIVE_LIST = [classification, regression, multilabel, segmentation, survival] as const;

export type ObjectiveName = (typeof OBJECTIVE_LIST)[number]['name'];

export const OBJECTIVES: readonly SupervisedObjective<ObjectiveName>[] = OBJECTIVE_LIST;

/** What `data.task` may name, beside `auto`. */
export const OBJECTIVE_NAMES = OBJECTIVES.map(({ name }) => name);

/** The objective that a job's `data` names or implies. It has none if the labels are to decide. */
export const findObjective = (data: Partial<LabelOptions> & { readonly task?: string }) =>
  OBJECTIVES.find(({ name }) => name === data.task) ??
  OBJECTIVES.find(({ dataKeys }) => dataKeys?.some((key) => data[key] !== undefined));

/**
 * The objective of a schema, or of labels that were encoded by one. The schemas of classification and regression name
 * none, so that they stay as released clients and stored models have them.
 */
export function getObjective(
  owner: Pick<LabelSchema, 'target'> & Pick<EncodedLabels, 'objective' | 'unit'>,
): SupervisedObjective<ObjectiveName> {
  const name = owner.objective ?? (owner.target || owner.unit ? 'regression' : 'classification');
  return findObjective({ task: name }) as SupervisedObjective<ObjectiveName>;
}

/** Scores a model's `outputs`, which are `[rows, outputs]`. */
export const scoreOutputs = (outputs: HostTensor, labels: EncodedLabels) => getObjective(labels).score(outputs, labels);

/** The type and shape of a batch of these labels. */
export const getLabelSpec = (labels: Partial<EncodedLabels>) =>
  ({ dtype: getObjective(labels).labelType, shape: [BATCH, ...(labels.labelTensor?.shape ?? [])] }) as const;

export function batchLabels(encoded: EncodedLabels, rows: readonly number[]): HostTensor {
  const { labels, labelTensor } = encoded;
  const { labelType } = getObjective(encoded);
  const toTensor = { float32, int32 }[labelType];
  if (!labelTensor) return toTensor(rows.map((row) => labels[row]));
  const width = countElements(labelTensor.shape);
  const values = new { float32: Float32Array, int32: Int32Array }[labelType](rows.length * width);
  for (const [position, row] of rows.entries()) labelTensor.write(row, values, position * width);
  return toTensor(values, [rows.length, ...labelTensor.shape]);
}
