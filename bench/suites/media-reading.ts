import { execFileSync } from 'node:child_process';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { encode } from 'fast-png';
import sharp from 'sharp';
import { CoveyError } from '../../shared/errors.js';
import { formatBytes } from '../../shared/format.js';
import { range } from '../../shared/math.js';
import { packagePath } from '../../shared/node/files.js';
import { SeededRandom } from '../../shared/random/seeded.js';
import { type SaveFile, saveInto, writeClassFolders, writeLabelsFile, writeParquet } from '../image-layouts.js';
import type { Measurement } from '../report.js';

const SIDE = 64;
const GROWTH = 10;

interface Input {
  readonly name: string;
  readonly kind: 'images' | 'ranking';
  readonly unit: string;
  /** The usual number of units. */
  readonly size: number;
  write(save: SaveFile, size: number): void;
}

async function listInputs(): Promise<Input[]> {
  const random = new SeededRandom('media');
  const noise = Uint8Array.from({ length: 3 * SIDE * SIDE }, () => random.below(256));
  const picture = () => sharp(noise, { raw: { width: SIDE, height: SIDE, channels: 3 } });
  const png = await picture().png().toBuffer();
  const deepNoise = Uint16Array.from({ length: SIDE * SIDE }, () => random.below(4096));
  const images = { kind: 'images', unit: 'images', size: 500 } as const;
  const inFolders = (name: string, suffix: string, content: Uint8Array): Input => ({
    ...images,
    name,
    write: (save, size) => writeClassFolders(save, content, size, suffix),
  });
  const writeSentence = () =>
    `The ${range(12)
      .map(() => `word${random.below(5000)}`)
      .join(' ')}.`;
  return [
    inFolders('TIFF', 'tif', await picture().tiff({ compression: 'lzw' }).toBuffer()),
    inFolders('WebP', 'webp', await picture().webp().toBuffer()),
    inFolders('16-bit PNG', 'png', encode({ width: SIDE, height: SIDE, channels: 1, depth: 16, data: deepNoise })),
    { ...images, name: 'Labels file', write: (save, size) => writeLabelsFile(save, png, size) },
    { ...images, name: 'Images in Parquet', write: (save, size) => writeParquet(save, png, size) },
    {
      name: 'Interaction log',
      kind: 'ranking',
      unit: 'clicks',
      size: 100_000,
      write(save, size) {
        const rows = range(size).map((i) => `u${random.below(size / 100)},i${random.below(2000)},${1.7e9 + i}`);
        save('clicks.csv', ['user,item,time', ...rows].join('\n'));
      },
    },
    {
      name: 'Documents',
      kind: 'ranking',
      unit: 'files',
      size: 300,
      write: (save, size) => range(size).map((i) => save(`${i}.txt`, range(60).map(writeSentence).join(' '))),
    },
  ];
}

function measure({ name, kind, write }: Input, size: number): { ms: number; addedBytes: number } {
  const folder = mkdtempSync(join(tmpdir(), 'covey-bench-'));
  try {
    write(saveInto(folder), size);
    const main = packagePath('dist', 'bench', 'media-reading-main.js');
    const result = JSON.parse(String(execFileSync(process.execPath, [main, kind, folder])));
    if (result.count < size) throw new CoveyError('failed', `${name}: only ${result.count} of ${size} were read.`);
    return result;
  } finally {
    rmSync(folder, { recursive: true });
  }
}

/** Each reader of images, logs and documents at ten times a usual size, against ten times its CPU time at that size. */
export default async function* benchMediaReading(): AsyncGenerator<Measurement> {
  for (const input of await listInputs()) {
    const { name, size, unit } = input;
    const usual = measure(input, size);
    const large = measure(input, GROWTH * size);
    yield {
      row: name,
      setup: `${GROWTH * size} ${unit}`,
      ours: large.ms,
      baselineName: `${GROWTH} times its time on ${size}`,
      theirs: GROWTH * usual.ms,
      note: `The peak of memory rose by ${formatBytes(usual.addedBytes)}, and then by ${formatBytes(large.addedBytes)}.`,
    };
  }
}
