import type { Domain, Federation, RequestSource, TaskSpec } from '../federation/contract.js';
import type { Field, Fields, FieldValues } from '../federation/fields.js';
import { total } from '../shared/math.js';
import { mapValues } from '../shared/objects.js';

/** `scored` is 1 from a client that has test data. One that has none sends 0 for everything. */
type ScoreFields = Readonly<Record<string, Field<number>>> & { readonly scored: Field<number> };

/**
 * As much of the clients' scores as the job's privacy allows: each one's, only their means, or nothing. Every client
 * counts alike, so that a large site cannot hide a small one's bad result.
 */
export async function collectClientScores<Q extends Fields, R extends ScoreFields>(
  federation: Federation<Domain>,
  task: TaskSpec<Q, R>,
  request: RequestSource<Q>,
): Promise<{ byClient: Map<string, FieldValues<R>>; sums?: FieldValues<R>; means?: FieldValues<R> }> {
  const byClient = new Map<string, FieldValues<R>>();
  if (federation.scores === 'none') return { byClient };
  if (federation.scores === 'each')
    for await (const { client, values } of await federation.collect(task, request))
      if (values.scored) byClient.set(client, values);
  const rows = (
    federation.scores === 'each' ? [...byClient.values()] : [await federation.sum(task, request)]
  ) as Record<string, number>[];
  const sums = mapValues(task.reply, (_, name) => total(rows.map((row) => row[name])));
  if (!sums.scored) return { byClient };
  return {
    byClient,
    sums: sums as FieldValues<R>,
    means: mapValues(sums, (sum) => sum / sums.scored) as FieldValues<R>,
  };
}
