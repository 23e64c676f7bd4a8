import { range } from '../../../shared/math.js';
import { memoize } from '../../../shared/memoize.js';
import type { SeededRandom } from '../../../shared/random/seeded.js';
import { SettingError } from '../../../shared/settings.js';
import { int32Rows, rowViews } from '../../../shared/tensor/rows.js';
import type { HostTensor } from '../../../shared/tensor/tensor.js';
import { buildTrie, type TrieNode } from './trie.js';

// A semantic ID is a short sequence of codes that stands for an item, such that similar items share a prefix. The table
// of IDs is a tensor [items, levels], with `NO_CODE` in the rows of items that have no ID yet.

export const NO_CODE = -1;

export interface SemanticIdShape {
  readonly levels: number;
  readonly codes: number;
}

/** The ID that quantisation gives an item, with alternatives in case another item has the same one. */
export interface IdProposal {
  readonly item: number;
  /** For each level, its nearest codes, nearest first. */
  readonly nearest: readonly (readonly number[])[];
  /** The length of the final residual. Of items that propose the same ID, the one with the smallest gets it. */
  readonly distance: number;
}

/**
 * The shape of the IDs. Throws if there are too few for the items. With `atomic` IDs each item is one code, as in
 * SASRec.
 */
export function resolveIdShape(
  { levels, codes, ids }: SemanticIdShape & { ids?: string },
  items: number,
): SemanticIdShape {
  if (ids === 'atomic') return { levels: 1, codes: items };
  if (codes ** levels < items)
    throw new SettingError(['model', 'codes'], `${levels} levels of ${codes} codes are too few for ${items} items.`);
  return { levels, codes };
}

/**
 * Yields every ID in an item's order of preference. The last level varies first; at each level, the nearest codes come
 * before the rest.
 */
function* idsByPreference([first, ...rest]: IdProposal['nearest'], codes: number): Generator<number[]> {
  if (!first) return yield [];
  for (const code of new Set([...first, ...range(codes)]))
    for (const tail of idsByPreference(rest, codes)) yield [code, ...tail];
}

export const createEmptyIdTable = (items: number, levels: number) =>
  int32Rows(range(items).map(() => range(levels).map(() => NO_CODE)));

/** Returns a table in which each proposed item has a unique ID. IDs that are already assigned never change. */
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
  // Every first choice is served before any second choice, so that a displaced item cannot take another's first.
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

/** Random unique IDs, for ablations. With one level, an item's code is its index. */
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

/** A table of IDs, with the trie that constrains generation to them. */
export class SemanticIdTable {
  static readonly from = memoize((tensor: HostTensor) => new SemanticIdTable(tensor));

  /** The codes of each item. */
  readonly ids: readonly (readonly number[])[];
  readonly trie: TrieNode;

  private constructor(tensor: HostTensor) {
    this.ids = rowViews(tensor).map((row) => [...row]);
    this.trie = this.buildTrie(range(this.ids.length));
  }

  readonly has = (item: number) => this.ids[item][0] !== NO_CODE;

  /** The trie of only these items. */
  buildTrie(items: readonly number[]): TrieNode {
    return buildTrie(items.filter(this.has).map((item) => [item, this.ids[item]] as const));
  }
}
