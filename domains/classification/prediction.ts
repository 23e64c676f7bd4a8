import { encodeRows } from '../../datasets/encoding.js';
import { getObjective } from '../../datasets/objectives/index.js';
import type { Prediction } from '../../datasets/objectives/objective.js';
import type { Rows } from '../../datasets/rows.js';
import type { DataSchema } from '../../datasets/schema.js';
import type { Engine } from '../../kernels/engine.js';
import type { Layer } from '../../models/nn/layer.js';
import { mapExamples } from '../../models/training/map-batches.js';
import type { Tensors } from '../../shared/tensor/tensor.js';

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
  const examples = encodeRows({ ...rows, labels: rows.labels.map(() => '') }, schema);
  const { data, shape } = await engine.scope((compute) =>
    mapExamples(compute, weights, examples, withPredictionHead(model, schema).forward),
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
