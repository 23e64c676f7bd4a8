import type { RankingExamples } from '../../datasets/ranking/dataset.js';
import { MetricAccumulator } from '../../datasets/ranking/metrics.js';
import { type Client, type Domain, type Federation, type Metrics, task } from '../../federation/contract.js';
import { counter, type Fields, type FieldValues, metric } from '../../federation/fields.js';
import type { Compute } from '../../kernels/engine.js';
import type { Ranker } from '../../models/ranking/ranker.js';
import { mapValues } from '../../shared/objects.js';
import type { Tensors } from '../../shared/tensor/tensor.js';
import { collectClientScores } from '../client-scores.js';

type MetricSums = Readonly<Record<string, number>>;

const toMetricSums = ({ tallies, errors = [] }: Ranker, { byName }: MetricAccumulator): MetricSums =>
  Object.fromEntries([
    ...tallies.flatMap((name) => [
      [name, byName.get(name)?.sum ?? 0],
      [`${name}.count`, byName.get(name)?.count ?? 0],
    ]),
    ...errors.map((name) => [`${name}.squares`, byName.get(name)?.squares ?? 0]),
  ]);

/** One that nobody has counted comes out as NaN, which is not reported. */
function computeMetrics({ tallies, errors = [], figures }: Ranker, sums: MetricSums): Metrics {
  const computeMean = (name: string, suffix = '') => sums[name + suffix] / sums[`${name}.count`];
  const standardError = (name: string) =>
    Math.sqrt(Math.max(0, computeMean(name, '.squares') - computeMean(name) ** 2) / (sums[`${name}.count`] - 1));
  const means = Object.fromEntries([
    ...tallies.map((name) => [name, computeMean(name)]),
    ...errors.map((name) => [`${name}Error`, standardError(name)]),
  ]);
  return figures?.(means) ?? means;
}

/** Has each client score a model on its own test records. Every record counts alike, as if they were in one place. */
export function rankingEvaluation<Request extends Fields, ClientState>(
  model: Ranker,
  request: Request,
  resolveWeights: (requestValues: FieldValues<Request>, clientState: ClientState) => Tensors,
) {
  const sumField = { ...metric(), unweighted: true };
  const fields = mapValues(toMetricSums(model, new MetricAccumulator()), (_, name) =>
    name.endsWith('.count') ? counter() : sumField,
  );
  const evaluate = task({
    name: 'evaluate',
    release: 'scores',
    request,
    reply: { ...fields, scored: counter() },
    async run(requestValues, { compute, data, state }: Client<unknown, Domain>) {
      const examples = data.train as RankingExamples;
      const accumulator = await model.assess(compute, resolveWeights(requestValues, state as ClientState), examples);
      return { reply: { ...toMetricSums(model, accumulator), scored: Math.sign(examples.test.length) } };
    },
  });
  return {
    task: evaluate,
    async report(federation: Federation<Domain>, requestValues: FieldValues<Request>): Promise<void> {
      const { byClient, sums } = await collectClientScores(federation, evaluate, requestValues);
      for (const [client, clientSums] of byClient) federation.report(computeMetrics(model, clientSums), client);
      if (sums) federation.report(computeMetrics(model, sums));
    },
  };
}

export const evaluateRanker = async (compute: Compute, model: Ranker, weights: Tensors, data: RankingExamples) =>
  computeMetrics(model, toMetricSums(model, await model.assess(compute, weights, data)));
