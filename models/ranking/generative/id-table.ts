import { range } from '../../../shared/math.js';
import { memoize } from '../../../shared/memoize.js';
import type { SeededRandom } from '../../../shared/random/seeded.js';
import { SettingError } from '../../../shared/settings.js';
import { int32Rows, rowViews } from '../../../shared/tensor/rows.js';
import type { HostTensor } from '../../../shared/tensor/tensor.js';
import { buildTrie, type TrieNode } from './trie.js';

// The table of semantic IDs is a tensor [items, levels], with `NO_CODE` in the rows of items that have none.

export const NO_CODE = -1;

export interface SemanticIdShape {
  readonly levels: number;
  readonly codes: number;
}

/** The ID that an item would like. */
export interface IdProposal {
  readonly item: number;
  /** For each level, its nearest codes, nearest first. */
  readonly nearest: readonly (readonly number[])[];
  /** To its code at the last level. */
  readonly distance: number;
}

/** With `atomic` IDs an item is one code, and a decoder of those is SASRec. */
export function resolveIdShape(
  { levels, codes, ids }: SemanticIdShape & { ids?: string },
  items: number,
): SemanticIdShape {
  if (ids === 'atomic') return { levels: 1, codes: items };
  if (codes ** levels < items)
    throw new SettingError(['model', 'codes'], `${levels} levels of ${codes} codes are too few for ${items} items.`);
  return { levels, codes };
}

/** Every ID, as an item likes them: the last level varies first, and after its nearest codes come the rest. */
function* idsByPreference([first, ...rest]: IdProposal['nearest'], codes: number): Generator<number[]> {
  if (!first) return yield [];
  for (const code of new Set([...first, ...range(codes)]))
    for (const tail of idsByPreference(rest, codes)) yield [code, ...tail];
}

export const createEmptyIdTable = (items: number, levels: number) =>
  int32Rows(range(items).map(() => range(levels).map(() => NO_CODE)));

/** Gives an ID of its own to each claimed item that has none. Of those that want one ID, the nearest gets it. */
export function assignIds(table: HostTensor, proposals: readonly IdProposal[], codes: number): HostTensor {
  const updated = { ...table, data: table.data.slice() };
  const rows = rowViews(updated);
  const taken = new Set(rows.map(String));
  const tryAssign = (item: number, id: readonly number[]) => {
    if (rows[item][0] !== NO_CODE || taken.has(String(id))) return;
    rows[item].set(id);
    taken.add(String(id));
  };
  const nearestFirst = proposals.toSorted((a, b) => a.distance - b.distance || a.item - b.item);
  for (const { item, nearest } of nearestFirst)
    tryAssign(
      item,
      nearest.map(([code]) => code),
    );
  for (const { item, nearest } of nearestFirst)
    for (const id of idsByPreference(nearest, codes)) {
      if (rows[item][0] !== NO_CODE) break;
      tryAssign(item, id);
    }
  return updated;
}

/** IDs that mean nothing, as a control. */
export function createRandomIdTable(
  items: number,
  { levels, codes }: SemanticIdShape,
  random: SeededRandom,
): HostTensor {
  const proposals = range(items).map((item) => ({
    item,
    distance: 0,
    nearest: range(levels).map(() => [levels > 1 ? random.below(codes) : item]),
  }));
  return assignIds(createEmptyIdTable(items, levels), proposals, codes);
}

export class SemanticIdTable {
  static readonly from = memoize((tensor: HostTensor) => new SemanticIdTable(tensor));

  /** By item. */
  readonly ids: readonly (readonly number[])[];
  readonly trie: TrieNode;

  private constructor(tensor: HostTensor) {
    this.ids = rowViews(tensor).map((row) => [...row]);
    this.trie = this.buildTrie(range(this.ids.length));
  }

  readonly has = (item: number) => this.ids[item][0] !== NO_CODE;

  buildTrie(items: readonly number[]): TrieNode {
    return buildTrie(items.filter(this.has).map((item) => [item, this.ids[item]] as const));
  }
}
