import { readFileSync } from 'node:fs';
import { encode } from 'fast-png';
import { describe, expect, test } from 'vitest';
import { arraysToRows } from '../../datasets/formats/array-rows.js';
import { loadDataset } from '../../datasets/node/load.js';
import { createReadOptions } from '../../datasets/read-options.js';
import { buildSchema, dataSchema, predictionReadOptions } from '../../datasets/schema.js';
import { computeStatistics } from '../../datasets/statistics.js';
import { packagePath } from '../../shared/node/files.js';
import { scratch } from '../support/files.js';
import { greyPng, pixelsOf } from '../support/images.js';

const cases = JSON.parse(readFileSync(packagePath('test', 'fixtures', 'images', 'resized.json')));
const fromBase64 = (text) => new Uint8Array(Buffer.from(text, 'base64'));
const bytesOf = (rows) => pixelsOf(rows, 0).map((value) => Math.round(255 * value));

describe.each(cases)('$source to $options.image, $options.resize', ({ source, options, interleaved, expected }) => {
  const [channels, height, width] = source;
  const data = fromBase64(interleaved);
  const png = encode({ width, height, channels, data });

  test("a file has torchvision's bytes, for training and for prediction", async () => {
    const folder = scratch({ 'a/1.png': png, 'b/1.png': png });
    const readOptions = createReadOptions(options);
    const dataset = await loadDataset(folder, readOptions);
    expect(bytesOf(dataset.train)).toEqual([...fromBase64(expected)]);
    const schema = dataSchema.parse(buildSchema(computeStatistics(dataset, readOptions), readOptions));
    const toPredict = await loadDataset(folder, predictionReadOptions(schema));
    expect(bytesOf(toPredict.train)).toEqual([...fromBase64(expected)]);
  });

  test("an array has torchvision's bytes", () => {
    const array = { name: 'x.npy', shape: [1, height, width, channels], values: data };
    const rows = arraysToRows(array, undefined, createReadOptions({ ...options, unlabelled: true }));
    expect(rows.shape).toEqual(options.image);
    expect(bytesOf(rows)).toEqual([...fromBase64(expected)]);
  });
});

test('data.image alone leaves an array as it is', () => {
  const array = { name: 'x.npy', shape: [1, 5, 5], values: new Uint8Array(25) };
  const rows = arraysToRows(array, undefined, createReadOptions({ image: [3, 8, 8], unlabelled: true }));
  expect(rows.shape).toEqual([1, 5, 5]);
});

test.each([
  [{ resize: { size: 8 } }, 'data.resize: it needs data.image'],
  [{ image: [1, 8, 9], resize: { size: 8 } }, 'data.resize.size: it is smaller than the 8 x 9'],
])('%j is refused', async (options, message) => {
  await expect(loadDataset(scratch({ 'a/1.png': greyPng(1) }), createReadOptions(options))).rejects.toThrow(message);
});
