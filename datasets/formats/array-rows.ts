import { inputError } from '../../shared/errors.js';
import { range } from '../../shared/math.js';
import { countElements } from '../../shared/tensor/tensor.js';
import { getResizedShape, type PlanarImage, resizeAndCrop, writeImage } from '../images/resize.js';
import type { ReadOptions } from '../read-options.js';
import type { Rows } from '../rows.js';
import { numberedNames } from '../tables/column-roles.js';
import { TableBuilder } from '../tables/table-builder.js';
import type { TableRows } from '../tables/table-types.js';
import type { NdArray } from './nd-array.js';

/** One label for each row, from a vector, a single column or one-hot rows. */
function decodeLabels({ name, shape: [count, width = 1, ...extraAxes], values }: NdArray): ArrayLike<number | string> {
  if (width === 1 && extraAxes.length === 0) return values;
  return range(count).map((row) => {
    const cells = range(width).map((column) => values[row * width + column]);
    if (extraAxes.length === 0 && cells.includes(1) && cells.filter(Boolean).length === 1) return cells.indexOf(1);
    throw inputError(`${name}, row ${row + 1}: it must be one label, or a 1 among zeros.`);
  });
}

function arrayToTable(
  { name, shape, values }: NdArray,
  labels: ArrayLike<unknown> | undefined,
  options: ReadOptions,
): TableRows {
  const [count, width = 1] = shape;
  // Rows to predict may come as an array although the model learned from named columns.
  const knownNames = [options.only, options.columns].find((each) => each?.length === width);
  const names = [...(knownNames ?? numberedNames('x', width)), ...(labels ? [options.label || 'label'] : [])];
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

/** `values` hold one image after another, each as `shape` unless its channels come last. */
function createImageReader(values: ArrayLike<number>, shape: readonly number[], channelsLast: boolean) {
  const [channels, height, width] = shape;
  const area = height * width;
  const size = channels * area;
  const isBytes = values instanceof Uint8Array;
  const [channelStride, pixelStride] = channelsLast ? [1, channels] : [area, 1];
  return (row: number): PlanarImage => {
    if (isBytes && pixelStride === 1) return { shape, pixels: values.subarray(row * size, (row + 1) * size) };
    const pixels = new (isBytes ? Uint8Array : Float32Array)(size);
    for (let channel = 0; channel < channels; channel++) {
      const from = row * size + channel * channelStride;
      for (let i = 0; i < area; i++) pixels[channel * area + i] = values[from + i * pixelStride];
    }
    return { shape, pixels };
  };
}

/** A matrix is a table, whose last column is the label if there is no other. More axes are images. */
export function arraysToRows(features: NdArray, labelArray: NdArray | undefined, options: ReadOptions): Rows {
  const { name, values } = features;
  const [count, ...exampleShape] = features.shape;
  const labels = labelArray && decodeLabels(labelArray);
  if (count === undefined) throw inputError(`${name} is a single value, and not rows.`);
  if (labels && labels.length !== count)
    throw inputError(`${name} has ${count} rows, but ${labelArray.name} has ${labels.length} labels.`);
  if (exampleShape.length < 2) return arrayToTable(features, labels, options);

  if (exampleShape.length > 3 || Array.isArray(values))
    throw inputError(`${name} has the shape [${features.shape}]. Images are numbers, with two or three axes each.`);
  if (!labels && !options.unlabelled) throw inputError(`${name} has no labels beside it.`);
  const nonFiniteIndex =
    values instanceof Uint8Array ? -1 : (values as Float32Array).findIndex((x) => !Number.isFinite(x));
  if (nonFiniteIndex >= 0)
    throw inputError(
      `${name}, image ${Math.floor(nonFiniteIndex / countElements(exampleShape)) + 1}: it holds NaN or infinity.`,
    );
  const labelNames = range(count).map((row) => String(labels?.[row] ?? ''));
  const missingRow = labelNames.findIndex((label) => /^(NaN|-?Infinity)$/.test(label));
  if (missingRow >= 0) throw inputError(`${labelArray?.name}, row ${missingRow + 1}: the label is missing.`);
  const isChannelCount = (length: number) => [1, 3, 4].includes(length);
  const channelsLast = exampleShape.length === 3 && isChannelCount(exampleShape[2]) && !isChannelCount(exampleShape[0]);
  let shape = exampleShape;
  if (exampleShape.length === 2) shape = [1, ...exampleShape];
  else if (channelsLast) shape = [exampleShape[2], exampleShape[0], exampleShape[1]];
  const { resize } = options;
  if (resize && !isChannelCount(shape[0]))
    throw inputError(`${name} has images of ${shape[0]} channels, and data.resize takes 1, 3 or 4.`);
  const readImage = createImageReader(values as ArrayLike<number>, shape, channelsLast);
  const modelShape = resize ? getResizedShape(options) : shape;
  return {
    source: name,
    kind: 'image',
    shape: modelShape,
    labels: labelNames,
    write(row, target, offset) {
      const image = readImage(row);
      writeImage(resize ? resizeAndCrop(image, modelShape, resize) : image, modelShape, target, offset);
    },
  };
}
