// Winograd's minimal filtering F(4 x 4, 3 x 3), after Lavin and Gray, "Fast Algorithms for Convolutional Neural Networks",
// 2016. Against unfolding windows, it takes a quarter of the multiplications and a quarter of the memory.
import { range } from '../../shared/math.js';
import type { SlidingWindow } from '../graph/ir.js';
import { type Dim, multiplyDims, requireFixedDim, type Shape } from '../graph/shape.js';
import { gatherRuns } from './gather-runs.js';
import type { OnnxModelBuilder } from './onnx-builder.js';

const FILTER_SIDE = 3;
/** An input tile of 6 x 6 gives an output tile of 4 x 4. */
const OUTPUT_TILE = 4;
const INPUT_TILE = OUTPUT_TILE + FILTER_SIDE - 1;

/** Where the polynomials are evaluated, beside infinity. These round less than the usual 0, ±1 and ±2 (Barabasz et al., 2020). */
const POINTS = [0, 1, -1, 1 / 2, -2];

type Matrix = readonly (readonly number[])[];

/** The coefficients of the product of (x - root), from the constant term up. */
function expandRoots(roots: readonly number[]): number[] {
  let terms = range(INPUT_TILE).map((power) => Number(power === 0));
  for (const root of roots) terms = terms.map((term, power, all) => (all[power - 1] ?? 0) - root * term);
  return terms;
}

/** Evaluates a polynomial of `terms` terms at each point, with a factor for each. At infinity, that is its last term. */
const evaluationMatrix = (terms: number, getFactor: (point: number) => number): Matrix => [
  ...POINTS.map((point) => range(terms).map((power) => getFactor(point) * point ** power)),
  range(terms).map((power) => Number(power === terms - 1)),
];

const listOtherPoints = (point: number) => POINTS.filter((other) => other !== point);

/** The paper's Bᵀ, G and A. */
const INPUT_TRANSFORM: Matrix = [...POINTS.map((point) => expandRoots(listOtherPoints(point))), expandRoots(POINTS)];
const FILTER_TRANSFORM = evaluationMatrix(FILTER_SIDE, (point) =>
  listOtherPoints(point).reduce((factor, other) => factor / (point - other), 1),
);
const GRADIENT_TRANSFORM = evaluationMatrix(OUTPUT_TILE, () => 1);

/** The matrix that applies a transform along both sides of a flattened tile. */
const kroneckerSquare = (matrix: Matrix): Matrix =>
  matrix.flatMap((outer) => matrix.map((inner) => outer.flatMap((a) => inner.map((b) => a * b))));

const transposeMatrix = (matrix: Matrix): Matrix => matrix[0].map((_, column) => matrix.map((row) => row[column]));

/** Below these, the transforms cost more than they save. */
const MIN_CHANNELS = 16;
const MIN_SIDE = 6;

export function suitsWinograd({ size, stride, padding }: SlidingWindow, image: Shape, filters: Shape): boolean {
  const isAtLeast = (minimum: number) => (dim: Dim) => typeof dim === 'number' && dim >= minimum;
  return (
    size === FILTER_SIDE &&
    stride === 1 &&
    padding === 1 &&
    filters[1] === image[1] &&
    filters.slice(0, 2).every(isAtLeast(MIN_CHANNELS)) &&
    image.slice(2).every(isAtLeast(MIN_SIDE))
  );
}

/** A convolution that `suitsWinograd`, and its gradients. Images are batch-last, as in `lowerWindowOp`. */
export class WinogradLowering {
  readonly #batch: Dim;
  readonly #height: number;
  readonly #width: number;
  readonly #tilesAcross: number;
  readonly #tileCount: number;

