import {
  type Client,
  type Domain,
  type Federation,
  type Metrics,
  type RequestSource,
  type Task,
  task,
} from '../federation/contract.js';
import type { Field, Fields, FieldValues } from '../federation/fields.js';
import type { Compute } from '../kernels/engine.js';
import { total } from '../shared/math.js';
import { mapValues } from '../shared/objects.js';
import type { Tensors } from '../shared/tensor/tensor.js';

/** One client's reply to the evaluation task, or the sum or mean of several. */
export type ScoreValues = Readonly<Record<string, number>>;

/** `scored` is 1 from a client that has test data. A client that has none sends 0 for everything. */
type ScoreFields = Readonly<Record<string, Field<number>>> & { readonly scored: Field<number> };

/** How the clients' scores travel, and how they become metrics. */
export interface ScoreFormat<Reply extends ScoreFields = ScoreFields> {
  readonly fields: Reply;
  /**
   * - `client`: the fields are each client's own means. They are averaged, so a large site cannot hide a small one's bad result.
   *   The field `examples` is reported beside each client's metrics.
   * - `example`: the fields are sums and counts. They are added up, as if all the examples were in one place.
   */
  readonly weighting: 'client' | 'example';
  /** A metric that comes out as NaN is not reported. */
  toMetrics(scores: ScoreValues): Metrics;
  /** The metrics of all the clients' scores, if they have other names than one client's. */
  toOverallMetrics?(overall: ScoreValues): Metrics;
  /** Further metrics for the round, such as the worst client's. `byClient` is empty under secure aggregation. */
  compareClients?(overall: ScoreValues, byClient: ReadonlyMap<string, ScoreValues>): Metrics;
}

/** How one model is scored. */
export interface ModelEvaluator<D extends Domain = Domain> {
  readonly format: ScoreFormat;
  scoreOnClient(compute: Compute, weights: Tensors, data: Client<unknown, D>['data']): Promise<ScoreValues>;
  scoreOnServer(compute: Compute, weights: Tensors, test: D['data']): Promise<Metrics>;
}

/** The task that scores a shared model, and the server's call that reports the metrics. */
export interface SharedEvaluation {
  readonly task: Task;
  report(state: { weights: Tensors }, federation: Federation<Domain>): Promise<void>;
}

export const sumScores = (fields: Fields, byClient: ReadonlyMap<string, ScoreValues>): ScoreValues =>
  mapValues(fields, (_, name) => total([...byClient.values()].map((scores) => scores[name])));

/** Reports the metrics of each client, and those of `sums`, which are over all clients. */
export function reportScoreValues(
  format: ScoreFormat,
  federation: Federation<Domain>,
  sums: ScoreValues,
  byClient: ReadonlyMap<string, ScoreValues>,
): void {
  const { toMetrics, toOverallMetrics = toMetrics } = format;
  const areMeans = format.weighting === 'client';
  for (const [client, scores] of byClient)
    federation.report({ ...toMetrics(scores), ...(areMeans && { examples: scores.examples }) }, client);
  const overall = areMeans ? mapValues(sums, (sum) => sum / sums.scored) : sums;
  federation.report({ ...toOverallMetrics(overall), ...format.compareClients?.(overall, byClient) });
}

/** The task with which clients score a model, and the server's call that sends it and reports the metrics. */
export function createEvaluation<Request extends Fields, Reply extends ScoreFields, ClientState, D extends Domain>(
  format: ScoreFormat<Reply>,
  request: Request,
  scoreOnClient: (requestValues: FieldValues<Request>, client: Client<ClientState, D>) => Promise<ScoreValues>,
) {
  const evaluate = task({
    name: 'evaluate',
    release: 'scores',
    request,
    reply: format.fields as Readonly<Record<string, Field<number>>>,
    run: async (requestValues, client: Client<ClientState, D>) => ({
      reply: await scoreOnClient(requestValues, client),
    }),
  });

  /** Each client's scores if the job's privacy allows that, and otherwise only their sum. */
  async function gatherScores(federation: Federation<Domain>, requestValues: RequestSource<Request>) {
    const byClient = new Map<string, ScoreValues>();
    if (federation.scores === 'sum') return { byClient, sums: await federation.sum(evaluate, requestValues) };
    for await (const { client, values } of await federation.collect(evaluate, requestValues))
      if (values.scored) byClient.set(client, values);
    return { byClient, sums: sumScores(evaluate.reply, byClient) };
  }

  return {
    task: evaluate as Task as Task<Request, Reply, ClientState, D>,
    async report(federation: Federation<Domain>, requestValues: RequestSource<Request>): Promise<void> {
      if (federation.scores === 'none') return;
      const { byClient, sums } = await gatherScores(federation, requestValues);
      if (sums.scored) reportScoreValues(format, federation, sums, byClient);
    },
  };
}
