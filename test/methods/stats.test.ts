import { expect, test } from 'vitest';
import { encodeRows } from '../../datasets/encoding.js';
import { countRows } from '../../methods/baselines/stats/tally.js';
import { FEATURES, ORACLE, PATIENTS, runStudy, splitByHospital, toRecords } from '../support/patients.js';
import { csvOf, read, schemaOf } from '../support/tables.js';

const sites = splitByHospital([...FEATURES, 'months', 'died']);
const survival = { time: 'months', event: 'died' };
const privacy = { secureAggregation: true };

async function summarize(options, { data, ...job } = {}) {
  const { statistics } = await runStudy(
    { method: { name: 'stats', ...options }, data: { ...survival, ...data }, ...job },
    sites,
  );
  return Object.fromEntries(statistics.map((table) => [table.name, { ...table, records: toRecords(table) }]));
}

test('under secure aggregation, the tables are those of NumPy and lifelines on pooled rows', async () => {
  const options = {
    histograms: { edges: { age: [40, 50, 60, 70, 80] } },
    quantiles: { columns: ['age', 'albumin'] },
    kaplanMeier: { by: 'stage', times: [12, 24, 36, 48] },
  };
  const tables = await summarize(options, { privacy, data: { minCount: 1 } });

  expect(tables.histograms.records.map(({ rows }) => rows)).toEqual(ORACLE.histogram);
  expect(tables.quantiles.rows.map((row) => row.slice(2, -1))).toEqual(Object.values(ORACLE.quantiles));
  const curves = tables['kaplan-meier'].rows.map(([group, time, atRisk, , ...rest]) => [group, time, atRisk, ...rest]);
  const expected = Object.entries(ORACLE.kaplanMeier).flatMap(([group, rows]) =>
    rows.map((row) => [group, ...row.map((value) => expect.closeTo(value, 9))]),
  );
  expect(curves).toEqual(expected);
});

test.each([
  ['with', { privacy }],
  ['without', {}],
])('%s secure aggregation, no table shows a count below data.minCount', async (_, job) => {
  const tables = await summarize(
    { histograms: true, quantiles: { probabilities: [0.01, 0.5] } },
    { ...job, data: { minCount: 8 } },
  );
  const counts = [
    ...tables.histograms.records.map(({ rows }) => rows),
    ...tables['kaplan-meier'].records.flatMap(({ events, atRisk }) => [events, atRisk]),
  ];
  expect(counts.length).toBeGreaterThan(50);
  expect(counts.filter((count) => count > 0 && count < 8)).toEqual([]);
  expect(tables.histograms.notes.join()).toMatch(/withheld/);
  const [age] = tables.quantiles.records;
  expect(age['1%']).toBeNull();
  expect(Math.abs(age['50%'] - ORACLE.quantiles.age[2])).toBeLessThanOrEqual(1);
});

test("a histogram's one small count cannot be had by subtracting the others from the total", async () => {
  const oldest = Math.max(...PATIENTS.map(({ age }) => age));
  const minCount = PATIENTS.filter(({ age }) => age === oldest).length + 1;
  const options = { histograms: { edges: { age: [40, 60, oldest] } }, kaplanMeier: false };
  const { histograms } = await summarize(options, { privacy, data: { minCount } });
  expect(histograms.records.map(({ rows }) => rows === null)).toEqual([true, false, false, true]);
});

/** Rows that fall in the given cells, each of the given entity. */
async function countCells(tally, cells, entities) {
  const options = { label: 'y', entity: entities && 'who' };
  const rows = await read(
    csvOf(cells.map((_, i) => ({ x: i, y: i % 2, ...(entities && { who: entities[i] }) }))),
    options,
  );
  const data = encodeRows(rows, schemaOf([rows], options));
  return countRows({ ...tally, findCells: () => Int32Array.from(cells) }, data, 3);
}

test('a site withholds or merges small counts, and counts entities if the job has them', async () => {
  const cells = [0, 1, 2, 3, 3, 3, 3, 4];
  const tally = { series: 1, bins: 5 };
  expect(await countCells({ ...tally, smallCounts: 'withhold' }, cells)).toEqual([0, 0, 0, 4, 0, 4]);
  expect(await countCells({ ...tally, smallCounts: 'merge' }, cells)).toEqual([0, 3, 0, 5, 0, 0]);
  expect(await countCells({ ...tally, smallCounts: 'withhold' }, cells, [...'abcddeef'])).toEqual([0, 0, 0, 0, 0, 8]);
  // The second series has one row, so the first is withheld with it.
  expect(await countCells({ series: 2, bins: 4, smallCounts: 'merge' }, cells)).toEqual([0, 0, 0, 0, 0, 0, 0, 0, 8]);
});

test.each([
  [{ histograms: { columns: ['stage'] } }, /"stage" is not among the columns of numbers: age, smoker, albumin/],
  [{ kaplanMeier: { by: 'smoker' } }, /"smoker" holds no categories/],
  [{ kaplanMeier: { times: [2, 1] } }, /increasing order/],
])('refuses %j', async (options, message) => {
  await expect(summarize(options)).rejects.toThrow(message);
});
