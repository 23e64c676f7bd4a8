import { range, total } from '../shared/math.js';

interface Shard {
  readonly clients: string[];
  readonly rowsByRound: Float64Array;
}

/** The shard with the fewest rows in these rounds. Of two such shards, the one with fewer clients. */
function findLightestShard(shards: readonly Shard[], rounds: readonly number[]): Shard {
  const countRows = ({ rowsByRound }: Shard) => total(rounds.map((round) => rowsByRound[round]));
  const compareLoad = (a: Shard, b: Shard) => countRows(a) - countRows(b) || a.clients.length - b.clients.length;
  return shards.reduce((lightest, shard) => (compareLoad(shard, lightest) < 0 ? shard : lightest));
}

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
  for (const [round, cohort] of cohorts.entries()) {
    for (const client of cohort) roundsByClient.get(client)?.push(round);
  }
  const shards = range(Math.min(workers, sizes.size)).map(
    (): Shard => ({ clients: [], rowsByRound: new Float64Array(cohorts.length) }),
  );
  const largestFirst = [...sizes].sort(([, a], [, b]) => b - a);
  for (const [client, size] of largestFirst) {
    const rounds = roundsByClient.get(client) as number[];
    const lightest = findLightestShard(shards, rounds);
    lightest.clients.push(client);
    for (const round of rounds) lightest.rowsByRound[round] += size;
  }
  return shards.map(({ clients }) => clients);
}
