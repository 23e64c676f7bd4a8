import { range } from '../index.js';
import type { TreeNode } from './ensemble.js';
import type { ChosenSplit, SplitFinder } from './splits.js';

export interface GrowOptions {
  readonly finder: SplitFinder;
  readonly maxDepth: number;
  /** Those that may be split on. */
  readonly columns: readonly number[];
  /** The pooled histogram of each tree's root. */
  readonly rootHistograms: readonly Float64Array[];
  /** The pooled histograms of the leaves `wanted`, which are at this depth. Without them, the trees stay as they are. */
  sumHistograms(depth: number, nodes: readonly TreeNode[], wanted: number[]): Promise<Float64Array[] | undefined>;
}

/** Grows a round's trees together, a level at a time. The result starts with their roots. */
export async function growTrees({
  finder,
  maxDepth,
  columns,
  rootHistograms,
  sumHistograms,
}: GrowOptions): Promise<TreeNode[]> {
  const nodes: TreeNode[] = rootHistograms.map((histogram) => ({
    value: finder.computeLeafValue(finder.sumRows(histogram)),
  }));

  function addChildren(node: number, { split, left, right }: ChosenSplit) {
    const leftNode = nodes.length;
    nodes[node] = { ...nodes[node], split: { ...split, left: leftNode } };
    nodes.push({ value: finder.computeLeafValue(left) }, { value: finder.computeLeafValue(right) });
    return left.hessian <= right.hessian
      ? { small: leftNode, large: leftNode + 1 }
      : { small: leftNode + 1, large: leftNode };
  }

  let level = range(nodes.length).map((node) => ({ node, histogram: rootHistograms[node] }));
  for (let depth = 1; ; depth++) {
    const parents = level.flatMap(({ node, histogram }) => {
      const chosen = finder.findSplit(histogram, columns);
      if (!chosen) return [];
      const children = addChildren(node, chosen);
      return finder.canBeSplit(chosen.left) || finder.canBeSplit(chosen.right) ? [{ histogram, ...children }] : [];
    });
    if (depth === maxDepth || parents.length === 0) return nodes;
    // Only the smaller child is asked for, since its sibling has the rest of their parent's rows.
    const histograms = await sumHistograms(
      depth,
      nodes,
      parents.map(({ small }) => small),
    );
    if (!histograms) return nodes;
    level = parents.flatMap(({ histogram, small, large }, i) => [
      { node: small, histogram: histograms[i] },
      { node: large, histogram: histogram.map((sum, bin) => sum - histograms[i][bin]) },
    ]);
  }
}
