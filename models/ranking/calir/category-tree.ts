import { range, topKIndices } from '../../../shared/math.js';
import { rowViews } from '../../../shared/tensor/rows.js';
import type { HostTensor } from '../../../shared/tensor/tensor.js';
import type { SemanticIdTable } from '../generative/id-table.js';
import type { TrieNode } from '../generative/trie.js';

/** The tree of categories, each indexed within its level, and the trie of each leaf category's semantic IDs. */
export class CategoryTree {
  /** Each item's category at each level. */
  readonly paths: readonly (readonly number[])[];
  /** For each level, the parent of each category. At the top level it is 0. */
  readonly parents: readonly number[][];
  readonly tries: readonly TrieNode[];

  constructor(categories: HostTensor, table: SemanticIdTable) {
    this.paths = rowViews(categories).map((row) => [...row]);
    this.parents = range(categories.shape[1]).map(() => []);
    const members: number[][] = [];
    for (const [item, path] of this.paths.entries()) {
      for (const [level, category] of path.entries()) this.parents[level][category] = path[level - 1] ?? 0;
      members[this.getLeaf(item)] ??= [];
      members[this.getLeaf(item)].push(item);
    }
    this.tries = members.map((items) => table.buildTrie(items));
  }

  getLeaf(item: number): number {
    return this.paths[item][this.parents.length - 1];
  }

  /** The `count` leaves with the likeliest paths. As in training, each level's softmax is over siblings only. */
  topLeaves(logits: readonly ArrayLike<number>[], count: number): number[] {
    let pathLogProbs = [0];
    for (const [level, parents] of this.parents.entries()) {
      const levelLogits = logits[level];
      const parentLogProbs = pathLogProbs;
      const maxLogits = parentLogProbs.map(() => -Infinity);
      const sums = parentLogProbs.map(() => 0);
      for (const [child, parent] of parents.entries())
        maxLogits[parent] = Math.max(maxLogits[parent], levelLogits[child]);
      for (const [child, parent] of parents.entries()) sums[parent] += Math.exp(levelLogits[child] - maxLogits[parent]);
      pathLogProbs = parents.map(
        (parent, child) => parentLogProbs[parent] + levelLogits[child] - maxLogits[parent] - Math.log(sums[parent]),
      );
    }
    return topKIndices(pathLogProbs, count);
  }
}
