import { join } from 'node:path';
import { expect, test } from 'vitest';
import { scoreByClassFrequency } from '../../experiments/src/class-scores.js';
import { loadExperiment } from '../../experiments/src/experiment.js';
import { formatDifferencesTable, formatProblemDifferencesTable } from '../../experiments/src/results-table.js';
import { range } from '../../shared/math.js';
import { pairedInterval } from '../../simulations/experiments/paired-interval.js';
import { summarizeExperiment } from '../../simulations/experiments/summarize.js';
import { scratch } from '../support/files.js';

// From SciPy: ttest_1samp(differences, 0).confidence_interval().
test.each([
  { differences: [1, 3], low: -10.7062047, high: 14.7062047 },
  { differences: [1, 2, 6], low: -3.5724106, high: 9.5724106 },
  { differences: [0.5, -1, 2, 4], low: -2.0238541, high: 4.7738541 },
  { differences: [3, 1, 4, 1, 5], low: 0.5788439, high: 5.0211561 },
  { differences: range(200), low: 91.42942, high: 107.57058 },
])("the interval of $differences.length differences is SciPy's", ({ differences, low, high }) => {
  expect(pairedInterval(differences).low).toBeCloseTo(low, 6);
  expect(pairedInterval(differences).high).toBeCloseTo(high, 6);
});

function loadThreeArms(extraKeys = '') {
  const text = `title: Three arms\nseeds: [1, 2, 3]\njob: {}\narms: { a: {}, b: {}, c: {} }\n${extraKeys}`;
  return loadExperiment(join(scratch({ 'three.yaml': text }), 'three.yaml'));
}

const result = (arm, seed, accuracy) => ({ cell: 'all', arm, seed, metrics: { accuracy }, history: [], folder: '' });

const results = [
  result('a', 1, 0.21),
  result('a', 2, 0.52),
  result('a', 3, 0.86),
  result('b', 3, 0.8),
  result('b', 1, 0.2),
  result('b', 2, 0.5),
  result('c', 2, 0.6),
];

test('the first arm is compared with each other, seed by seed, in whatever order trials finished', async () => {
  const rows = formatDifferencesTable(summarizeExperiment(await loadThreeArms(), results)).split('\n');
  expect(rows.slice(2)).toEqual(['| a − b | +3.0 [-3.6, +9.6] |', '| a − c | -8.0 (2 seeds missing) |']);
});

test("a problem's differences are averaged over the seeds that both arms have, and then give the interval", async () => {
  const scored = (arm, seed, accuracy) => ({ ...result(arm, seed), problemScores: { accuracy } });
  const byProblem = [
    scored('a', 1, [0.02, 0.5, 0.1]),
    scored('a', 2, [0, 0.04, 0.02]),
    scored('a', 3, [1, 1, 1]),
    scored('b', 2, [0, 0, 0]),
    scored('b', 1, [0, 0.5, 0]),
  ];
  // The differences are 1, 2 and 6 points, whose interval is given above.
  const rows = formatProblemDifferencesTable(summarizeExperiment(await loadThreeArms(), byProblem), byProblem).split(
    '\n',
  );
  expect(rows.slice(2)).toEqual(['| a − b | +3.0 [-3.6, +9.6] (1 seed missing) |', '| a − c |  |']);
});

test('compare picks the pairs, and must name arms', async () => {
  const rows = formatDifferencesTable(summarizeExperiment(await loadThreeArms('compare: [[c, b]]'), results)).split(
    '\n',
  );
  expect(rows.slice(2)).toEqual(['| c − b | +10.0 (2 seeds missing) |']);
  await expect(loadThreeArms('compare: [[a, d]]')).rejects.toThrow('compare: there is no arm "d"');
});

test("rare classes and a client's own mix are scored for each client, and then averaged", () => {
  const clients = [
    { trainLabels: [...'aaab'], predictions: [...'aabaaa'] },
    { trainLabels: [...'aabbcc'], predictions: [...'abbbcc'] },
  ];
  expect(scoreByClassFrequency(clients, [...'aabbcc'], 2)).toEqual({
    accuracyRare: 1 / 4,
    accuracyOwnMix: expect.closeTo((0.75 + 0.25 * 0.5 + 2.5 / 3) / 2, 10),
  });
});
