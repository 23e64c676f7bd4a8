import { range } from '../../shared/math.js';
import { hashText } from '../../shared/random/seeded.js';
import { WORD_BITS } from './multiword-integers.js';

// An invertible Bloom lookup table (Goodrich and Mitzenmacher, arXiv 1101.2245). Tables add up cell by cell, and their sum
// gives back every key with its total count. It does not say whose a key was.

export const MAX_KEY_BYTES = 72;

const HASH_COUNT = 4;
const CHECKSUM_BITS = 32n;
/** Four hashes need 1.3 cells for each key. */
const CELLS_PER_KEY = 1.6;

export const CELL_WIDTHS = { entries: 3, counts: 4, keys: (8 * MAX_KEY_BYTES + 96) / WORD_BITS };
export type LookupCell = Record<keyof typeof CELL_WIDTHS, bigint>;

export const countCells = (keys: number) => HASH_COUNT * Math.ceil((keys * CELLS_PER_KEY) / HASH_COUNT);

const hashToCells = (key: string, cellCount: number) =>
  range(HASH_COUNT).map((part) => (part * cellCount) / HASH_COUNT + (hashText(key, part) % (cellCount / HASH_COUNT)));

/** A leading 1 keeps the key's length, and the checksum tells one key from a sum of several. */
function encodeKey(key: string): bigint {
  const keyBits = new TextEncoder().encode(key).reduce((number, byte) => (number << 8n) | BigInt(byte), 1n);
  return (keyBits << CHECKSUM_BITS) | BigInt(hashText(key, HASH_COUNT));
}

function decodePureCell({ entries, keys }: LookupCell): string | undefined {
  if (entries <= 0n || keys % entries !== 0n) return undefined;
  const bytes: number[] = [];
  for (let rest = (keys / entries) >> CHECKSUM_BITS; rest > 1n; rest >>= 8n) bytes.unshift(Number(rest & 255n));
  const key = new TextDecoder('utf-8', { ignoreBOM: true }).decode(Uint8Array.from(bytes));
  return encodeKey(key) * entries === keys ? key : undefined;
}

function insertKey(table: LookupCell[], key: string, entries: bigint, counts: bigint): number[] {
  const indices = hashToCells(key, table.length);
  const keys = entries * encodeKey(key);
  for (const index of indices) {
    const cell = table[index];
    table[index] = { entries: cell.entries + entries, counts: cell.counts + counts, keys: cell.keys + keys };
  }
  return indices;
}

export function buildLookupTable(
  counts: Iterable<readonly [key: string, count: number]>,
  cellCount: number,
): LookupCell[] {
  const table = range(cellCount).map(() => ({ entries: 0n, counts: 0n, keys: 0n }));
  for (const [key, count] of counts) insertKey(table, key, 1n, BigInt(count));
  return table;
}

/** Takes out each key that has a cell to itself, which may leave others alone in theirs. Nothing, if it is too full. */
export function decodeLookupTable(sum: readonly LookupCell[]): Map<string, number> | undefined {
  const table = [...sum];
  const counts = new Map<string, number>();
  const queue = range(sum.length);
  for (const index of queue) {
    const cell = table[index];
    const key = decodePureCell(cell);
    if (key === undefined || counts.has(key)) continue;
    counts.set(key, Number(cell.counts));
    queue.push(...insertKey(table, key, -cell.entries, -cell.counts));
  }
  return table.every(({ entries, keys }) => entries === 0n && keys === 0n) ? counts : undefined;
}
