// Chooses a node's split from its pooled histogram, by the gain of Chen and Guestrin (2016), "XGBoost: A Scalable Tree Boosting
// System". All sums here are in the steps of losses.ts.

import { type FeatureSpec, range } from '../index.js';
import { ABOVE_ALL_VALUES } from './columns.js';
import type { Split } from './ensemble.js';
import { listBinStarts, type Thresholds } from './histograms.js';
import { STEPS_PER_UNIT } from './losses.js';
import type { TreeOptions } from './options.js';

/** Over a node's rows. */
export interface GradientSums {
  readonly gradient: number;
  readonly hessian: number;
}

export interface ChosenSplit {
  readonly split: Split;
  readonly left: GradientSums;
  readonly right: GradientSums;
}

/** Sends the first `leftBins` of a column's bins to the left, in the order in which they were tried. */
interface Cut {
  readonly gain: number;
  readonly leftBins: number;
  readonly missingLeft: boolean;
  readonly left: GradientSums;
}

/** A smaller gain is rounding error. */
const MIN_GAIN = 1e-6;

export class SplitFinder {
  readonly #starts: number[];
  readonly #l2: number;
  readonly #minHessian: number;

  constructor(
    private readonly features: readonly FeatureSpec[],
    private readonly thresholds: Thresholds,
    private readonly options: TreeOptions,
  ) {
    this.#starts = listBinStarts(features, (column) => thresholds[column].length);
    this.#l2 = options.l2 * STEPS_PER_UNIT;
    this.#minHessian = Math.max(1, options.minChildWeight * STEPS_PER_UNIT);
  }

  get histogramLength(): number {
    return this.#starts[this.features.length];
  }

  /** Every row is in one bin of the first column. */
  sumRows(histogram: Float64Array): GradientSums {
    const sums = { gradient: 0, hessian: 0 };
    for (let i = 0; i < this.#starts[1]; i += 2) {
      sums.gradient += histogram[i];
      sums.hessian += histogram[i + 1];
    }
    return sums;
  }

  /** A Newton step, shrunk by the learning rate. */
  computeLeafValue({ gradient, hessian }: GradientSums): number {
    return hessian < this.#minHessian ? 0 : (-this.options.lr * gradient) / (hessian + this.#l2);
  }

  canBeSplit({ hessian }: GradientSums): boolean {
    return hessian >= 2 * this.#minHessian;
  }

  /** The best split on any of `columns`, if one has enough gain. Of equal ones it is the first. */
  findSplit(histogram: Float64Array, columns: readonly number[]): ChosenSplit | undefined {
    const node = this.sumRows(histogram);
    let best: { split: Split; left: GradientSums } | undefined;
    for (const column of columns) {
      const bins = histogram.subarray(this.#starts[column], this.#starts[column + 1]);
      const order = this.#orderBins(bins, column);
      const cut = this.#findCut(bins, order, node, best?.split.gain ?? Math.max(MIN_GAIN, this.options.minGain));
      if (cut) best = { split: this.#toSplit(column, bins, order, cut), left: cut.left };
    }
    if (!best) return undefined;
    return {
      ...best,
      right: { gradient: node.gradient - best.left.gradient, hessian: node.hessian - best.left.hessian },
    };
  }

  /** The bins that hold rows. Sorted by the value of a leaf of their own, categories can be cut like numbers. */
  #orderBins(bins: Float64Array, column: number): number[] {
    const used: number[] = [];
    for (let bin = 0; 2 * bin + 2 < bins.length; bin++) if (bins[2 * bin + 1] > 0) used.push(bin);
    if (this.features[column].type !== 'category') return used;
    const ratio = (bin: number) => bins[2 * bin] / (bins[2 * bin + 1] + this.#l2);
    return used.sort((a, b) => ratio(a) - ratio(b));
  }

  #findCut(bins: Float64Array, order: readonly number[], node: GradientSums, gainToBeat: number): Cut | undefined {
    const score = (gradient: number, hessian: number) => (gradient * gradient) / (hessian + this.#l2) / STEPS_PER_UNIT;
    const parentScore = score(node.gradient, node.hessian);
    const [missingGradient, missingHessian] = bins.subarray(-2);
    let best: Cut | undefined;
    for (const addsMissing of missingHessian > 0 ? [false, true] : [false]) {
      let gradient = addsMissing ? missingGradient : 0;
      let hessian = addsMissing ? missingHessian : 0;
      for (let i = 0; i < order.length; i++) {
        gradient += bins[2 * order[i]];
        hessian += bins[2 * order[i] + 1];
        const rightHessian = node.hessian - hessian;
        if (hessian < this.#minHessian || rightHessian < this.#minHessian) continue;
        const gain = score(gradient, hessian) + score(node.gradient - gradient, rightHessian) - parentScore;
        if (gain <= (best?.gain ?? gainToBeat)) continue;
        // If no row here lacks the value, a later one that does follows the majority.
        const missingLeft = missingHessian > 0 ? addsMissing : hessian > rightHessian;
        best = { gain, leftBins: i + 1, missingLeft, left: { gradient, hessian } };
      }
    }
    return best;
  }

  #toSplit(column: number, bins: Float64Array, order: readonly number[], { gain, leftBins, missingLeft }: Cut): Split {
    if (this.features[column].type !== 'category') {
      const threshold = leftBins < order.length ? this.thresholds[column][order[leftBins - 1]] : ABOVE_ALL_VALUES;
      return { column, gain, missingLeft, threshold };
    }
    // A category that no row here has is treated as missing.
    const leftCategories = range(bins.length / 2 - 1).map(() => missingLeft);
    for (const [i, category] of order.entries()) leftCategories[category] = i < leftBins;
    return { column, gain, missingLeft, leftCategories };
  }
}
