import { afterAll, expect, test } from 'vitest';
import { batchLabels, getObjective } from '../../datasets/objectives/index.js';
import {
  createPooledScorer,
  scoreTestRows,
  sumTestRows,
  toTotals,
} from '../../domains/classification/pooled-scores.js';
import { flatten } from '../../models/nn/layers.js';
import { mapRows } from '../../models/training/map-batches.js';
import { range } from '../../shared/math.js';
import { mapValues } from '../../shared/objects.js';
import { float32 } from '../../shared/tensor/tensor.js';
import { closeEngines, engineOf, fastBackends } from '../support/engines.js';
import { OBJECTIVES_ORACLE } from '../support/objectives.js';

afterAll(closeEngines);

const { multilabel, segmentation } = OBJECTIVES_ORACLE;
const CASES = {
  multilabel: { ...multilabel, labels: multilabel.targets, labelShape: [4], classes: ['a', 'b', 'c', 'd'] },
  segmentation: { ...segmentation, labels: segmentation.masks, labelShape: [3, 5], classes: ['0', '1', '2'] },
};
const identity = { model: { tensors: {}, forward: flatten }, weights: {} };

/** Examples whose features are the oracle's logits. */
function examplesOf(objective, rows = range(CASES[objective].logits.length)) {
  const { logits, labels, labelShape } = CASES[objective];
  const writerOf = (values) => (row, target, offset) => target.set(values[rows[row]], offset);
  const labelTensor = { shape: labelShape, write: writerOf(labels) };
  return { objective, size: rows.length, shape: [logits[0].length], write: writerOf(logits), labels: [], labelTensor };
}

const scorerOf = (objective) => createPooledScorer({ objective, classes: CASES[objective].classes }, {});
const closeTo = (metrics, digits) => mapValues(metrics, (value) => expect.closeTo(value, digits));

test.each(fastBackends.flatMap((backend) => Object.keys(CASES).map((objective) => [objective, backend])))(
  "the metrics of %s are scikit-learn's on %s",
  async (objective, backend) => {
    const engine = await engineOf(backend);
    const { metrics } = await engine.scope((compute) =>
      scoreTestRows(compute, identity, examplesOf(objective), scorerOf(objective)),
    );
    expect(metrics).toMatchObject(closeTo(CASES[objective].metrics, 5));
  },
);

test.each(Object.keys(CASES))("two sites' sums give the %s metrics of all their rows", async (objective) => {
  const engine = await engineOf('cpu');
  const scorer = scorerOf(objective);
  const rows = range(CASES[objective].logits.length);
  const sites = [];
  for (const part of [rows.slice(0, 1), rows.slice(1)]) {
    const { sums, score } = await engine.scope((compute) =>
      sumTestRows(compute, identity, examplesOf(objective, part), scorer),
    );
    sites.push({ sums, totals: toTotals(score, part.length) });
  }
  const [first, second] = sites;
  const sums = mapValues(first.sums, (values, name) => values.map((value, i) => value + second.sums[name][i]));
  const totals = mapValues(first.totals, (value, name) => value + second.totals[name]);
  expect(scorer.scoreSums(sums, totals).metrics).toMatchObject(closeTo(CASES[objective].metrics, 5));
});

test.each([
  ['multilabel', multilabel.metrics.loss],
  ['segmentation', segmentation.trainingLoss],
])('the training loss of %s is that of the oracle', async (objective, expected) => {
  const { logits } = CASES[objective];
  const outputs = float32(logits.flat(), [logits.length, logits[0].length]);
  const labels = batchLabels(examplesOf(objective), range(logits.length));
  const { loss } = await (await engineOf('cpu')).scope((compute) =>
    mapRows(compute, {}, { outputs, labels }, (batch) => ({
      loss: getObjective({ objective }).defaultLoss.loss(batch.outputs, batch.labels).reshape([-1]).mean().reshape([1]),
    })),
  );
  expect(loss.data[0]).toBeCloseTo(expected, 5);
});
