import { mkdirSync, readdirSync, readFileSync, truncateSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { gzipSync } from 'node:zlib';
import fc from 'fast-check';
import { encode } from 'fast-png';
import { zipSync } from 'fflate';
import { describe, expect, test } from 'vitest';
import { resizeImage } from '../../datasets/formats/image.js';
import { decodeImage } from '../../datasets/node/decode-image.js';
import { loadDataset } from '../../datasets/node/load.js';
import { createReadOptions } from '../../datasets/read-options.js';
import { subsetRows } from '../../datasets/rows.js';
import { range } from '../../shared/math.js';
import { packagePath } from '../../shared/node/files.js';
import { fruitCsv, idxFile, scratch } from '../support/files.js';
import { cellsOf, inputsOf, schemaOf } from '../support/tables.js';

const fixtures = packagePath('test', 'fixtures', 'data');
const fixture = (name) => readFileSync(join(fixtures, name));
const expected = JSON.parse(fixture('expected.json'));

function folderOf(files) {
  const folder = scratch();
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), content);
  }
  return folder;
}

const loadFile = (name, content, options) =>
  loadDataset(join(folderOf({ [name]: content }), name), createReadOptions(options));

function npy(descr, shape, data) {
  const header = `{'descr': '${descr}', 'fortran_order': False, 'shape': (${shape},), }\n`;
  return Buffer.concat([
    Buffer.from(`\x93NUMPY\x01\0${String.fromCharCode(header.length)}\0${header}`, 'latin1'),
    Buffer.from(data),
  ]);
}

const png = (width, height, ...pixel) =>
  encode({ width, height, channels: pixel.length, data: Uint8Array.from(range(width * height).flatMap(() => pixel)) });

const matrix = (...labels) =>
  [
    [1.5, -2],
    [3, 400],
    [0.25, 8],
  ].map((row, i) => [...row, labels[i]]);
const frame = [
  [1.5, -2, 'é', 'true'],
  [null, 400, 'b', 'false'],
  [0.25, 8, null, 'true'],
];

test.each([
  ['keras.npz', matrix('1', '0', '1')],
  ['plain.npz', matrix('1', '0', '1')],
  ['fortran.npz', matrix('é', 'no', 'é')],
  ['joined.npy', matrix('1', '0', '1')],
  ['snappy.parquet', frame],
  ['zstd.parquet', frame],
])('%s is read as Python wrote it, gzipped or not', async (name, wanted) => {
  for (const content of [fixture(name), gzipSync(fixture(name))])
    expect(cellsOf((await loadFile(name, content)).train)).toEqual(wanted);
});

test('an archive may hold its test split, or images with their channels last', async () => {
  expect(cellsOf((await loadFile('a', fixture('keras.npz'))).test)).toEqual([[1.5, -2, '1']]);
  const { train } = await loadFile('a', fixture('images.npz'));
  const { x, y } = inputsOf(train);
  expect(train.shape).toEqual([3, 2, 2]);
  expect(y).toEqual([2, 0]);
  expect(x.slice(0, 12).map((shade) => Math.round(255 * shade))).toEqual([0, 3, 6, 9, 1, 4, 7, 10, 2, 5, 8, 11]);
});

test.each(readdirSync(join(fixtures, 'pictures')))('%s is decoded and resized as Pillow does it', async (name) => {
  const picture = await decodeImage({ name, bytes: fixture(join('pictures', name)) });
  const divisor = picture.samples === 'bytes' ? 1 : 257;
  for (const [shape, wanted] of Object.entries(expected.pixels[name])) {
    const errors = Array.from(resizeImage(picture, shape.split(',').map(Number)), (value, i) =>
      Math.abs(value / divisor - wanted[i]),
    );
    expect(errors).toHaveLength(wanted.length);
    expect(Math.max(...errors)).toBeLessThanOrEqual(2);
  }
});

