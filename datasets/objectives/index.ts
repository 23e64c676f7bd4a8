import type { HostTensor } from '../../shared/tensor/tensor.js';
import type { DataSchema } from '../schema.js';
import { classification } from './classification.js';
import type { EncodedLabels, SupervisedObjective } from './objective.js';
import { regression } from './regression.js';

export const OBJECTIVES: readonly SupervisedObjective[] = [classification, regression];

/** The objective of a schema, or of labels that were encoded by one. */
export const getObjective = ({
  target,
  unit,
}: Pick<DataSchema, 'target'> & Pick<EncodedLabels, 'unit'>): SupervisedObjective =>
  target || unit ? regression : classification;

/** Scores a model's `outputs`, which are `[rows, outputs]`. */
export const scoreOutputs = (outputs: HostTensor, labels: EncodedLabels) => getObjective(labels).score(outputs, labels);
