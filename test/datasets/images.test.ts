import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import { describe, expect, test } from 'vitest';
import { loadDataset } from '../../datasets/node/load.js';
import { createReadOptions } from '../../datasets/read-options.js';
import { buildSchema, predictionReadOptions } from '../../datasets/schema.js';
import { computeStatistics } from '../../datasets/statistics.js';
import { packagePath } from '../../shared/node/files.js';
import { scratch } from '../support/files.js';
import { greyPng, pixelsOf } from '../support/images.js';

const fixture = (name) => readFileSync(packagePath('test', 'fixtures', 'images', name));
const expected = JSON.parse(fixture('expected.json'));

const load = (files, options) => loadDataset(scratch(files), createReadOptions(options));
const loadOne = async (name, bytes, options) =>
  (await loadDataset(join(scratch({ [name]: bytes }), name), createReadOptions({ unlabelled: true, ...options })))
    .train;

test.each(Object.keys(expected))('%s has the pixels that Pillow reads', async (name) => {
  const rows = await loadOne(name, fixture(name));
  const wideWhite = /^float/.test(name) ? 1 : 65535;
  const white = /^(\d+-bit|float)/.test(name) ? wideWhite : 255;
  const errors = pixelsOf(rows, 0).map((value, i) => Math.abs(value * white - expected[name].pixels[i]));
  expect(rows.shape).toEqual(expected[name].shape);
  // JPEG decoders round differently.
  expect(Math.max(...errors)).toBeLessThan(name.endsWith('.jpg') ? 3.01 : 0.01);
});

test('an image is read by its content, whatever its name, and may be gzipped', async () => {
  const { train } = await load({ 'a/1.jpg': fixture('lossless.webp'), 'b/1.TIFF.gz': gzipSync(fixture('raw.tif')) });
  expect(train.labels).toEqual(['a', 'b']);
  expect(pixelsOf(train, 0)).toEqual(pixelsOf(train, 1));
});

describe('images of 16 bits', () => {
  const files = { 'a/1.png': fixture('16-bit.png'), 'b/1.png': greyPng(51, 6, 4) };

  test('are scaled by data.imageBits, which leaves bytes beside them alone', async () => {
    const { train } = await load(files, { imageBits: 12 });
    expect(pixelsOf(train, 0)[1]).toBeCloseTo(601 / 4095, 6);
    expect(pixelsOf(train, 1)[1]).toBeCloseTo(0.2, 6);
  });

  test('are scaled alike for prediction', async () => {
    const options = createReadOptions({ imageBits: 12 });
    const data = await load(files, options);
    const schema = buildSchema(computeStatistics(data, options), options);
    const rows = await loadOne('new.tif', fixture('16-bit.tif'), predictionReadOptions(schema));
    expect(pixelsOf(rows, 0)).toEqual(pixelsOf(data.train, 0));
  });

  test('are refused if a pixel takes more bits than the job says', async () => {
    await expect(load(files, { imageBits: 10 })).rejects.toThrow('1.png has a pixel of 4004, which takes over 10 bits');
  });
});

describe('what is not read is counted:', () => {
  test('other files and folders, but for hidden ones', async () => {
    const image = greyPng(0);
    const { train } = await load({
      'train/a/1.png': image,
      'train/a/2.bmp': 'BM',
      'train/a/.DS_Store': '',
      'train/b/1.png': image,
      'train/b/scan': '',
      'test/b/1.png': image,
      'val/b/1.png': image,
    });
    expect(train.warnings).toEqual([
      expect.stringMatching(/^Skipped 2 files and 1 folder in .*: val, train.a.2\.bmp, train.b.scan\.$/),
    ]);
  });

  test('files beside a table', async () => {
    const { train } = await load({ 'train.csv': 'x,y\n1,a\n', 'dev.csv': '' });
    expect(train.warnings).toEqual([expect.stringMatching(/^Skipped 1 file in .*: dev\.csv\.$/)]);
  });

  test('further pages and frames', async () => {
    const { train } = await load({ 'a/1.tif': fixture('pages.tif'), 'b/1.webp': fixture('animated.webp') });
    expect(train.warnings).toEqual([expect.stringContaining('Only the first page or frame is read of 2 images')]);
  });
});

describe('a bad image is refused by name:', () => {
  test.each(['raw.tif', 'lzw.tif', 'lossy.webp', 'lossless.webp'])('%s, cut short', async (name) => {
    await expect(loadOne(name, fixture(name).subarray(0, 60))).rejects.toThrow(`${name} is not a whole`);
  });

  test('signed pixels that the decoder would clip', async () => {
    await expect(loadOne('scan.tif', fixture('negative.tif'))).rejects.toThrow('scan.tif has negative pixels');
  });

  test('text that is named like an image', async () => {
    await expect(load({ 'a/1.png': '<html>' })).rejects.toThrow('1.png is not a PNG, JPEG, TIFF or WebP image');
  });

  test('a WebP file that claims 268 megapixels', async () => {
    const bytes = Buffer.from(fixture('lossless.webp'));
    // After the lossless signature come 14 bits each for the width and the height, less one.
    bytes.writeUint32LE(16382 + 16382 * 2 ** 14, 21);
    await expect(loadOne('huge.webp', bytes)).rejects.toThrow('huge.webp claims to be 16383 x 16383, and the limit is');
  });

  test('a TIFF file that claims 400 megapixels', async () => {
    const bytes = Buffer.from(fixture('lzw.tif'));
    const firstEntry = bytes.readUint32LE(4) + 2;
    // An entry has 12 bytes, with its value at 8. The first two are the width and the height.
    for (const entry of [0, 1]) bytes.writeUint16LE(20000, firstEntry + 12 * entry + 8);
    await expect(loadOne('huge.tif', bytes)).rejects.toThrow('huge.tif claims to be 20000 x 20000, and the limit is');
  });
});
