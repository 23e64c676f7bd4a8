// Writes copies of one image, in two classes, in each of the layouts that Covey reads.
import { execFileSync } from 'node:child_process';
import { mkdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { range } from '../shared/math.js';
import { ensureTorchPython } from './python.js';

/** Writes a file into the data's folder, and returns its path. */
export type SaveFile = (name: string, content: string | Uint8Array) => string;

export const saveInto =
  (folder: string): SaveFile =>
  (name, content) => {
    const path = join(folder, name);
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(path, content);
    return path;
  };

export function writeClassFolders(save: SaveFile, image: Uint8Array, count: number, suffix = 'png'): void {
  for (const i of range(count)) save(`${i % 2}/${i}.${suffix}`, image);
}

export function writeLabelsFile(save: SaveFile, png: Uint8Array, count: number): void {
  for (const i of range(count)) save(`images/${i}.png`, png);
  save('labels.csv', ['file,label', ...range(count).map((i) => `${i}.png,${i % 2}`)].join('\n'));
}

const PARQUET_SCRIPT = `
import pyarrow, pyarrow.parquet, sys
image, count = open(sys.argv[1], "rb").read(), int(sys.argv[2])
table = pyarrow.table({"image": [{"bytes": image, "path": None}] * count, "label": [i % 2 for i in range(count)]})
pyarrow.parquet.write_table(table, sys.argv[1], row_group_size=100, use_dictionary=False, compression="none")`;

/** With 100 rows to a row group, as Hugging Face's `datasets` library writes images. */
export function writeParquet(save: SaveFile, image: Uint8Array, count: number): void {
  execFileSync(ensureTorchPython(['pyarrow']), ['-c', PARQUET_SCRIPT, save('images.parquet', image), String(count)]);
}
