import { range, total } from '../shared/math.js';

/**
 * Assigns clients to workers, largest first, so that every worker gets about the same number of rows in each round's
 * cohort. A round lasts as long as its busiest worker, and ignoring the cohorts makes it about a tenth longer.
 */
export function balanceShards(
  sizes: ReadonlyMap<string, number>,
  workers: number,
  cohorts: readonly (readonly string[])[] = [[...sizes.keys()]],
): string[][] {
  const roundsByClient = new Map([...sizes.keys()].map((client) => [client, [] as number[]]));
  for (const [round, cohort] of cohorts.entries()) for (const client of cohort) roundsByClient.get(client)?.push(round);
  const shards = range(Math.min(workers, sizes.size)).map(() => ({
    clients: [] as string[],
    rows: new Float64Array(cohorts.length),
  }));
  for (const [client, size] of [...sizes].sort((a, b) => b[1] - a[1])) {
    const rounds = roundsByClient.get(client) as number[];
    const shardLoad = ({ rows }: (typeof shards)[number]) => total(rounds.map((round) => rows[round]));
    const lightest = shards.reduce((a, b) =>
      (shardLoad(b) - shardLoad(a) || b.clients.length - a.clients.length) < 0 ? b : a,
    );
    lightest.clients.push(client);
    for (const round of rounds) lightest.rows[round] += size;
  }
  return shards.map(({ clients }) => clients);
}