  /** The shapes are the graph's own. */
  constructor(
    private readonly model: OnnxModelBuilder,
    image: Shape,
    private readonly filterShape: Shape,
  ) {
    this.#batch = image[0];
    [this.#height, this.#width] = image.slice(2).map((side) => requireFixedDim(side, 'An image side'));
    this.#tilesAcross = Math.ceil(this.#width / OUTPUT_TILE);
    this.#tileCount = this.#tilesAcross * Math.ceil(this.#height / OUTPUT_TILE);
  }

  conv(image: string, filters: string): string {
    const [outputs, inputs] = this.filterShape;
    const products = this.#multiply(this.#transformFilters(filters), this.#transformImage(image, inputs));
    return this.#assembleImage(products, outputs);
  }

  /** This is a convolution with mirrored filters. Mirroring the images instead lets it share the forward pass's filters. */
  convImageGradient(gradient: string, filters: string): string {
    const [outputs, inputs] = this.filterShape;
    const tiles = this.#transformImage(gradient, outputs, { mirrored: true });
    const products = this.#multiply(this.#transformFilters(filters), tiles, { transA: 1 });
    return this.#assembleImage(products, inputs, { mirrored: true });
  }

  convFilterGradient(gradient: string, image: string): string {
    const { model, filterShape } = this;
    const [outputs, inputs] = filterShape;
    const tiles = this.#cutTiles(gradient, outputs, this.#listTilePixels(OUTPUT_TILE, 0));
    const transformed = model.node('MatMul', [this.#constant(GRADIENT_TRANSFORM), tiles]);
    const products = this.#multiply(transformed, this.#transformImage(image, inputs), { transBatchA: 1, transB: 1 });
    const byPoint = model.reshape(products, [INPUT_TILE ** 2, multiplyDims([outputs, inputs])]);
    const byTap = model.node('Gemm', [this.#constant(transposeMatrix(FILTER_TRANSFORM)), byPoint]);
    return model.reshape(model.node('Transpose', [byTap], { perm: [1, 0] }), filterShape);
  }

  /** One product for each of the 36 points. `b` has them on its second axis, and the result on its first. */
  #multiply(a: string, b: string, transposes: Record<string, 1> = {}): string {
    return this.model.node('com.microsoft.FusedMatMul', [a, b], { transBatchB: 1, ...transposes });
  }

  /** [36, outputs, inputs] */
  #transformFilters(filters: string): string {
    const { model } = this;
    const channels = this.filterShape.slice(0, 2);
    const taps = model.reshape(filters, [multiplyDims(channels), FILTER_SIDE ** 2]);
    const points = model.node('Gemm', [this.#constant(FILTER_TRANSFORM), taps], { transB: 1 });
    return model.reshape(points, [INPUT_TILE ** 2, ...channels]);
  }

  /** [channels, 36, tiles x batch] */
  #transformImage(image: string, channels: Dim, { mirrored = false } = {}): string {
    const pixelCount = this.#height * this.#width;
    const mirror = (pixel: number) => (mirrored && pixel < pixelCount ? pixelCount - 1 - pixel : pixel);
    const tiles = this.#cutTiles(image, channels, this.#listTilePixels(INPUT_TILE, 1).map(mirror));
    return this.model.node('MatMul', [this.#constant(INPUT_TRANSFORM), tiles]);
  }

  /** From [36, channels, tiles x batch]. */
  #assembleImage(products: string, channels: Dim, { mirrored = false } = {}): string {
    const { model } = this;
    const transform = model.node('Expand', [
      this.#constant(transposeMatrix(GRADIENT_TRANSFORM)),
      model.shape([channels, OUTPUT_TILE ** 2, INPUT_TILE ** 2]),
    ]);
    const pixels = this.#listTilePixels(OUTPUT_TILE, 0);
    const entries = range(this.#height * this.#width);
    for (const [entry, pixel] of pixels.entries()) if (pixel < entries.length) entries[pixel] = entry;
    const shape = [channels, pixels.length, this.#batch] as const;
    const image = gatherRuns(model, this.#multiply(transform, products), shape, mirrored ? entries.reverse() : entries);
    return model.reshape(image, [channels, this.#height, this.#width, this.#batch]);
  }

  /** [channels, pixels of a tile, tiles x batch] */
  #cutTiles(image: string, channels: Dim, pixels: number[]): string {
    const runs = gatherRuns(this.model, image, [channels, this.#height * this.#width, this.#batch], pixels);
    const columns = multiplyDims([this.#tileCount, this.#batch]);
    return this.model.reshape(runs, [channels, pixels.length / this.#tileCount, columns]);
  }

  /** For each place in a tile of this side, its pixel in each tile. The number of pixels stands for one outside the image. */
  #listTilePixels(side: number, margin: number): number[] {
    const [height, width] = [this.#height, this.#width];
    return range(side * side).flatMap((place) =>
      range(this.#tileCount).map((tile) => {
        const row = Math.floor(tile / this.#tilesAcross) * OUTPUT_TILE - margin + Math.floor(place / side);
        const column = (tile % this.#tilesAcross) * OUTPUT_TILE - margin + (place % side);
        return row >= 0 && row < height && column >= 0 && column < width ? row * width + column : height * width;
      }),
    );
  }

  #constant(transform: Matrix): string {
    const matrix = kroneckerSquare(transform);
    return this.model.reshape(this.model.constant('float32', matrix.flat()), [matrix.length, matrix[0].length]);
  }
}
