// Each file here unpacks to 5 GiB, past the limit on any file. So an error that names another cause shows that the
// reader stopped early.
import { join } from 'node:path';
import { constants, crc32, deflateRawSync, gzipSync } from 'node:zlib';
import { encode } from 'fast-png';
import { zipSync } from 'fflate';
import { expect, test } from 'vitest';
import { inMemoryFile } from '../../datasets/data-file.js';
import { readCsv } from '../../datasets/formats/csv.js';
import { loadDataset } from '../../datasets/node/load.js';
import { loadTexts } from '../../datasets/node/load-texts.js';
import { createReadOptions } from '../../datasets/read-options.js';
import { idxFile, scratch } from '../support/files.js';

const MIB = 2 ** 20;
const repeat = (bytes, times) => Buffer.concat(Array(times).fill(bytes));
const mebibyteOf = (padding) => Buffer.alloc(MIB - (MIB % padding.length), padding);

/** A gzip file may be several, end to end. */
const paddedGzip = (start, padding) => Buffer.concat([gzipSync(start), repeat(gzipSync(mebibyteOf(padding)), 5120)]);

/** A flushed DEFLATE block can be repeated. */
function paddedDeflate(start, mebibytes) {
  const block = (bytes) => deflateRawSync(bytes, { finishFlush: constants.Z_FULL_FLUSH });
  return Buffer.concat([block(start), repeat(block(Buffer.alloc(MIB)), mebibytes), deflateRawSync('')]);
}

function npy(shape, data) {
  const header = `{'descr': '|u1', 'fortran_order': False, 'shape': (${shape},), }\n`;
  return Buffer.concat([
    Buffer.from(`\x93NUMPY\x01\0${String.fromCharCode(header.length)}\0${header}`, 'latin1'),
    data,
  ]);
}
const SMALL_NPY = npy('10, 3', Buffer.alloc(30));

/** An `.npz` file whose one array is padded to 3 GiB, and whose index gives its size as `claimedBytes`. */
function paddedNpz(claimedBytes) {
  const zip = Buffer.from(zipSync({ 'x.npy': paddedDeflate(SMALL_NPY, 3072) }, { level: 0 }));
  const index = zip.lastIndexOf('PK\x01\x02');
  const DEFLATED = 8;
  zip.writeUint16LE(DEFLATED, index + 10);
  zip.writeUint32LE(claimedBytes, index + 24);
  return zip;
}

/** A PNG file of one pixel, with one more chunk after its header. */
function paddedPng(type, prefix) {
  const png = encode({ width: 1, height: 1, channels: 1, data: Uint8Array.of(0) });
  const body = Buffer.concat([Buffer.from(`${type}${prefix}\x78\x9c`, 'latin1'), paddedDeflate('', 5120)]);
  const chunk = Buffer.concat([Buffer.alloc(4), body, Buffer.alloc(4)]);
  chunk.writeUint32BE(body.length - 4);
  chunk.writeUint32BE(crc32(body), chunk.length - 4);
  return Buffer.concat([png.subarray(0, 33), chunk, png.subarray(33)]);
}

const pathOf = (name, content) => join(scratch({ [name]: content }), name);
const load = (name, content) =>
  loadDataset(pathOf(name, content), createReadOptions({ unlabelled: true, header: true }));

test.each([
  ['padded.npy.gz', () => paddedGzip(SMALL_NPY, '\0'), 'and it holds more'],
  ['padded.idx.gz', () => paddedGzip(idxFile([1, 1, 2], [0, 0]), '\0'), 'and it holds more'],
  ['huge.npy.gz', () => paddedGzip(npy('1000000, 1000000', Buffer.alloc(0)), '\0'), 'By its header'],
  ['padded.npz', () => paddedNpz(3 * 2 ** 30), 'and it holds more'],
  ['understated.npz', () => paddedNpz(SMALL_NPY.length), 'a damaged zip file'],
  ['pixels.png', () => paddedPng('IDAT', ''), 'unpacks to more than an image of 1 x 1 needs'],
  ['profile.png', () => paddedPng('iCCP', 'name\0\0'), 'unpacks to more than an image of 1 x 1 needs'],
  ['blank.csv.gz', () => paddedGzip('', '\n'), 'has no rows'],
  ['trailing.csv.gz', () => paddedGzip('x,y\n1,2\n', '\n'), 'millions of blank lines'],
  ['headers.csv.gz', () => paddedGzip('x,y\n1,2\n', 'x,y\n'), 'little but its header'],
  ['blank.jsonl.gz', () => paddedGzip('', '\r\n'), 'millions of blank lines'],
  ['spaces.json.gz', () => paddedGzip('[{"x": 1},', ' '), 'millions of blank lines'],
])('%s is refused early', async (name, createContent, problem) => {
  await expect(load(name, createContent())).rejects.toMatchObject({
    code: 'input',
    message: expect.stringContaining(problem),
  });
});

test('gzipped Parquet is refused once it is 100 times its size', async () => {
  const content = Buffer.concat([gzipSync('PAR1'), repeat(gzipSync(Buffer.alloc(MIB)), 100)]);
  await expect(load('a.parquet.gz', content)).rejects.toThrow('unpacks to over 100 times its size');
});

test("a language model's records, and bytes that an app hands over, have the same guard", async () => {
  const bytes = paddedGzip('x,y\n1,2\n', '\n');
  await expect(loadTexts({ path: pathOf('a.jsonl.gz', bytes) })).rejects.toThrow('millions of blank lines');
  await expect(readCsv(inMemoryFile({ name: 'a', bytes }), createReadOptions())).rejects.toThrow('millions of blank');
});

test('an array that is all zeros loads, however well it compresses', async () => {
  const start = npy('80, 1024, 1024', Buffer.alloc(0));
  const { train } = await load('a.npy.gz', Buffer.concat([gzipSync(start), repeat(gzipSync(Buffer.alloc(MIB)), 80)]));
  expect(train.labels).toHaveLength(80);
});

test("a spreadsheet's million empty rows are skipped", async () => {
  const { train } = await load('a.csv.gz', gzipSync(`x,y\r\n1,2\r\n3,4\r\n${',\r\n'.repeat(2 ** 20)}`));
  expect(train.labels).toHaveLength(2);
});

test('a large PNG file that is honest loads', async () => {
  const data = Uint16Array.from({ length: 4 * 128 * 128 }, (_, i) => Math.sin(i) * 1e9);
  const { train } = await load('a.png', encode({ width: 128, height: 128, channels: 4, depth: 16, data }));
  expect(train.shape).toEqual([3, 128, 128]);
});
