import { execFileSync } from 'node:child_process';
import { rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { afterEach, expect, test, vi } from 'vitest';
import { EmbeddedFileReader } from '../../datasets/node/embedded-file-reader.js';
import { openFile } from '../../datasets/node/files.js';
import { loadDataset } from '../../datasets/node/load.js';
import { BUFFER_BYTES, PixelStore } from '../../datasets/node/pixel-store.js';
import { readRawTable } from '../../datasets/node/raw-tables.js';
import { createReadOptions } from '../../datasets/read-options.js';
import { resolveJob } from '../../jobs/resolve.js';
import { range } from '../../shared/math.js';
import { packagePath, readInput } from '../../shared/node/files.js';
import { loadPopulation } from '../../simulations/client-datasets.js';
import { filesUnder, scratch } from '../support/files.js';
import { greyPng } from '../support/images.js';

afterEach(() => vi.unstubAllEnvs());

/** A store that has had to go to disk, with images of several shapes, as bytes and as floats. */
function fillStore() {
  const images = range(7).map((i) => {
    const length = BUFFER_BYTES / 8 + i;
    return { shape: [1, 1, length], pixels: new (i % 3 ? Float32Array : Uint8Array)(length).fill(i).fill(9, -i - 1) };
  });
  const store = new PixelStore('scans');
  for (const image of images) store.add(image);
  return { store, images };
}

test('a store gives back each image, and leaves no file that could be opened', () => {
  const cache = scratch();
  vi.stubEnv('XDG_CACHE_HOME', cache);
  const { store, images } = fillStore();
  for (const index of [6, 0, 3, 1, 5, 2, 4]) {
    const { shape, pixels } = store.read(index);
    expect(shape).toEqual(images[index].shape);
    expect(Buffer.from(pixels.buffer).equals(Buffer.from(images[index].pixels.buffer))).toBe(true);
  }
  expect(filesUnder(cache)).toEqual([]);
});

test('a store takes the temporary folder if it has no cache folder, and says what to do if it has neither', () => {
  const file = join(scratch({ file: '' }), 'file');
  vi.stubEnv('XDG_CACHE_HOME', file);
  expect(fillStore().store.read(1).pixels[0]).toBe(1);
  for (const name of ['TMPDIR', 'TEMP']) vi.stubEnv(name, file);
  expect(fillStore).toThrow(/Cannot keep the decoded images of scans in .* Set XDG_CACHE_HOME/);
});

const SIDE = 512;
const writeShades = (count) =>
  scratch(Object.fromEntries(range(count).map((i) => [`${i % 2}/${i}.png`, greyPng(i, 2, 2)])));

test('a run keeps the images that it read, if their files change or vanish', async () => {
  const folder = writeShades(20);
  const { train } = await loadDataset(folder, createReadOptions({ image: [1, SIDE, SIDE] }));
  rmSync(join(folder, '1'), { recursive: true });
  writeFileSync(join(folder, '0', '10.png'), greyPng(200, 2, 2));
  const readShade = (row) => {
    const pixels = new Float32Array(SIDE * SIDE);
    train.write(row, pixels, 0);
    return Math.round(255 * pixels.at(-1));
  };
  expect([1, 10].map(readShade)).toEqual([10, 1]);
});

test("a simulation's worker refuses images that have changed since the server read them", async () => {
  const path = writeShades(20);
  const { job } = await resolveJob({ data: { path }, clients: { count: 2 } });
  const { digest: serverDigest } = await loadPopulation(job);
  expect((await loadPopulation(job, { serverDigest })).clients.size).toBe(2);
  rmSync(join(path, '1', '1.png'));
  await expect(loadPopulation(job, { serverDigest })).rejects.toThrow(`The data in ${path} has changed`);
});

/** The bytes of array buffers that a process still holds once it has loaded a folder. */
function measureHeldBytes(folder) {
  const toUrl = (file) => JSON.stringify(pathToFileURL(packagePath('dist', 'datasets', file)).href);
  const script = `
    const { loadDataset } = await import(${toUrl('node/load.js')});
    const { createReadOptions } = await import(${toUrl('read-options.js')});
    globalThis.data = await loadDataset(process.argv[1], createReadOptions({ image: [1, ${SIDE}, ${SIDE}] }));
    gc();
    console.log(process.memoryUsage().arrayBuffers);`;
  const flags = ['--expose-gc', '--no-concurrent-array-buffer-sweeping', '--input-type=module', '-e', script];
  return Number(execFileSync(process.execPath, [...flags, folder]));
}

test('a process does not hold the pixels of a folder that it has loaded', () => {
  const count = (5 * BUFFER_BYTES) / SIDE ** 2;
  expect(measureHeldBytes(writeShades(count))).toBeLessThan(2 * BUFFER_BYTES);
});

test("a Parquet file's images are not held with its table, and can be read in any order", async () => {
  const fixture = (name) => packagePath('test', 'fixtures', 'images', name);
  const { rows, names } = await readRawTable(await openFile(fixture('hugging-face.parquet')));
  const cells = rows.map((row) => row.cells[names.indexOf('image')]);
  expect(JSON.stringify(cells)).not.toContain('bytes');
  const reader = new EmbeddedFileReader();
  for (const [row, name] of [
    [2, 'turned-3.png'],
    [0, 'lossless.webp'],
    [1, 'raw.tif'],
  ])
    expect([...(await reader.read(cells[row]))]).toEqual([...(await readInput(fixture(name)))]);
});
