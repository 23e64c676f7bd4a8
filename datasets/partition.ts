import * as z from 'zod';
import { inputError } from '../shared/errors.js';
import { range, total } from '../shared/math.js';
import { compareNames } from '../shared/objects.js';
import type { SeededRandom } from '../shared/random/seeded.js';
import { groupRowsByEntity, type Rows } from './rows.js';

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

export type PartitionOptions = z.output<typeof partitionSchema>;

/** Row numbers under each distinct value, in the order of the values. */
export function groupIndicesByValue(values: readonly string[]): Map<string, number[]> {
  const rows = new Map([...new Set(values)].sort(compareNames).map((value): [string, number[]] => [value, []]));
  for (const [row, value] of values.entries()) rows.get(value)?.push(row);
  return rows;
}

/** Replaces each regression label with its decile, so that a partition by label has classes to work with. */
export function toDeciles(labels: readonly string[]): string[] {
  const sorted = Float64Array.from(labels, Number).sort();
  const bounds = range(9).map((decile) => sorted[Math.floor(((decile + 1) * sorted.length) / 10)]);
  return labels.map((label) => String(bounds.filter((bound) => bound <= Number(label)).length));
}

function findCommonest(values: readonly string[]): string {
  return [...groupIndicesByValue(values)].reduce((a, b) => (b[1].length > a[1].length ? b : a))[0];
}

/**
 * Assigns every row to exactly one of `count` clients, and at least one row to each. An entity goes to one client whole,
 * by its commonest label, unless a column says where each row goes.
 */
export function partitionRows(
  rows: Pick<Rows, 'labels' | 'groups' | 'entities'>,
  options: PartitionOptions,
  count: number,
  random: SeededRandom,
): number[][] {
  if (!rows.entities || options.name === 'column') return partitionItems(rows, options, count, random, 'training rows');
  const entities = groupRowsByEntity(rows.entities);
  const labels = entities.map((entityRows) => findCommonest(entityRows.map((row) => rows.labels[row])));
  return partitionItems({ labels }, options, count, random, 'entities').map((part) =>
    part.flatMap((entity) => entities[entity]),
  );
}

function partitionItems(
  rows: Pick<Rows, 'labels' | 'groups'>,
  options: PartitionOptions,
  count: number,
  random: SeededRandom,
  noun: string,
): number[][] {
  const size = rows.labels.length;
  const partCount = options.name === 'shards' ? count * options.perClient : count;
  if (options.name !== 'column' && size < partCount) {
    throw inputError(`clients.count: ${size} ${noun} cannot be cut into ${partCount} parts. Use fewer clients.`);
  }
  const byLabel = () => [...groupIndicesByValue(rows.labels).values()].map((classRows) => random.shuffled(classRows));
  switch (options.name) {
    case 'iid':
      return splitEvenly(random.shuffled(range(size)), count);
    case 'shards':
      return splitEvenly(random.shuffled(splitEvenly(byLabel().flat(), partCount)), count).map((shards) =>
        shards.flat(),
      );
    case 'column':
      return [...groupIndicesByValue(rows.groups ?? []).values()];
    case 'dirichlet':
      return dirichletPartition(
        byLabel(),
        count,
        options.alpha,
        Math.min(options.minSize, Math.max(1, Math.floor(size / count / 2))),
        random,
      );
  }
}

const splitEvenly = <T>(items: T[], parts: number): T[][] =>
  range(parts).map((part) =>
    items.slice(Math.floor((part * items.length) / parts), Math.floor(((part + 1) * items.length) / parts)),
  );

const MAX_DRAWS = 50;

/**
 * NIID-Bench's split (arXiv 2102.02079): proportions are drawn for each class, a client that already holds the mean
 * number of rows gets no more, and the draw is repeated until every client has `minSize` rows. With many clients or few
 * classes that may never happen, so the last draw is topped up from the largest clients.
 */
function dirichletPartition(
  classes: number[][],
  count: number,
  alpha: number,
  minSize: number,
  random: SeededRandom,
): number[][] {
  const meanClientSize = total(classes.map(({ length }) => length)) / count;
  let clients: number[][] = [];
  for (let draw = 0; draw < MAX_DRAWS; draw++) {
    clients = range(count).map(() => []);
    for (const classRows of classes) {
      const eligible = clients.filter(({ length }) => length < meanClientSize);
      let start = 0;
      let cumulative = 0;
      for (const [i, proportion] of random.dirichlet(alpha, eligible.length).entries()) {
        cumulative += proportion;
        const end = i === eligible.length - 1 ? classRows.length : Math.floor(cumulative * classRows.length);
        for (; start < end; start++) eligible[i].push(classRows[start]);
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
