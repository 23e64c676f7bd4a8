import { mkdirSync, mkdtempSync, readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { inject } from 'vitest';
import { range } from '../../shared/math.js';
import { sha256Sync } from '../../shared/node/hash.js';
import { SeededRandom } from '../../shared/random/seeded.js';

/** A fresh folder that holds `files`. It lasts until the suite ends. */
export function scratch(files = {}) {
  const folder = mkdtempSync(join(inject('scratchRoot'), 'dir-'));
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), content);
  }
  return folder;
}

export const filesUnder = (folder) =>
  readdirSync(folder, { recursive: true })
    .filter((name) => statSync(join(folder, name)).isFile())
    .sort();

/** The digest of every file, but for SQLite's own side files. */
export const snapshot = (folder) =>
  Object.fromEntries(
    filesUnder(folder)
      .filter((name) => !/-(wal|shm|journal)$/.test(name))
      .map((name) => [name, sha256Sync(readFileSync(join(folder, name)))]),
  );

/** Made-up measurements of three kinds of fruit, in columns of very different scale. */
export function fruitCsv(
  rows,
  seed,
  { columns = ['grams', 'acid', 'noise', 'fruit'], kinds = ['apple', 'lime', 'plum'] } = {},
) {
  const random = new SeededRandom('fruit', seed);
  const centres = { apple: [180, 0.004], lime: [60, 0.05], plum: [70, 0.008] };
  const lines = range(rows).map((row) => {
    const fruit = kinds[random.below(kinds.length)];
    const [grams, acid] = centres[fruit];
    const cells = {
      grams: grams + 15 * random.normal(),
      acid: acid + 0.005 * random.normal(),
      noise: random.normal(),
      fruit,
      farm: ['north', 'south', 'west'][row % 3],
    };
    return columns.map((name) => cells[name]).join(',');
  });
  return `${[columns.join(','), ...lines].join('\n')}\n`;
}

export function idxFile(shape, values) {
  const header = Buffer.alloc(4 + 4 * shape.length);
  header.set([0, 0, 8, shape.length]);
  for (const [axis, length] of shape.entries()) header.writeUint32BE(length, 4 + 4 * axis);
  return Buffer.concat([header, Uint8Array.from(values)]);
}

/** Made-up 16 x 16 images of three classes: noise, with one bright band whose height gives the class. */
export function bandImages(count, split) {
  const random = new SeededRandom('bands', split);
  const labels = range(count).map(() => random.below(3));
  const pixels = labels.flatMap((label) =>
    range(256).map((pixel) => random.below(100) + (Math.floor(pixel / 80) === label ? 150 : 0)),
  );
  return {
    [`${split}-images-idx3-ubyte`]: idxFile([count, 16, 16], pixels),
    [`${split}-labels-idx1-ubyte`]: idxFile([count], labels),
  };
}

/** A job on `fruit.csv` that draws on the seed everywhere: partition, cohort, batches and dropout. */
export const SEEDED_FRUIT_JOB = `
rounds: 4
model: { name: mlp, hidden: [16], batchNorm: true, dropout: 0.1 }
data: { path: fruit.csv, partition: { name: dirichlet, alpha: 1 } }
clients: { count: 8, perRound: 6 }
train: { batchSize: 8 }`;
