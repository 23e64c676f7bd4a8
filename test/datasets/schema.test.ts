import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { scoreOutputs } from '../../datasets/objectives/index.js';
import { hashToBuckets, murmur3 } from '../../datasets/word-hashing.js';
import { range } from '../../shared/math.js';
import { packagePath } from '../../shared/node/files.js';
import { mapValues } from '../../shared/objects.js';
import { float32 } from '../../shared/tensor/tensor.js';
import { csvOf, inputsOf, loans, read, schemaOf } from '../support/tables.js';

const expected = JSON.parse(readFileSync(packagePath('test', 'fixtures', 'data', 'expected.json')));
const column = (...cells) => read(`x,y\n${cells.map((cell, i) => `${cell},${i % 2}\n`).join('')}`);
const labelled = (labels, options) => read(`x,y\n${labels.map((label, i) => `${i},${label}\n`).join('')}`, options);
const times = (count, ...cells) => range(count).flatMap(() => cells);

test('sites with other labels, scales and column orders get the schema that pooling their rows would give', async () => {
  const all = loans(300, 1).sort((a, b) => a.weight - b.weight);
  const parts = ['yes', 'no'].map((label) => all.filter(({ repaid }) => repaid === label));
  const sites = [
    await read(csvOf(parts[0])),
    await read(csvOf(parts[1], { names: ['repaid', 'note', 'age', 'town', 'weight'] }).replace('age', ' Age'), {
      label: 'repaid',
    }),
  ];
  const options = { textBuckets: 1024 };
  const schema = schemaOf(sites, options);
  const together = await read(csvOf(parts.flat()));
  expect(schema).toEqual(schemaOf([together], options));
  expect(schema.classes).toEqual(['no', 'yes']);
  expect(Object.fromEntries(schema.columns.map(({ name, type }) => [name, type]))).toEqual({
    weight: 'number',
    age: 'number',
    town: 'category',
    note: 'text',
  });
  expect(sites.flatMap((site) => inputsOf(site, schema).y)).toEqual(inputsOf(together, schema).y);
  expect(sites.flatMap((site) => inputsOf(site, schema).x)).toEqual(inputsOf(together, schema).x);
});

test('a missing number is the mean with a flag, never a zero', async () => {
  expect(inputsOf(await column(10, '', 30)).x).toEqual([-1, 0, 0, 1, 1, 0]);
  const full = await column(10, 30);
  const gaps = await column('?', 40);
  expect(inputsOf(gaps, schemaOf([full])).x).toEqual([0, 2]);
});

test('a rare or new category has an input of its own, and a missing one has none', async () => {
  const schema = schemaOf([await column(...times(5, 'red'), ...times(4, 'mauve'))]);
  expect(schema.columns).toEqual([{ name: 'x', type: 'category', values: ['red'], ignoreCase: true }]);
  expect(inputsOf(await column('red', 'mauve', 'new', 'NA'), schema).x).toEqual([1, 0, 0, 1, 0, 1, 0, 0]);
});

test('a column of names is left out', async () => {
  const table = await read(csvOf(range(30).map((i) => ({ who: `Client No${i}`, x: i, y: i % 2 }))));
  expect(schemaOf([table])).toMatchObject({ unused: ['who'], shape: [1] });
});

test("a user's own model gets its columns in the order of the file", async () => {
  const table = await read('b,a,y\n9,1,0\n7,2,1\n');
  expect(schemaOf([table], { asGiven: true }).columns.map(({ name }) => name)).toEqual(['b', 'a']);
  expect(inputsOf(table, schemaOf([table], { scale: false })).x).toEqual([9, 1, 7, 2]);
});

test.each([
  [[3, 10, 2], {}, { classes: ['2', '3', '10'] }],
  [range(40), {}, { classes: range(40).map(String) }],
  [times(5, 0.5, 1.5), {}, { classes: ['0.5', '1.5'] }],
  [[0.5, 1.5], {}, { target: { mean: 1, deviation: 0.5 } }],
  [range(40).map((i) => 18 + i), {}, { classes: [], target: { mean: 37.5 } }],
  [[1, 3], { task: 'regression' }, { target: { mean: 2, deviation: 1 } }],
  [['Yes', 'yes'], { task: 'classification' }, { classes: ['Yes', 'yes'] }],
])('the labels %j with %j give %j', async (labels, options, wanted) => {
  expect(schemaOf([await labelled(labels, options)], options)).toMatchObject(wanted);
});

test.each([
  [[['Yes', 'no'], ['yes']], 'is also written in other letter case'],
  [[['a', 'a']], 'there is nothing to learn'],
  [[range(30).map((i) => `name${i}`)], 'column "y" has 30 different values'],
])('the labels %j are refused', async (sites, problem) => {
  const tables = await Promise.all(sites.map((labels) => labelled(labels)));
  expect(() => schemaOf(tables)).toThrow(problem);
});

test('a column of numbers at one site and words at another is refused, with the line where that can be said', async () => {
  const numbers = await column(1, 2);
  const words = await column('', 'one', 'two');
  expect(() => schemaOf([numbers, words])).toThrow('"x" holds numbers at some sites and words at others');
  expect(() => inputsOf(words, schemaOf([numbers]))).toThrow('a.csv, line 3, column "x": "one" is not a number');
});

test.each(expected.scores)("scores are scikit-learn's: %#", ({ labels, logits, wanted }) => {
  const outputs = float32(logits.flat(), [logits.length, logits[0].length]);
  expect(scoreOutputs(outputs, { labels })).toEqual(mapValues(wanted, (value) => expect.closeTo(value, 10)));
});

test("the error of a regression is in the label's own unit", () => {
  expect(scoreOutputs(float32([1, 0], [2, 1]), { labels: [0, 7], unit: 10 })).toEqual({ loss: 25, rmse: 50 });
});

test("words hash as scikit-learn's do", () => {
  expect(mapValues(expected.hashes, (_, word) => murmur3(Buffer.from(word)))).toEqual(expected.hashes);
  const wanted = ['abc', 'École', '日', 'a'].map((word) => expected.hashes[word] % 1000);
  expect([...hashToBuckets('ABC, abc École日a', 1000)]).toEqual(wanted);
});
