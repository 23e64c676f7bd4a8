import * as z from 'zod';
import { inputError } from '../shared/errors.js';
import type { SeededRandom } from '../shared/random.js';
import { byName, range, total } from '../shared/records.js';
import type { Rows } from './rows.js';

export const partitionSchema = z.discriminatedUnion('name', [
  z.strictObject({ name: z.literal('iid') }),
  z.strictObject({
    name: z.literal('dirichlet'),
    alpha: z.number().min(1e-6).max(1e9).default(0.5),
    minSize: z.int().positive().default(10),
  }),
  z.strictObject({ name: z.literal('shards'), perClient: z.int().positive().default(2) }),
  z.strictObject({ name: z.literal('column'), column: z.string().min(1) }),
]);

export type Partition = z.output<typeof partitionSchema>;

/** Row numbers under each distinct value, in the order of the values. */
export function rowsByValue(values: readonly string[]): Map<string, number[]> {
  const rows = new Map([...new Set(values)].sort(byName).map((value): [string, number[]] => [value, []]));
  for (const [row, value] of values.entries()) rows.get(value)?.push(row);
  return rows;
}

/** Measurements have no classes to skew clients by, so each gets the number of the tenth of all that it lies in. */
export function tenthsOf(labels: readonly string[]): string[] {
  const sorted = Float64Array.from(labels, Number).sort();
  const bounds = range(9).map((tenth) => sorted[Math.floor(((tenth + 1) * sorted.length) / 10)]);
  return labels.map((label) => String(bounds.filter((bound) => bound <= Number(label)).length));
}

/** Deals every row to exactly one of `count` clients, and at least one row to each. */
export function partition(
  rows: Pick<Rows, 'labels' | 'groups'>,
  how: Partition,
  count: number,
  random: SeededRandom,
): number[][] {
  const size = rows.labels.length;
  const pieces = how.name === 'shards' ? count * how.perClient : count;
  if (how.name !== 'column' && size < pieces) {
    throw inputError(`clients.count: ${size} training rows cannot be cut into ${pieces} parts. Use fewer clients.`);
  }
  const byLabel = () => [...rowsByValue(rows.labels).values()].map((members) => random.shuffled(members));
  switch (how.name) {
    case 'iid':
      return cutEvenly(random.shuffled(range(size)), count);
    case 'shards':
      return cutEvenly(random.shuffled(cutEvenly(byLabel().flat(), pieces)), count).map((shards) => shards.flat());
    case 'column':
      return [...rowsByValue(rows.groups ?? []).values()];
    case 'dirichlet':
      return dirichlet(
        byLabel(),
        count,
        how.alpha,
        Math.min(how.minSize, Math.max(1, Math.floor(size / count / 2))),
        random,
      );
  }
}

const cutEvenly = <T>(items: T[], parts: number): T[][] =>
  range(parts).map((part) =>
    items.slice(Math.floor((part * items.length) / parts), Math.floor(((part + 1) * items.length) / parts)),
  );

const MAX_DRAWS = 50;

/**
 * NIID-Bench's split (arXiv 2102.02079): shares are drawn for each class, a client that already holds its even share
 * gets no more, and the draw is repeated until every client has `minSize` rows. With many clients or few classes that
 * may never happen, so the last draw is topped up from the largest clients.
 */
function dirichlet(
  classes: number[][],
  count: number,
  alpha: number,
  minSize: number,
  random: SeededRandom,
): number[][] {
  const evenShare = total(classes.map(({ length }) => length)) / count;
  let clients: number[][] = [];
  for (let draw = 0; draw < MAX_DRAWS; draw++) {
    clients = range(count).map(() => []);
    for (const members of classes) {
      const open = clients.filter(({ length }) => length < evenShare);
      let [start, reached] = [0, 0];
      for (const [i, share] of random.dirichlet(alpha, open.length).entries()) {
        reached += share;
        const end = i === open.length - 1 ? members.length : Math.floor(reached * members.length);
        for (; start < end; start++) open[i].push(members[start]);
      }
    }
    if (clients.every(({ length }) => length >= minSize)) return clients;
  }
  for (const client of clients) {
    while (client.length < minSize) {
      const largest = clients.reduce((a, b) => (b.length > a.length ? b : a));
      client.push(...largest.splice(-Math.min(minSize - client.length, largest.length - minSize)));
    }
  }
  return clients;
}
