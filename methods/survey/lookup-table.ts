import { hashText } from '../../shared/random.js';
import { range } from '../../shared/records.js';
import { LIMB_BITS } from './limbs.js';

// An invertible Bloom lookup table (Goodrich and Mitzenmacher, arXiv 1101.2245). Tables add up cell by cell, and their sum
// gives back every key with its total count. It does not say whose a key was.

export const MAX_KEY_BYTES = 72;

const [HASHES, CHECK_BITS] = [4, 32n];
/** Four hashes need 1.3 cells for each key. */
const CELLS_PER_KEY = 1.6;

export const CELL = { entries: 3, counts: 4, keys: (8 * MAX_KEY_BYTES + 96) / LIMB_BITS };
export type Cell = Record<keyof typeof CELL, bigint>;

export const cellsFor = (keys: number) => HASHES * Math.ceil((keys * CELLS_PER_KEY) / HASHES);

const placesOf = (key: string, cells: number) =>
  range(HASHES).map((part) => (part * cells) / HASHES + (hashText(key, part) % (cells / HASHES)));

/** A leading 1 keeps the key's length, and the checksum tells one key from a sum of several. */
function numberOf(key: string): bigint {
  const spelled = new TextEncoder().encode(key).reduce((number, byte) => (number << 8n) | BigInt(byte), 1n);
  return (spelled << CHECK_BITS) | BigInt(hashText(key, HASHES));
}

function onlyKeyIn({ entries, keys }: Cell): string | undefined {
  if (entries <= 0n || keys % entries !== 0n) return undefined;
  const bytes: number[] = [];
  for (let rest = (keys / entries) >> CHECK_BITS; rest > 1n; rest >>= 8n) bytes.unshift(Number(rest & 255n));
  const key = new TextDecoder('utf-8', { ignoreBOM: true }).decode(Uint8Array.from(bytes));
  return numberOf(key) * entries === keys ? key : undefined;
}

function enter(table: Cell[], key: string, entries: bigint, counts: bigint): number[] {
  const places = placesOf(key, table.length);
  const keys = entries * numberOf(key);
  for (const place of places) {
    const cell = table[place];
    table[place] = { entries: cell.entries + entries, counts: cell.counts + counts, keys: cell.keys + keys };
  }
  return places;
}

export function tableOf(counts: Iterable<readonly [key: string, count: number]>, cells: number): Cell[] {
  const table = range(cells).map(() => ({ entries: 0n, counts: 0n, keys: 0n }));
  for (const [key, count] of counts) enter(table, key, 1n, BigInt(count));
  return table;
}

/** Takes out each key that has a cell to itself, which may leave others alone in theirs. Nothing, if it is too full. */
export function countsIn(sum: readonly Cell[]): Map<string, number> | undefined {
  const table = [...sum];
  const counts = new Map<string, number>();
  const waiting = range(sum.length);
  for (const place of waiting) {
    const cell = table[place];
    const key = onlyKeyIn(table[place]);
    if (key === undefined || counts.has(key)) continue;
    counts.set(key, Number(cell.counts));
    waiting.push(...enter(table, key, -cell.entries, -cell.counts));
  }
  return table.every(({ entries, keys }) => entries === 0n && keys === 0n) ? counts : undefined;
}
