// A fitted regression as a model that Covey can save, predict with and export.

import { type DataSchema, float32, type OnnxModelBuilder, type Predictor, range, readTable } from '../index.js';
import { dot } from './cholesky.js';
import { buildCoefficientTable } from './coefficient-table.js';
import { decodeEstimates, getEstimateSpecs } from './estimates.js';
import type { RegressionModel, RegressionOptions } from './regression-model.js';
import { createRowReader, scaleCoefficients, type Term } from './terms.js';

/** What `createRowReader` does, for terms of one kind. `cells` has the column of each. */
function addTermNodes(onnx: OnnxModelBuilder, terms: readonly Term[], cells: string): string {
  const listConstants = (getValue: (term: Term) => number) => onnx.constant('float32', terms.map(getValue));
  const isMissing = () => onnx.node('IsNaN', [cells]);
  if (terms[0].kind === 'missing') return onnx.cast(isMissing(), 'float32');
  if (terms[0].kind === 'category')
    return onnx.cast(onnx.node('Equal', [cells, listConstants(({ category = 0 }) => category)]), 'float32');
  const centered = onnx.node('Sub', [cells, listConstants(({ center }) => center)]);
  const scaled = onnx.node('Div', [centered, listConstants(({ scale }) => scale)]);
  return onnx.node('Where', [isMissing(), onnx.constant('float32', 0), scaled]);
}

/** Gives `[batch, 1]`. `coefficients` are those of the scaled terms. */
function addLinearPredictor(onnx: OnnxModelBuilder, terms: readonly Term[], coefficients: Float64Array, input: string) {
  const parts = (['value', 'category', 'missing'] as const).flatMap((kind) => {
    const indices = range(terms.length).filter((i) => terms[i].kind === kind);
    if (indices.length === 0) return [];
    const ofKind = indices.map((i) => terms[i]);
    const columns = onnx.constant(
      'int32',
      ofKind.map(({ column }) => column),
    );
    const values = addTermNodes(onnx, ofKind, onnx.node('Gather', [input, columns], { axis: 1 }));
    const weights = onnx.constant(
      'float32',
      indices.map((i) => coefficients[i]),
    );
    return onnx.node('MatMul', [values, onnx.reshape(weights, [indices.length, 1])]);
  });
  return onnx.node('Sum', [...parts, onnx.constant('float32', coefficients[0])]);
}

export function createLinearPredictor(
  model: RegressionModel,
  options: RegressionOptions,
  schema: DataSchema,
): Predictor {
  const { terms } = model;
  return {
    tensors: getEstimateSpecs(terms.length),
    findProblem(weights) {
      const { coefficients, statuses } = decodeEstimates(weights);
      if (!coefficients.every(Number.isFinite)) return 'a coefficient is not a finite number';
      return statuses.every(Boolean) ? undefined : 'a term has an unknown status';
    },
    computeOutputs(weights, data) {
      const coefficients = scaleCoefficients(terms, decodeEstimates(weights).coefficients);
      const readRow = createRowReader(terms, readTable(data));
      const outputs = range(data.size).flatMap((row) => model.toOutputs(dot(readRow(row), coefficients)));
      return float32(outputs, [data.size, model.toOutputs(0).length]);
    },
    addOnnxNodes(onnx, weights, input) {
      const coefficients = scaleCoefficients(terms, decodeEstimates(weights).coefficients);
      return model.addOutputNodes(onnx, addLinearPredictor(onnx, terms, coefficients, input));
    },
    describe: (weights) => [buildCoefficientTable(model, options, schema, decodeEstimates(weights))],
  };
}
