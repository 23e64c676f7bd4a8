import { topOf } from '../../datasets/ranking/metrics.js';
import { range } from '../../shared/records.js';
import type { HostTensor } from '../../shared/tensor.js';
import { eachRow } from '../../shared/tensor-rows.js';
import type { IdTable } from '../generative/table.js';
import type { Prefix } from '../generative/trie.js';

/** The categories, numbered within each level, and a trie of semantic IDs for each one at the last. */
export class CategoryTree {
  /** By item. */
  readonly paths: readonly (readonly number[])[];
  /** For each level, the parent of each category. Those at the top have 0. */
  readonly parents: readonly number[][];
  readonly tries: readonly Prefix[];

  constructor(categories: HostTensor, table: IdTable) {
    this.paths = eachRow(categories).map((row) => [...row]);
    this.parents = range(categories.shape[1]).map(() => []);
    const members: number[][] = [];
    for (const [item, path] of this.paths.entries()) {
      for (const [level, category] of path.entries()) this.parents[level][category] = path[level - 1] ?? 0;
      members[this.leafOf(item)] ??= [];
      members[this.leafOf(item)].push(item);
    }
    this.tries = members.map((items) => table.trieOf(items));
  }

  leafOf(item: number): number {
    return this.paths[item][this.parents.length - 1];
  }

  /** The leaves with the likeliest paths. Each level's logits compete among siblings only, as they were taught. */
  likeliest(logits: readonly ArrayLike<number>[], count: number): number[] {
    const scores = this.parents.reduce<number[]>(
      (above, parents, level) => {
        const largest = above.map(() => -Infinity);
        const sums = above.map(() => 0);
        for (const [child, parent] of parents.entries())
          largest[parent] = Math.max(largest[parent], logits[level][child]);
        for (const [child, parent] of parents.entries())
          sums[parent] += Math.exp(logits[level][child] - largest[parent]);
        return parents.map(
          (parent, child) => above[parent] + logits[level][child] - largest[parent] - Math.log(sums[parent]),
        );
      },
      [0],
    );
    return topOf(scores, count);
  }
}
