import { expect, test } from 'vitest';
import { batchOf } from '../../datasets/batches.js';
import { buildDeclaredSchema } from '../../datasets/declared-schema.js';
import { encodeRows } from '../../datasets/encoding.js';
import { createReadOptions } from '../../datasets/read-options.js';
import { buildSchema } from '../../datasets/schema.js';
import { computeStatistics } from '../../datasets/statistics.js';
import { tableOf } from '../support/federation.js';

const age = { name: 'age', type: 'number', range: [20, 100] };
const ward = { name: 'ward', type: 'category', values: ['ICU', 2] };
const day = { name: 'day', type: 'date', range: ['2024-01-01', '2024-01-05'] };
const CSV = 'age,ward,day,stay\n40,icu,2024-01-02,10\n500,2,2023-01-01,0\n,eye,2024-01-03,40\n';

test('declared ranges and values give the encoding, with statistics or without', () => {
  const options = createReadOptions({ features: [age, day, ward], label: 'stay', labelRange: [0, 40] });
  const rows = tableOf(CSV, options);
  const schema = buildDeclaredSchema(options);
  const { x, y } = batchOf(encodeRows(rows, schema), [0, 1, 2]);
  const inputsOf = (row) => [...x.data.subarray(row * x.shape[1], (row + 1) * x.shape[1])];
  // The age, whether it is missing, and the day. Then, after the day's cycles, the ward: ICU, 2 or another.
  expect([0, 1, 2].map((row) => [...inputsOf(row).slice(0, 3), ...inputsOf(row).slice(-3)])).toEqual([
    [-1, 0, -1, 1, 0, 0],
    [2, 0, -2, 0, 1, 0],
    [0, 1, 0, 0, 0, 1],
  ]);
  expect([...y.data]).toEqual([-1, -2, 2]);
  const pooled = buildSchema(computeStatistics({ train: rows }, options), options);
  expect(pooled.columns).toEqual(expect.arrayContaining(schema.columns));
  expect(pooled.target).toEqual(schema.target);
});

test('images need their size and their labels, and several labels their columns', () => {
  const build = (keys) => buildDeclaredSchema(createReadOptions(keys));
  expect(build({ image: [1, 8, 8] })).toBeUndefined();
  expect(build({ image: [1, 8, 8], labels: [0, 1] })).toEqual({ kind: 'image', shape: [1, 8, 8], classes: ['0', '1'] });
  expect(build({ features: [age], labelColumns: ['a', 'b'] })).toMatchObject({ objective: 'multilabel', shape: [2] });
});

test.each([
  [{ features: [{ ...age, range: [5, 5] }] }, 'lowest, highest'],
  [{ features: [{ ...age, type: 'date' }] }, '"age" has a range of numbers, and its type is date'],
  [{ features: [{ ...ward, type: 'text' }] }, '"ward" has values, which are for a category'],
  [{ features: [age], scale: false }, 'data.scale is false'],
  [{ labelRange: [0, 1], labels: ['a', 'b'] }, 'it is for regression'],
])('%j is refused', (keys, message) => {
  expect(() => createReadOptions(keys)).toThrow(message);
});
