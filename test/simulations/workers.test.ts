import { expect, test } from 'vitest';
import { mean, range } from '../../shared/math.js';
import { SeededRandom } from '../../shared/random/seeded.js';
import { balanceShards } from '../../simulations/worker-assignment.js';

test('workers get about as many rows each', () => {
  const sizes = new Map(Object.entries({ a: 1, b: 5, c: 3, d: 3, e: 4 }));
  expect(balanceShards(sizes, 2)).toEqual([
    ['b', 'd'],
    ['e', 'c', 'a'],
  ]);
});

test('cohorts that are known beforeshard are split more evenly than chance would', () => {
  const clients = range(1000).map(String);
  const sizes = new Map(clients.map((client) => [client, 50]));
  const cohorts = range(40).map((round) => new SeededRandom(round).sample(clients, 50));
  const excess = ([shard]) =>
    mean(cohorts.map((cohort) => Math.abs(cohort.filter((client) => shard.includes(client)).length - 25)));
  const shards = balanceShards(sizes, 2, cohorts);
  expect(shards.flat().sort()).toEqual(clients.toSorted());
  expect(excess(shards)).toBeLessThan(excess(balanceShards(sizes, 2)) / 3);
});