describe('a folder', () => {
  const idx = {
    'train-images-idx3-ubyte.gz': gzipSync(idxFile([2, 1, 2], [0, 255, 51, 102])),
    'train-labels-idx1-ubyte': idxFile([2], [3, 1]),
  };
  const leaf = (user) => JSON.stringify({ user_data: { [user]: { x: [[1], [2]], y: [user, 'z'] } } });

  test('of IDX files gives pixels in 0..1, and labels as indices', async () => {
    const test = { 't10k-images-idx3-ubyte': idxFile([1, 1, 2], [1, 2]), 't10k-labels-idx1-ubyte': idxFile([1], [0]) };
    const data = await loadDataset(folderOf({ ...idx, ...test }));
    expect(inputsOf(data.train)).toEqual({ x: [0, 1, 0.2, 0.4].map(Math.fround), y: [3, 1] });
    expect(schemaOf([data.train]).classes).toEqual(['0', '1', '2', '3']);
    expect(data.test.labels).toEqual(['0']);
  });

  test('of images has a class for each subfolder, and three channels if any image is in colour', async () => {
    const { train } = await loadDataset(
      folderOf({ 'cat/a.png': png(2, 1, 51), 'dog/x/b.PNG': png(2, 1, 0, 255, 0), 'cat/.DS_Store': '' }),
    );
    expect(train.shape).toEqual([3, 1, 2]);
    expect(train.labels).toEqual(['cat', 'dog']);
    expect(inputsOf(train).x).toEqual([...range(6).map(() => Math.fround(0.2)), 0, 0, 1, 1, 0, 0]);
  });

  test.each([
    [{ 'set.tra': '1,a\n2,b\n3,b\n', 'set.tes': '3,a\n1,b\n', 'set.names': 'Notes' }, ['a', 'b', 'b'], ['a', 'b']],
    [{ 'train.csv': 'x,y\n1,a\n', 'dev.csv': '', 'test.csv': 'Y,x\nb,2\n', 'plot.png': '' }, ['a'], ['b']],
    [{ 'X_train.npy': npy('|u1', '1, 1', [5]), 'y_train.npy': npy('|i1', '1', [7]) }, ['7'], undefined],
    [
      { 'train/0.json': leaf('a'), 'train/1.json': leaf('b'), 'test/0.json': leaf('a') },
      ['a', 'z', 'b', 'z'],
      ['a', 'z'],
    ],
    [{ 'train/a/1.png': png(1, 1, 0), 'train/b/1.png': png(1, 1, 9), 'val/b/1.png': png(3, 3, 9) }, ['a', 'b'], ['b']],
  ])('gives its splits: %#', async (files, train, test) => {
    const data = await loadDataset(folderOf(files));
    expect(data.train.labels).toEqual(train);
    expect(data.test?.labels).toEqual(test);
  });

  test.each([
    [{ ...idx, 'train-labels-idx1-ubyte': idxFile([2], [3]) }, 'its header promises 2 bytes of data, and it holds 1'],
    [{ ...idx, 'train-labels-idx1-ubyte': idxFile([1], [3]) }, 'has 2 rows'],
    [{ ...idx, 'train-labels-idx1-ubyte': 'hello, world' }, 'is not an IDX file'],
    [{ ...idx, 'train-2-images-idx3-ubyte': '' }, 'must hold one training file'],
    [{ 'x.npy': npy('|u1', '1, 2', [1, 2]) }, 'x.npy has no labels'],
    [{ 'a/1.png': png(1, 1, 0), 'b/1.png': png(2, 1, 0) }, 'set data.image'],
    [{ 'a/1.png': png(1, 1, 0), '2.png': png(1, 1, 0) }, '2.png has no class'],
    [{ 'notes.md': '' }, 'no file of that kind'],
  ])('that is not whole is refused: %#', (files, problem) =>
    expect(loadDataset(folderOf(files))).rejects.toThrow(problem),
  );
});

