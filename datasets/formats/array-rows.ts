import { inputError } from '../../shared/errors.js';
import { range } from '../../shared/records.js';
import { countOf } from '../../shared/tensor.js';
import type { Reading } from '../options.js';
import type { Dense, Rows, Table } from '../rows.js';
import { TableBuilder } from '../tables/builder.js';
import { numbered } from '../tables/roles.js';
import type { NdArray } from './array.js';

/** One for each row. A column of them will do, and so will one-hot rows. */
function labelsIn({ name, shape: [count, width = 1, ...more], values }: NdArray): ArrayLike<number | string> {
  if (width === 1 && more.length === 0) return values;
  return range(count).map((row) => {
    const cells = range(width).map((column) => values[row * width + column]);
    if (more.length === 0 && cells.includes(1) && cells.filter(Boolean).length === 1) return cells.indexOf(1);
    throw inputError(`${name}, row ${row + 1}: it must be one label, or a 1 among zeros.`);
  });
}

function tableOf({ name, shape, values }: NdArray, labels: ArrayLike<unknown> | undefined, options: Reading): Table {
  const [count, width = 1] = shape;
  // Rows to predict may come as an array although the model learned from named columns.
  const known = [options.only, options.columns].find((each) => each?.length === width);
  const names = [...(known ?? numbered('x', width)), ...(labels ? [options.label || 'label'] : [])];
  const placeOf = (row: number) => `${name}, row ${row + 1}`;
  const builder = new TableBuilder({ source: name, names, where: name, mark: '.', placeOf }, options);
  const cells: unknown[] = [];
  for (let row = 0; row < count; row++) {
    for (let column = 0; column < width; column++) cells[column] = values[row * width + column];
    if (labels) cells[width] = labels[row];
    builder.add(cells, row);
  }
  return { ...builder.finish(), array: true };
}

const shades = Float32Array.from(range(256), (byte) => byte / 255);

/** `pixels` hold one image after another, each as `[channels, height, width]` unless its channels come last. */
export function imagesOf(
  source: string,
  shape: readonly number[],
  pixels: ArrayLike<number>,
  labels: readonly string[],
  channelsLast = false,
): Dense {
  const channels = shape[0];
  const area = shape[1] * shape[2];
  const bytes = pixels instanceof Uint8Array;
  const [planeStep, step] = channelsLast ? [1, channels] : [area, 1];
  return {
    source,
    kind: 'image',
    shape,
    labels,
    write(row, target, offset) {
      for (let channel = 0; channel < channels; channel++) {
        const from = row * channels * area + channel * planeStep;
        const to = offset + channel * area;
        if (bytes) for (let i = 0; i < area; i++) target[to + i] = shades[pixels[from + i * step]];
        else for (let i = 0; i < area; i++) target[to + i] = pixels[from + i * step];
      }
    },
  };
}

/** A matrix is a table, whose last column is the label if there is no other. More axes are images. */
export function rowsOfArrays(features: NdArray, given: NdArray | undefined, options: Reading): Rows {
  const { name, values } = features;
  const [count, ...sides] = features.shape;
  const labels = given && labelsIn(given);
  if (count === undefined) throw inputError(`${name} is a single value, and not rows.`);
  if (labels && labels.length !== count)
    throw inputError(`${name} has ${count} rows, but ${given.name} has ${labels.length} labels.`);
  if (sides.length < 2) return tableOf(features, labels, options);

  if (sides.length > 3 || Array.isArray(values))
    throw inputError(`${name} has the shape [${features.shape}]. Images are numbers, with two or three axes each.`);
  if (!labels && !options.unlabelled) throw inputError(`${name} has no labels beside it.`);
  const odd = values instanceof Uint8Array ? -1 : (values as Float32Array).findIndex((x) => !Number.isFinite(x));
  if (odd >= 0) throw inputError(`${name}, image ${Math.floor(odd / countOf(sides)) + 1}: it holds NaN or infinity.`);
  const names = range(count).map((row) => String(labels?.[row] ?? ''));
  const gap = names.findIndex((label) => /^(NaN|-?Infinity)$/.test(label));
  if (gap >= 0) throw inputError(`${given?.name}, row ${gap + 1}: the label is missing.`);
  const isChannels = (length: number) => [1, 3, 4].includes(length);
  const last = sides.length === 3 && isChannels(sides[2]) && !isChannels(sides[0]);
  const shape = sides.length === 2 ? [1, ...sides] : last ? [sides[2], sides[0], sides[1]] : sides;
  return imagesOf(name, shape, values as ArrayLike<number>, names, last);
}
