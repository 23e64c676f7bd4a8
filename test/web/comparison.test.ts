import { expect, test } from 'vitest';
import { compareRuns, compareSites } from '../../web/report/comparison.js';
import { listReferences } from '../../web/report/references.js';

const createRun = (metrics, scoresBySite = { a: undefined, b: undefined }) => ({
  history: [{ round: 1, metrics, clientMetrics: {} }],
  sites: Object.entries(scoresBySite).map(([name, scores]) => ({
    name,
    scores: scores && { round: 1, metrics: scores },
  })),
});

test.each([
  [{ accuracy: 0.9 }, { accuracy: 0.8 }, 'better'],
  [{ rmse: 0.9 }, { rmse: 0.8 }, 'worse'],
  [{ mrr: 0.5 }, { mrr: 0.5 }, 'equal'],
  [{ fidelity: 0.9 }, { fidelity: 0.8 }, 'unknown'],
  [{ dice: 0.9, loss: 0.1 }, { loss: 0.2 }, 'better'],
  [{ passAt1: 0.9, trainLoss: 0.1 }, { trainLoss: 0.2 }, undefined],
])('%j against %j is %s', (own, other, outcome) => {
  expect(compareRuns(createRun(own), createRun(other))?.outcome).toBe(outcome);
});

test('a mean over sites is compared with a mean, unless all were scored on one test set', () => {
  const run = createRun({ accuracy: 0.97, accuracyMean: 0.5, testRows: 204 });
  const alone = createRun({ accuracy: 0.6, accuracyMean: 0.6 });
  expect(compareRuns(run, alone)).toMatchObject({ metric: 'accuracyMean', outcome: 'worse' });
  expect(compareRuns({ ...run, hasSharedTestSet: true }, alone)).toMatchObject({
    metric: 'accuracy',
    outcome: 'better',
  });
});

test('a difference within the margin of an interval is marked', () => {
  const run = createRun({ accuracy: 0.8, accuracyLow: 0.75, accuracyHigh: 0.85 });
  expect(compareRuns(run, createRun({ accuracy: 0.78 })).isWithinMargin).toBe(true);
  expect(compareRuns(run, createRun({ accuracy: 0.7 })).isWithinMargin).toBe(false);
});

test("a shared model's score is each site's only on a shared test set", () => {
  const alone = createRun({ accuracy: 0.8 }, { a: { accuracy: 0.7 }, b: { accuracy: 0.9 } });
  const baseline = { ...alone, areSitesComparable: true };
  const run = { ...createRun({ accuracy: 0.85 }), baseline };
  expect(compareSites({ ...run, hasSharedTestSet: true }).rows.map(({ outcome }) => outcome)).toEqual([
    'better',
    'worse',
  ]);
  expect(compareSites(run)).toBeUndefined();
});

test("always predicting the mean has the labels' deviation as its RMSE", () => {
  // Labels 1 and 5, predicted as 2 and 4.
  expect(listReferences('rmse', { rmse: 1, r2: 0.75 })).toEqual([{ label: 'always the mean', value: 2 }]);
});
