import type { Examples, FeatureSpec } from '../index.js';
import { countAtMost, countCategories, readColumns } from './columns.js';
import { type Ensemble, findLeaves } from './ensemble.js';

/** For each column, the thresholds between its bins. A column of categories has none, and a bin for each category. */
export type Thresholds = readonly (readonly number[])[];

/**
 * Where each column's bins start in a node's histogram, and then where the last column's end. A column's last bin is for
 * missing values. A bin is two numbers: the sum of its rows' gradients, and that of their Hessians.
 */
export function listBinStarts(features: readonly FeatureSpec[], countThresholds: (column: number) => number): number[] {
  const starts = [0];
  for (const [column, feature] of features.entries())
    starts.push(starts[column] + 2 * ((countCategories(feature) || countThresholds(column) + 1) + 1));
  return starts;
}

interface BinnedRows {
  readonly key: string;
  /** The length of one node's histogram. */
  readonly histogramLength: number;
  /** `[rows, columns]`: where each value's bin is in a histogram. */
  readonly positions: Uint32Array;
}

const binnedRows = new WeakMap<Examples, BinnedRows>();

/** A run's thresholds never change, so this is computed once for as long as the rows are kept. */
function getBinnedRows(data: Examples, features: readonly FeatureSpec[], thresholds: Thresholds): BinnedRows {
  const key = JSON.stringify(thresholds);
  const known = binnedRows.get(data);
  if (known?.key === key) return known;
  const starts = listBinStarts(features, (column) => thresholds[column].length);
  const positions = new Uint32Array(data.size * features.length);
  for (const [column, values] of readColumns(data).entries()) {
    const isCategory = features[column].type === 'category';
    for (let row = 0; row < values.length; row++) {
      const bin = isCategory ? values[row] : countAtMost(thresholds[column], values[row]);
      const position = Number.isNaN(values[row]) ? starts[column + 1] - 2 : starts[column] + 2 * bin;
      positions[row * features.length + column] = position;
    }
  }
  const binned = { key, histogramLength: starts[features.length], positions };
  binnedRows.set(data, binned);
  return binned;
}

/** On a client: the histograms of some leaves of the `trees` that are being grown, one after another. */
export function buildHistograms(
  data: Examples,
  features: readonly FeatureSpec[],
  { thresholds, gradients }: { thresholds: Thresholds; gradients: ArrayLike<number> },
  trees: Ensemble,
  nodes: readonly number[],
): Float64Array {
  const { histogramLength, positions } = getBinnedRows(data, features, thresholds);
  const columnCount = features.length;
  const marginCount = trees.roots.length;
  const histograms = new Float64Array(nodes.length * histogramLength);
  const histogramStarts = new Int32Array(trees.column.length).fill(-1);
  for (const [i, node] of nodes.entries()) histogramStarts[node] = i * histogramLength;
  for (let tree = 0; tree < marginCount; tree++) {
    const leaves = findLeaves(trees, tree, data);
    for (let row = 0; row < leaves.length; row++) {
      const start = histogramStarts[leaves[row]];
      if (start < 0) continue;
      const gradient = gradients[2 * (row * marginCount + tree)];
      const hessian = gradients[2 * (row * marginCount + tree) + 1];
      for (let i = row * columnCount, end = i + columnCount; i < end; i++) {
        histograms[start + positions[i]] += gradient;
        histograms[start + positions[i] + 1] += hessian;
      }
    }
  }
  return histograms;
}