describe('at once, it refuses', () => {
  const changed = (bytes, change) => {
    const copy = Buffer.from(bytes);
    change(copy);
    return copy;
  };
  const zip = zipSync({ 'x.npy': fixture('joined.npy') });
  // In Thrift's compact form, the file's count of 3 rows stands just before its list of row groups.
  const parquet = fixture('snappy.parquet');
  const count = parquet.indexOf(Buffer.from([0x16, 0x06, 0x19, 0x2c]));
  const longer = Buffer.concat([
    parquet.subarray(0, count + 1),
    Buffer.from([0x80, 0x80, 0x80, 0x80, 0x80, 0x01]),
    parquet.subarray(count + 2),
  ]);

  test('a file past the limit', async () => {
    const path = join(folderOf({ 'a.csv': 'x,y\n' }), 'a.csv');
    truncateSync(path, 5 * 2 ** 30);
    await expect(loadDataset(path)).rejects.toThrow('a.csv comes to 5 GiB or more, and the limit is 4 GiB');
  });

  test.each([
    ['a.npy', npy('<f8', '4000000000, 4000000000', [0]), 'its header promises 128000000000000000000 bytes'],
    ['a.npy', fixture('objects.npy'), 'holds Python objects'],
    ['a.idx', idxFile([2 ** 32 - 1, 28, 28], [0]), 'its header promises 3367254359280 bytes'],
    [
      'a.npz',
      changed(zip, (bytes) => bytes.writeUint32LE(4e9, bytes.indexOf('PK\x01\x02') + 24)),
      'a damaged zip file',
    ],
    ['a.xlsx', zipSync({ 'xl/workbook.xml': new Uint8Array() }), 'is a damaged workbook'],
    ['a.zip', zipSync({ 'a.csv': new Uint8Array() }), 'Unpack it'],
    [
      'a.parquet',
      changed(longer, (bytes) => bytes.writeUint32LE(bytes.readUint32LE(bytes.length - 8) + 5, bytes.length - 8)),
      'By its index',
    ],
    ['a.png', changed(png(1, 1, 0), (bytes) => bytes.writeUint32BE(2e9, 16)), 'claims to be 2000000000 x 1'],
    ['a.csv', `${range(20_000)}\n`.repeat(2), 'it has 20000 columns, and the limit is 16384'],
  ])('%s with a header that it cannot honour', (name, content, problem) =>
    expect(loadFile(name, content, { unlabelled: true })).rejects.toThrow(problem),
  );
});

describe.each([
  ...['keras.npz', 'fortran.npz', 'joined.npy', 'snappy.parquet', 'pictures/palette.png', 'pictures/rgb.jpg'].map(
    (name) => [name, fixture(name)],
  ),
  ['a.idx', idxFile([2, 2, 2], range(8))],
  ['a.csv.gz', gzipSync(fruitCsv(9, 1))],
])('%s', (name, whole) => {
  const path = join(scratch(), 'file');
  const outcome = (content) => {
    writeFileSync(path, content);
    return loadDataset(path, createReadOptions({ unlabelled: true })).catch((error) => error);
  };
  const refusal = { code: 'input', message: expect.stringContaining(path) };

  test('is refused when it is cut short anywhere', async () => {
    expect((await outcome(whole)).train.labels.length).toBeGreaterThan(0);
    await fc.assert(
      fc.asyncProperty(fc.integer({ min: 7, max: whole.length - 1 }), async (length) => {
        expect(await outcome(whole.subarray(0, length)), name).toMatchObject(refusal);
      }),
      { seed: 8, numRuns: 40 },
    );
  });

  // hyparquet 1.35 trusts the length of a run within a page, and can take minutes over a damaged one.
  test.skipIf(name.endsWith('parquet'))('gives rows or a clear error when any byte is changed', () =>
    fc.assert(
      fc.asyncProperty(fc.nat(whole.length - 1), fc.nat(255), async (place, byte) => {
        const result = await outcome(Uint8Array.from(whole).with(place, byte));
        expect(result).toMatchObject(
          result instanceof Error ? refusal : { train: { source: expect.stringContaining(path) } },
        );
      }),
      { seed: 8, numRuns: 120 },
    ),
  );
});

test('a digest follows the content, not the place', async () => {
  const digestOf = async (content) => (await loadFile('a.csv', content)).digest;
  expect(await digestOf(fruitCsv(5, 1))).toBe(await digestOf(fruitCsv(5, 1)));
  expect(await digestOf(fruitCsv(5, 1))).not.toBe(await digestOf(fruitCsv(5, 2)));
});

test('the embedded corpus has all its messages, each of length 1', async () => {
  const { train } = await loadDataset(undefined);
  expect(train.labels.length).toBe(6046);
  expect(train.labels.filter((label) => label === 'spam').length).toBe(1896);
  expect(Math.hypot(...inputsOf(subsetRows(train, [4321]), schemaOf([train])).x)).toBeCloseTo(1, 5);
});
