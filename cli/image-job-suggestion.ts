import type { ReadOptions } from '../datasets/read-options.js';
import type { Dataset } from '../datasets/rows.js';
import type { YamlMapping } from '../shared/yaml.js';

/** The depths of cameras and scanners. */
const USUAL_BITS = [10, 12, 14, 16];

/** The keys of a job's `data` that make every site read its images as these were read. Nothing for other data. */
export function suggestImageKeys(
  { train, test }: Dataset,
  options: ReadOptions,
): { keys: YamlMapping; notes: string[] } {
  if (train.kind !== 'image') return { keys: {}, notes: [] };
  // A table with other columns is read as images only in a job that gives their shape.
  const keys = train.label === undefined ? {} : { label: train.label, image: train.shape };
  const samples = [train, test].flatMap((rows) => (rows?.kind === 'image' && rows.largestSample) || []);
  if (samples.length === 0 || options.imageBits) return { keys, notes: [] };
  const largest = Math.max(...samples);
  const imageBits = USUAL_BITS.find((bits) => largest < 2 ** bits);
  const note = `The brightest pixel is ${largest}, so data.imageBits is ${imageBits}. Raise it if any site has deeper images.`;
  return { keys: { ...keys, imageBits }, notes: [note] };
}
