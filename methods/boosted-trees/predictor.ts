import { type DataSchema, type FeatureSpec, float32, type ModelTable, type Predictor, total } from '../index.js';
import {
  computeMargins,
  ENSEMBLE_SPECS,
  type Ensemble,
  findProblem,
  LEAF,
  readEnsemble,
  toEnsemble,
} from './ensemble.js';
import { chooseLoss } from './losses.js';
import { addTreeEnsemble } from './onnx.js';

/** Each column's share of the gain of all splits, the largest first. */
function computeImportance({ column, gain }: Ensemble, features: readonly FeatureSpec[]): ModelTable {
  const columns = features.map(({ name }) => ({ name, gain: 0, splits: 0 }));
  for (const [node, index] of column.entries()) {
    if (index === LEAF) continue;
    columns[index].gain += gain[node];
    columns[index].splits++;
  }
  const totalGain = total(columns.map((each) => each.gain));
  const noSplitNote =
    'No tree has a split, so every row gets the same prediction. Lower minChildWeight, minGain or data.minCount, or add rows.';
  return {
    name: 'importance',
    columns: ['column', 'importance', 'splits'],
    rows: columns.sort((a, b) => b.gain - a.gain).map((each) => [each.name, each.gain / (totalGain || 1), each.splits]),
    notes: totalGain > 0 ? [] : [noSplitNote],
  };
}

export function createTreePredictor(schema: DataSchema): Predictor {
  const features = schema.columns ?? [];
  const { marginCount, firstOutput } = chooseLoss(schema);
  const width = firstOutput + marginCount;
  return {
    tensors: ENSEMBLE_SPECS,
    grows: true,
    findProblem: (weights) => findProblem(toEnsemble(weights), features, marginCount),
    computeOutputs(weights, data) {
      const margins = computeMargins(readEnsemble(weights, features, marginCount), data);
      const outputs = new Float32Array(data.size * width);
      for (let row = 0; row < data.size; row++)
        for (let i = 0; i < marginCount; i++) outputs[row * width + firstOutput + i] = margins[row * marginCount + i];
      return float32(outputs, [data.size, width]);
    },
    addOnnxNodes: (onnx, weights, input) =>
      addTreeEnsemble(onnx, input, toEnsemble(weights), { features, firstOutput }),
    describe: (weights) => [computeImportance(toEnsemble(weights), features)],
  };
}
