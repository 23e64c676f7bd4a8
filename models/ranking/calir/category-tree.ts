import { range, topKIndices } from '../../../shared/math.js';
import { rowViews } from '../../../shared/tensor/rows.js';
import type { HostTensor } from '../../../shared/tensor/tensor.js';
import type { SemanticIdTable } from '../generative/id-table.js';
import type { TrieNode } from '../generative/trie.js';

/** The categories, numbered within each level, and a trie of semantic IDs for each one at the last. */
export class CategoryTree {
  /** By item. */
  readonly paths: readonly (readonly number[])[];
  /** For each level, the parent of each category. Those at the top have 0. */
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

  /** The leaves with the likeliest paths. Each level's logits compete among siblings only, as they were taught. */
  topLeaves(logits: readonly ArrayLike<number>[], count: number): number[] {
    const scores = this.parents.reduce<number[]>(
      (parentScores, parents, level) => {
        const maxLogits = parentScores.map(() => -Infinity);
        const sums = parentScores.map(() => 0);
        for (const [child, parent] of parents.entries())
          maxLogits[parent] = Math.max(maxLogits[parent], logits[level][child]);
        for (const [child, parent] of parents.entries())
          sums[parent] += Math.exp(logits[level][child] - maxLogits[parent]);
        return parents.map(
          (parent, child) => parentScores[parent] + logits[level][child] - maxLogits[parent] - Math.log(sums[parent]),
        );
      },
      [0],
    );
    return topKIndices(scores, count);
  }
}
