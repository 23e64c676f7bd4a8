import { range } from '../../shared/math.js';
import { countGroups } from '../graph/convolution.js';
import type { OpOf, SlidingWindow } from '../graph/ir.js';
import { type Dim, divideDims, multiplyDims, requireFixedDim, type Shape } from '../graph/shape.js';
import { gatherRuns } from './gather-runs.js';
import type { OnnxModelBuilder } from './onnx-builder.js';
import { suitsWinograd, WinogradLowering } from './winograd.js';

/** An argument of a window op. `value` gives its ONNX name, in the batch-last layout or in the graph's own. */
export interface WindowOperand {
  readonly shape: Shape;
  value(batchLast: boolean): string;
}

/** An ONNX value, and the shape to read it in. */
type ShapedValue = readonly [value: string, shape: Shape];

/** Emits a convolution, a pooling or one of their gradients. An image that it gives is batch-last. */
export function lowerWindowOp(
  model: OnnxModelBuilder,
  op: OpOf<'conv' | 'convImageGradient' | 'convFilterGradient' | 'pool' | 'poolGradient'>,
  shape: Shape,
  [a, b]: readonly WindowOperand[],
): string {
  const between = (image: Shape, out: Shape) => new ConvPoolLowering(model, op.window, image, out);
  const convolving = (image: Shape, out: Shape, filters: Shape) =>
    'fastMath' in op && op.fastMath && suitsWinograd(op.window, image, filters)
      ? new WinogradLowering(model, image, filters)
      : between(image, out);
  switch (op.kind) {
    case 'conv':
      return convolving(a.shape, shape, b.shape).conv(a.value(true), b.value(false), b.shape);
    case 'convImageGradient':
      return convolving(shape, a.shape, b.shape).convImageGradient(a.value(true), b.value(false), b.shape);
    case 'convFilterGradient':
      return convolving(b.shape, a.shape, shape).convFilterGradient(a.value(true), b.value(true), shape);
    case 'pool':
      return between(a.shape, shape).pool(op.f, a.value(true));
    case 'poolGradient':
      return between(shape, a.shape).poolGradient(op.f, a.value(true), b.value(true));
  }
}

/**
 * Convolution and pooling on images laid out batch-last, `[channels, height, width, batch]`.
 *
 * ONNX Runtime has no gradient kernels, and its Conv and MaxPool work one small image at a time. With the batch last, a
 * pixel of every image is one contiguous run, so unfolding windows is a Gather of whole runs, a convolution and each of
 * its gradients is one large Gemm, and pooling is element-wise.
 */
class ConvPoolLowering {
  readonly #model: OnnxModelBuilder;
  readonly #batch: Dim;
  readonly #channels: Dim;
  readonly #imageSize: number[];
  readonly #outputSize: number[];
  readonly #pixelCount: number;
  readonly #outputPositions: number;
  /**
   * The pixel under each tap (element) of the window, at each output position. The index `#pixelCount` means padding.
   */
  readonly #taps: number[][];

