import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import { describe, expect, test } from 'vitest';
import { batchOf } from '../../datasets/batches.js';
import { readCsv } from '../../datasets/csv.js';
import { loadDataset } from '../../datasets/node/load.js';
import { select } from '../../datasets/rows.js';
import { agree, conform, describe as describeData } from '../../datasets/schema.js';
import { range } from '../../shared/records.js';
import { fruitCsv, idxFile, scratch } from '../support/files.js';

const csv = (content, options) => readCsv({ name: 'a.csv', bytes: Buffer.from(content) }, options);

function contents(rows) {
  const width = rows.shape.reduce((a, b) => a * b);
  const values = new Float32Array(rows.labels.length * width);
  for (const row of range(rows.labels.length)) rows.write(row, values, row * width);
  return { columns: rows.columns, labels: rows.labels, values: [...values] };
}

describe('CSV', () => {
  const clean = 'x,y,kind\n1.5,-2,é\n3,4e2,1\n';

  test.each([
    ['clean', clean],
    ['CRLF and a byte-order mark', `\ufeff${clean.replaceAll('\n', '\r\n')}`],
    ['semicolons', clean.replaceAll(',', ';')],
    ['tabs', clean.replaceAll(',', '\t')],
    ['quotes, spaces and blank rows', '\n"x", y ,kind\n\n"1.5", -2,"é"\n,,\n3,400,1.0'],
    ["pandas' row numbers", ',x,y,kind\n0,1.5,-2,é\n1,3,400,1\n'],
    ['UTF-16', Buffer.from(`\ufeff${clean}`, 'utf16le')],
    ['Latin-1', Buffer.from(clean, 'latin1')],
  ])('%s', (_, content) => {
    expect(contents(csv(content))).toEqual({ columns: ['x', 'y'], labels: ['é', '1'], values: [1.5, -2, 3, 400] });
  });

  test('the label is the one named, else "label", else the last', () => {
    const table = 'a,Label,id,c\n1,2,3,4\n';
    expect([csv(table, { label: 'a' }), csv(table, { ignore: ['id'] }), csv('a,b\n1,2\n')].map(contents)).toMatchObject(
      [{ labels: ['1'] }, { labels: ['2'], columns: ['a', 'c'] }, { labels: ['2'] }],
    );
  });

  test.each([
    ['x,y\n1,a\n\n0x10,b\n', 'a.csv, line 4, column "x": "0x10" is not a number'],
    ['x;y\n1,5;a\n', 'line 2, column "x": "1,5" is not a number'],
    ['x,y\n1e99,a\n', 'line 2, column "x"'],
    ['x,z,y\n1,,a\n', 'line 2, column "z": the value is missing'],
    ['x\tz\ty\n1\t\ta\n', 'line 2, column "z": the value is missing'],
    ['x,y\r\n1,"a\r\nb"\r\n1,2,3\r\n', 'line 4: it has 3 fields, and the header has 2'],
    ['x,y\n1,"a\n', /line 2: Quote Not Closed/],
    ['1,2\n3,4\n', 'line 1: this row holds numbers'],
    ['5.1,3.5,setosa\n4.9,3.0,setosa\n', 'line 1: this row holds numbers'],
    ['x,x,y\n1,2,3\n', 'two columns are named "x"'],
    ['x,y\n', 'has no rows of data'],
    ['PK\x03\x04\x00\x00', 'is not a text file'],
    [
      `x,price\n${range(30)
        .map((i) => `1,${i}.5\n`)
        .join('')}`,
      'column "price" has 30 different values',
    ],
  ])('%j is refused', (content, problem) => {
    expect(() => csv(content)).toThrow(problem);
  });

  test('a misspelt label gets a suggestion', () => {
    expect(() => csv(clean, { label: 'knd' })).toThrow('Did you mean "kind"?');
  });
});

describe('IDX', () => {
  const files = {
    'train-images-idx3-ubyte.gz': gzipSync(idxFile([2, 1, 2], [0, 255, 51, 102])),
    'train-labels-idx1-ubyte': idxFile([2], [3, 1]),
  };

  test('a folder gives its splits, with pixels in 0..1 and labels as indices', async () => {
    const data = await loadDataset(
      scratch({
        ...files,
        't10k-images-idx3-ubyte': idxFile([1, 1, 2], [1, 2]),
        't10k-labels-idx1-ubyte': idxFile([1], [0]),
      }),
    );
    expect(contents(data.train)).toEqual({ labels: ['3', '1'], values: [0, 1, 0.2, 0.4].map(Math.fround) });
    expect(data.test.labels).toEqual(['0']);
    expect(agree([describeData(data)])).toEqual({ kind: 'image', shape: [1, 1, 2], classes: ['0', '1', '2', '3'] });
  });

  test.each([
    [{ 'train-labels-idx1-ubyte': idxFile([2], [3]) }, 'its header promises 2 bytes of data, and it holds 1'],
    [{ 'train-labels-idx1-ubyte': idxFile([1], [3]) }, 'has 2 images'],
    [{ 'train-labels-idx1-ubyte': 'hello, world' }, 'is not an IDX file'],
    [{ 'train-images-idx3-ubyte.gz': files['train-images-idx3-ubyte.gz'].subarray(0, 20) }, 'is a damaged gzip file'],
    [{ 'train-2-images-idx3-ubyte': '' }, 'must hold one training file'],
  ])('a damaged folder is refused: %#', (change, problem) =>
    expect(loadDataset(scratch({ ...files, ...change }))).rejects.toThrow(problem),
  );
});

test('a digest follows the content, not the place', async () => {
  const digestOf = async (content) => (await loadDataset(join(scratch({ 'a.csv': content }), 'a.csv'))).digest;
  expect(await digestOf(fruitCsv(5, 1))).toBe(await digestOf(fruitCsv(5, 1)));
  expect(await digestOf(fruitCsv(5, 1))).not.toBe(await digestOf(fruitCsv(5, 2)));
});

test('the embedded corpus has all its messages, each of length 1', async () => {
  const { train } = await loadDataset(undefined);
  expect([train.labels.length, train.labels.filter((label) => label === 'spam').length]).toEqual([6046, 1896]);
  expect(Math.hypot(...contents(select(train, [4321])).values)).toBeCloseTo(1, 5);
});

test('sites with other labels and column orders agree on the schema that pooling would give', () => {
  const texts = [fruitCsv(30, 1, { kinds: ['apple'] }), fruitCsv(70, 2, { kinds: ['lime', 'plum'] })];
  const reordered = csv(fruitCsv(70, 2, { kinds: ['lime', 'plum'], columns: ['fruit', 'noise', 'acid', 'grams'] }), {
    label: 'fruit',
  });
  const schema = agree([csv(texts[0]), reordered].map((train) => describeData({ train })));
  expect(schema.classes).toEqual(['apple', 'lime', 'plum']);

  const pooled = conform(csv(texts[0] + texts[1].replace(/.*\n/, '')), schema);
  const { columns } = describeData({
    train: { ...pooled, columns: ['grams', 'acid', 'noise'], labels: [...pooled.labels] },
  });
  for (const { mean, deviation } of columns)
    expect([mean, deviation]).toEqual([expect.closeTo(0, 5), expect.closeTo(1, 5)]);
  expect(batchOf(conform(reordered, schema), [0, 1])).toEqual(batchOf(pooled, [30, 31]));
});
