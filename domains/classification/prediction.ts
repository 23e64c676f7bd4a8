import { encodeRows } from '../../datasets/encoding.js';
import { getObjective } from '../../datasets/objectives/index.js';
import type { Prediction } from '../../datasets/objectives/objective.js';
import type { Rows } from '../../datasets/rows.js';
import type { DataSchema } from '../../datasets/schema.js';
import type { Engine } from '../../kernels/engine.js';
import type { Layer } from '../../models/nn/layer.js';
import type { Tensors } from '../../shared/tensor/tensor.js';
import { computeOutputs } from './frozen-features.js';
import { withModelInputs } from './model-inputs.js';

export interface TrainedClassifier {
  readonly model: Layer;
  readonly weights: Tensors;
  readonly schema: DataSchema;
}

/** The model with its outputs as probabilities of the classes, or in regression as values of the label. */
export const withPredictionHead = (model: Layer, schema: DataSchema): Layer => ({
  tensors: model.tensors,
  forward: (x, pass) => getObjective(schema).activate(model.forward(x, pass), schema),
});

/** The likeliest label of each row or image, or its value. `withProbabilities` adds the probability of each class. */
export async function predictRows(
  engine: Engine,
  { model, weights, schema }: TrainedClassifier,
  rows: Rows,
  { withProbabilities = false } = {},
): Promise<(Prediction & { probabilities?: Record<string, number> })[]> {
  const examples = withModelInputs(encodeRows({ ...rows, labels: rows.labels.map(() => '') }, schema), rows, model);
  const { data, shape } = await engine.scope((compute) =>
    computeOutputs(compute, { model, weights }, examples, (outputs) => getObjective(schema).activate(outputs, schema)),
  );
  const [, width] = shape;
  const { decode } = getObjective(schema);
  return rows.labels.map((_, row) => {
    const outputs = Array.from(data.subarray(row * width, (row + 1) * width));
    const prediction = decode(outputs, schema);
    if (!withProbabilities) return prediction;
    return { ...prediction, probabilities: Object.fromEntries(schema.classes.map((label, i) => [label, outputs[i]])) };
  });
}
