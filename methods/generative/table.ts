import type { SeededRandom } from '../../shared/random.js';
import { range } from '../../shared/records.js';
import { SettingError } from '../../shared/settings.js';
import type { HostTensor } from '../../shared/tensor.js';
import { eachRow, int32Rows } from '../../shared/tensor-rows.js';
import { remembered } from '../ranking/ranker.js';
import { type Prefix, trieOf } from './trie.js';

// The table of semantic IDs is a tensor [items, levels], with `NO_CODE` in the rows of items that have none.

export const NO_CODE = -1;

export interface IdShape {
  readonly levels: number;
  readonly codes: number;
}

/** The ID that an item would like. */
export interface Claim {
  readonly item: number;
  /** For each level, its nearest codes, nearest first. */
  readonly nearest: readonly (readonly number[])[];
  /** To its code at the last level. */
  readonly distance: number;
}

/** With `atomic` IDs an item is one code, and a decoder of those is SASRec. */
export function idShapeOf({ levels, codes, ids }: IdShape & { ids?: string }, items: number): IdShape {
  if (ids === 'atomic') return { levels: 1, codes: items };
  if (codes ** levels < items)
    throw new SettingError(['model', 'codes'], `${levels} levels of ${codes} codes are too few for ${items} items.`);
  return { levels, codes };
}

/** Every ID, as an item likes them: the last level varies first, and after its nearest codes come the rest. */
function* byPreference([first, ...rest]: Claim['nearest'], codes: number): Generator<number[]> {
  if (!first) return yield [];
  for (const code of new Set([...first, ...range(codes)]))
    for (const tail of byPreference(rest, codes)) yield [code, ...tail];
}

export const emptyTable = (items: number, levels: number) =>
  int32Rows(range(items).map(() => range(levels).map(() => NO_CODE)));

/** Gives an ID of its own to each claimed item that has none. Of those that want one ID, the nearest gets it. */
export function withClaims(table: HostTensor, claims: readonly Claim[], codes: number): HostTensor {
  const grown = { ...table, data: table.data.slice() };
  const rows = eachRow(grown);
  const taken = new Set(rows.map(String));
  const grant = (item: number, id: readonly number[]) => {
    if (rows[item][0] !== NO_CODE || taken.has(String(id))) return;
    rows[item].set(id);
    taken.add(String(id));
  };
  const inTurn = claims.toSorted((a, b) => a.distance - b.distance || a.item - b.item);
  for (const { item, nearest } of inTurn)
    grant(
      item,
      nearest.map(([code]) => code),
    );
  for (const { item, nearest } of inTurn)
    for (const id of byPreference(nearest, codes)) {
      if (rows[item][0] !== NO_CODE) break;
      grant(item, id);
    }
  return grown;
}

/** IDs that mean nothing, as a control. */
export function arbitraryTable(items: number, { levels, codes }: IdShape, random: SeededRandom): HostTensor {
  const claims = range(items).map((item) => ({
    item,
    distance: 0,
    nearest: range(levels).map(() => [levels > 1 ? random.below(codes) : item]),
  }));
  return withClaims(emptyTable(items, levels), claims, codes);
}

export class IdTable {
  static readonly of = remembered((tensor: HostTensor) => new IdTable(tensor));

  /** By item. */
  readonly ids: readonly (readonly number[])[];
  readonly trie: Prefix;

  private constructor(tensor: HostTensor) {
    this.ids = eachRow(tensor).map((row) => [...row]);
    this.trie = this.trieOf(range(this.ids.length));
  }

  readonly has = (item: number) => this.ids[item][0] !== NO_CODE;

  trieOf(items: readonly number[]): Prefix {
    return trieOf(items.filter(this.has).map((item) => [item, this.ids[item]] as const));
  }
}
