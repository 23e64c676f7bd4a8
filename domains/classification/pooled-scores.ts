import type { Examples } from '../../datasets/encoding.js';
import type { Score } from '../../datasets/metrics.js';
import { createClassificationScorer } from '../../datasets/objectives/classification-sums.js';
import { getObjective, scoreOutputs } from '../../datasets/objectives/index.js';
import { createRegressionScorer } from '../../datasets/objectives/regression-sums.js';
import type { BinaryOptions, PooledScorer, TestScores, TestTotals } from '../../datasets/objectives/test-sums.js';
import type { DataSchema } from '../../datasets/schema.js';
import type { Compute } from '../../kernels/engine.js';
import type { Layer } from '../../models/nn/layer.js';
import { pickBy } from '../../shared/objects.js';
import { allFinite, type Tensors } from '../../shared/tensor/tensor.js';
import { computeOutputs } from './frozen-features.js';

/** Throws if the options do not suit the schema's labels. */
export function createPooledScorer(schema: DataSchema, options: BinaryOptions): PooledScorer {
  const { name, createScorer } = getObjective(schema);
  if (createScorer) return createScorer(schema, options);
  return (name === 'regression' ? createRegressionScorer : createClassificationScorer)(schema, options);
}

export const toTotals = ({ accuracy = 0, loss }: Score, rows: number): TestTotals => ({
  rows,
  correctRows: Math.round(accuracy * rows),
  lossSum: loss * rows,
});

const keepFinite = (metrics: TestScores['metrics']) => pickBy(metrics, (value) => Number.isFinite(value));

/** Runs a model on test rows. `sums` are missing if its outputs are not finite, which also shows in the loss. */
export async function sumTestRows(
  compute: Compute,
  { model, weights }: { model: Layer; weights: Tensors },
  test: Examples,
  scorer: PooledScorer,
) {
  const outputs = await computeOutputs(compute, { model, weights }, test);
  const sums = allFinite(outputs) ? scorer.sumRows(outputs, test) : undefined;
  return { outputs, sums, score: scoreOutputs(outputs, test) };
}

/** Every metric of test rows that are all in one place, so that none is an estimate from a histogram. */
export async function scoreTestRows(
  compute: Compute,
  trained: { model: Layer; weights: Tensors },
  test: Examples,
  scorer: PooledScorer,
): Promise<TestScores> {
  const { outputs, sums, score } = await sumTestRows(compute, trained, test, scorer);
  if (!sums) return { metrics: keepFinite(score) };
  const { metrics, tables } = scorer.scoreSums(sums, toTotals(score, test.size));
  const allMetrics = { ...metrics, ...scorer.computeExactMetrics?.(outputs, test), ...score, testRows: test.size };
  return { metrics: keepFinite(allMetrics), tables };
}