  /** The shapes are the graph's own: `[batch, channels, height, width]`. */
  constructor(model: OnnxModelBuilder, { size, stride, padding }: SlidingWindow, image: Shape, out: Shape) {
    this.#model = model;
    this.#batch = image[0];
    this.#channels = image[1];
    this.#imageSize = image.slice(2).map((side) => requireFixedDim(side, 'An image side'));
    this.#outputSize = out.slice(2).map((side) => requireFixedDim(side, 'An image side'));
    const [height, width] = this.#imageSize;
    const [outHeight, outWidth] = this.#outputSize;
    this.#pixelCount = height * width;
    this.#outputPositions = outHeight * outWidth;
    this.#taps = range(size * size).map((tap) =>
      range(this.#outputPositions).map((position) => {
        const row = Math.floor(position / outWidth) * stride - padding + Math.floor(tap / size);
        const column = (position % outWidth) * stride - padding + (tap % size);
        return row >= 0 && row < height && column >= 0 && column < width ? row * width + column : this.#pixelCount;
      }),
    );
  }

  conv(image: string, filters: string, filterShape: Shape): string {
    const matrices = this.#matrixShapes(filterShape);
    const out = this.#multiply([filters, matrices.filters], [this.#im2col(image), matrices.columns]);
    return this.#asOutput(out, filterShape[0]);
  }

  convImageGradient(gradient: string, filters: string, filterShape: Shape): string {
    const matrices = this.#matrixShapes(filterShape);
    return this.#col2im(this.#multiply([filters, matrices.filters], [gradient, matrices.output], { transA: 1 }));
  }

  convFilterGradient(gradient: string, image: string, filterShape: Shape): string {
    const matrices = this.#matrixShapes(filterShape);
    const out = this.#multiply([gradient, matrices.output], [this.#im2col(image), matrices.columns], { transB: 1 });
    return this.#model.reshape(out, filterShape);
  }

  pool(f: 'max' | 'mean', image: string): string {
    const pooled =
      f === 'max'
        ? this.#maximum(image)
        : this.#model.node(
            'Mean',
            this.#taps.map((tap) => this.#unfold(image, tap, 0)),
          );
    return this.#asOutput(pooled, this.#channels);
  }

  poolGradient(f: 'max' | 'mean', gradient: string, image: string): string {
    const model = this.#model;
    let remaining = model.reshape(gradient, [this.#channels, this.#outputPositions, this.#batch]);
    const tapGradients = this.#taps.map((tap, index) => {
      if (f === 'mean') return model.node('Mul', [remaining, model.constant('float32', 1 / this.#taps.length)]);
      if (index === this.#taps.length - 1) return remaining;
      // Each tap gets the gradient that earlier taps have left, so the first of equal maxima gets all of it.
      const isMaximum = model.node('Equal', [this.#unfold(image, tap, -Infinity), this.#maximum(image)]);
      const tapGradient = model.node('Mul', [remaining, model.cast(isMaximum, 'float32')]);
      remaining = model.node('Sub', [remaining, tapGradient]);
      return tapGradient;
    });
    return this.#col2im(model.node('Concat', tapGradients, { axis: 1 }));
  }

  #maximum(image: string): string {
    return this.#taps
      .map((tap) => this.#unfold(image, tap, -Infinity))
      .reduce((a, b) => this.#model.node('Max', [a, b]));
  }

  #asOutput(value: string, channels: Dim): string {
    return this.#model.reshape(value, [channels, ...this.#outputSize, this.#batch]);
  }

  /** A convolution is `output = filters columns`. With groups, each of the three is a stack of matrices. */
  #matrixShapes(filterShape: Shape): Record<'filters' | 'columns' | 'output', Shape> {
    const groups = countGroups([this.#batch, this.#channels], filterShape);
    const stack = groups > 1 ? [groups] : [];
    const filtersPerGroup = divideDims(filterShape[0], groups) as Dim;
    const valuesPerFilter = multiplyDims(filterShape.slice(1));
    const positions = multiplyDims([this.#outputPositions, this.#batch]);
    return {
      filters: [...stack, filtersPerGroup, valuesPerFilter],
      columns: [...stack, valuesPerFilter, positions],
      output: [...stack, filtersPerGroup, positions],
    };
  }

  #multiply(a: ShapedValue, b: ShapedValue, transposes: { transA?: 1; transB?: 1 } = {}): string {
    const operands = [a, b].map(([value, shape]) => this.#model.reshape(value, shape));
    // The standard MatMul takes stacks but no transposes.
    return this.#model.node(a[1].length === 2 ? 'Gemm' : 'com.microsoft.FusedMatMul', operands, transposes);
  }

  /** [channels, taps x output positions, batch] */
  #im2col(image: string): string {
    return this.#unfold(image, this.#taps.flat(), 0);
  }

  /** [channels, pixels.length, batch] */
  #unfold(image: string, pixels: number[], padding: number): string {
    return gatherRuns(this.#model, image, [this.#channels, this.#pixelCount, this.#batch], pixels, padding);
  }

  /** The adjoint of unfolding, also as a Gather: each pixel fetches the entries that came from it, and adds them up. */
  #col2im(columns: string): string {
    const model = this.#model;
    const entries = this.#taps.flat();
    const sources = range(this.#pixelCount).map((): number[] => []);
    for (const [entry, pixel] of entries.entries()) sources[pixel]?.push(entry);
    const maxSources = sources.reduce((longest, { length }) => Math.max(longest, length), 1);
    const indices = range(maxSources).flatMap((sourceIndex) =>
      sources.map((list) => list[sourceIndex] ?? entries.length),
    );
    let image = gatherRuns(model, columns, [this.#channels, entries.length, this.#batch], indices);
    if (maxSources > 1) {
      const stacked = model.reshape(image, [this.#channels, maxSources, multiplyDims([this.#pixelCount, this.#batch])]);
      image = model.node('ReduceSum', [stacked, model.constant('int64', [1])]);
    }
    return model.reshape(image, [this.#channels, ...this.#imageSize, this.#batch]);
  }
}
