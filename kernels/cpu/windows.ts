import { range } from '../../shared/records.js';
import type { Window } from '../graph/ir.js';
import { type Dim, fixed, product, type Shape } from '../graph/shape.js';
import type { OnnxModel } from './onnx.js';

/**
 * Convolution and pooling on images laid out batch-last, `[channels, height, width, batch]`.
 *
 * ONNX Runtime has no gradient kernels, and its Conv and MaxPool work one small image at a time. With the batch last, a
 * pixel of every image is one contiguous run, so unfolding windows is a Gather of whole runs, a convolution and each of
 * its gradients is one large Gemm, and pooling is element-wise.
 */
export class Windows {
  readonly #model: OnnxModel;
  readonly #batch: Dim;
  readonly #channels: Dim;
  readonly #imageSides: number[];
  readonly #outSides: number[];
  readonly #pixels: number;
  readonly #places: number;
  /** For each tap of the window, and each place of the window, the pixel under it; `#pixels` stands for padding. */
  readonly #taps: number[][];

  /** The shapes are the graph's own: `[batch, channels, height, width]`. */
  constructor(model: OnnxModel, { size, stride, padding }: Window, image: Shape, out: Shape) {
    this.#model = model;
    [this.#batch, this.#channels] = image;
    this.#imageSides = image.slice(2).map((side) => fixed(side, 'An image side'));
    this.#outSides = out.slice(2).map((side) => fixed(side, 'An image side'));
    const [height, width] = this.#imageSides;
    const [outHeight, outWidth] = this.#outSides;
    this.#pixels = height * width;
    this.#places = outHeight * outWidth;
    this.#taps = range(size * size).map((tap) =>
      range(this.#places).map((place) => {
        const row = Math.floor(place / outWidth) * stride - padding + Math.floor(tap / size);
        const column = (place % outWidth) * stride - padding + (tap % size);
        return row >= 0 && row < height && column >= 0 && column < width ? row * width + column : this.#pixels;
      }),
    );
  }

  conv(image: string, filters: string, outChannels: Dim): string {
    const out = this.#model.node('Gemm', [this.#filterMatrix(filters, outChannels), this.#columns(image)]);
    return this.#asOutput(out, outChannels);
  }

  convImageGradient(gradient: string, filters: string, outChannels: Dim): string {
    const operands = [this.#filterMatrix(filters, outChannels), this.#gradientMatrix(gradient, outChannels)];
    return this.#fold(this.#model.node('Gemm', operands, { transA: 1 }));
  }

  convFilterGradient(gradient: string, image: string, filters: Shape): string {
    const operands = [this.#gradientMatrix(gradient, filters[0]), this.#columns(image)];
    return this.#model.reshape(this.#model.node('Gemm', operands, { transB: 1 }), filters);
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
    let left = model.reshape(gradient, [this.#channels, this.#places, this.#batch]);
    const shares = this.#taps.map((tap, index) => {
      if (f === 'mean') return model.node('Mul', [left, model.constant('float32', 1 / this.#taps.length)]);
      if (index === this.#taps.length - 1) return left;
      // Each tap takes what earlier taps have left, so the first of equal maxima takes all.
      const won = model.node('Equal', [this.#unfold(image, tap, -Infinity), this.#maximum(image)]);
      const share = model.node('Mul', [left, model.cast(won, 'float32')]);
      left = model.node('Sub', [left, share]);
      return share;
    });
    return this.#fold(model.node('Concat', shares, { axis: 1 }));
  }

  #maximum(image: string): string {
    return this.#taps
      .map((tap) => this.#unfold(image, tap, -Infinity))
      .reduce((a, b) => this.#model.node('Max', [a, b]));
  }

  #asOutput(value: string, channels: Dim): string {
    return this.#model.reshape(value, [channels, ...this.#outSides, this.#batch]);
  }

  #filterMatrix(filters: string, outChannels: Dim): string {
    return this.#model.reshape(filters, [outChannels, product([this.#channels, this.#taps.length])]);
  }

  #gradientMatrix(gradient: string, outChannels: Dim): string {
    return this.#model.reshape(gradient, [outChannels, product([this.#places, this.#batch])]);
  }

  /** [channels x taps, places x batch] */
  #columns(image: string): string {
    const shape = [product([this.#channels, this.#taps.length]), product([this.#places, this.#batch])];
    return this.#model.reshape(this.#unfold(image, this.#taps.flat(), 0), shape);
  }

  /** [channels, pixels.length, batch] */
  #unfold(image: string, pixels: number[], padding: number): string {
    return this.#gatherRuns(image, this.#pixels, pixels, padding);
  }

  /** The adjoint of unfolding, also as a Gather: each pixel fetches the entries that came from it, and adds them up. */
  #fold(columns: string): string {
    const model = this.#model;
    const entries = this.#taps.flat();
    const sources = range(this.#pixels).map((): number[] => []);
    for (const [entry, pixel] of entries.entries()) sources[pixel]?.push(entry);
    const most = sources.reduce((longest, { length }) => Math.max(longest, length), 1);
    const indices = range(most).flatMap((turn) => sources.map((list) => list[turn] ?? entries.length));
    let image = this.#gatherRuns(columns, entries.length, indices, 0);
    if (most > 1) {
      const stacked = model.reshape(image, [this.#channels, most, product([this.#pixels, this.#batch])]);
      image = model.node('ReduceSum', [stacked, model.constant('int64', [1])]);
    }
    return model.reshape(image, [this.#channels, ...this.#imageSides, this.#batch]);
  }

  /** Picks runs from `[channels, runs, batch]`. The index `runs` picks a run of `filler`. */
  #gatherRuns(value: string, runs: number, indices: number[], filler: number): string {
    const model = this.#model;
    let table = model.reshape(value, [this.#channels, runs, this.#batch]);
    if (indices.includes(runs)) {
      const extra = model.node('Expand', [
        model.constant('float32', filler),
        model.shape([this.#channels, 1, this.#batch]),
      ]);
      table = model.node('Concat', [table, extra], { axis: 1 });
    }
    return model.node('Gather', [table, model.constant('int32', indices)], { axis: 1 });
  }
}
