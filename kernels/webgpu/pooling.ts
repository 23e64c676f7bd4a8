import type { OpOf, SlidingWindow } from '../graph/ir.js';
import { type Dim, multiplyDims, type Shape, sameDim } from '../graph/shape.js';
import { LOWEST_ORDER_KEY, ORDER_KEY_FUNCTIONS } from './order-key.js';
import { type ElementReader, type KernelBody, perElementKernel, u32, unravel } from './wgsl.js';

const mergeBatchAndChannels = (shape: Shape): Shape => [multiplyDims(shape.slice(0, 2)), ...shape.slice(2)];

const poolingKernel = (count: Dim, statements: string): KernelBody => ({
  ...perElementKernel(count, statements),
  declarations: ORDER_KEY_FUNCTIONS,
});

/** Runs `statements` for each `pixel` of `plane` under the window at (y, x). */
function eachPixel({ size, stride, padding }: SlidingWindow, [, , height, width]: Shape, statements: string): string {
  return `
  for (var tap = 0u; tap < ${size * size}u; tap++) {
    let row = y * ${stride}u + tap / ${size}u - ${padding}u;
    let column = x * ${stride}u + tap % ${size}u - ${padding}u;
    let pixel = (plane * ${u32(height)} + row) * ${u32(width)} + column;
    if (row < ${u32(height)} && column < ${u32(width)}) { ${statements} }
  }`;
}

export function poolKernel({ f, window }: OpOf<'pool'>, image: Shape, out: Shape, read: ElementReader): KernelBody {
  const [plane, y, x] = unravel('i', mergeBatchAndChannels(out));
  const accumulate =
    f === 'max'
      ? `result = max(result, toOrderKey(${read('pixel')}));`
      : `result += ${read('pixel')} / ${window.size ** 2}.0;`;
  return poolingKernel(
    multiplyDims(out),
    `
  let plane = ${plane}; let y = ${y}; let x = ${x};
  var result = ${f === 'max' ? LOWEST_ORDER_KEY : '0.0'};
  ${eachPixel(window, image, accumulate)}
  put(i, ${f === 'max' ? 'fromOrderKey(result)' : 'result'});`,
  );
}

/** For windows that tile the image exactly: a thread takes one window, and finds its maximum once. */
function tiledMaxGradient(
  size: number,
  image: Shape,
  out: Shape,
  [gradient, read]: readonly ElementReader[],
): KernelBody {
  const eachTap = `for (var tap = 0u; tap < ${size * size}u; tap++)`;
  const pixel = `corner + tap / ${size}u * ${u32(image[3])} + tap % ${size}u`;
  return poolingKernel(
    multiplyDims(out),
    `
  let corner = (i / ${u32(out[3])} * ${u32(image[3])} + i % ${u32(out[3])}) * ${size}u;
  var best = 0u;
  var winner = 0u;
  ${eachTap} { let key = toOrderKey(${read(pixel)}); if (key > best) { best = key; winner = tap; } }
  let incoming = ${gradient('i')};
  ${eachTap} { put(${pixel}, select(0.0, incoming, tap == winner)); }`,
  );
}

/**
 * Each pixel's thread gathers the gradient from the windows that cover it, so no two threads write the same element.
 */
export function poolGradientKernel(
  { f, window }: OpOf<'poolGradient'>,
  image: Shape,
  out: Shape,
  [gradient, read]: readonly ElementReader[],
): KernelBody {
  const { size, stride, padding } = window;
  const isTiled =
    stride === size && padding === 0 && [2, 3].every((axis) => sameDim(image[axis], multiplyDims([out[axis], size])));
  if (f === 'max' && isTiled) return tiledMaxGradient(size, image, out, [gradient, read]);
  const [plane, row, column] = unravel('i', mergeBatchAndChannels(image));
  const loopOverWindows = (name: string, position: string, axis: number) =>
    `for (var ${name} = (max(${position} + ${padding + stride}u, ${size}u) - ${size}u) / ${stride}u; ` +
    `${name} < min((${position} + ${padding}u) / ${stride}u + 1u, ${u32(out[axis])}); ${name}++)`;
  const incoming = gradient(`(plane * ${u32(out[2])} + y) * ${u32(out[3])} + x`);
  const ifWinner = `
    var best = 0u;
    var winner = 0u;
    ${eachPixel(window, image, `let key = toOrderKey(${read('pixel')}); if (key > best) { best = key; winner = pixel; }`)}
    if (winner == i) { sum += ${incoming}; }`;
  return poolingKernel(
    multiplyDims(image),
    `
  let plane = ${plane};
  var sum = 0.0;
  ${loopOverWindows('y', row, 2)} {
    ${loopOverWindows('x', column, 3)} { ${f === 'max' ? ifWinner : `sum += ${incoming} / ${size ** 2}.0;`} }
  }
  put(i, sum);`,
  );
}
