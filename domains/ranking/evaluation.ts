import type { RankingExamples } from '../../datasets/ranking/dataset.js';
import { RankingMetricAccumulator } from '../../datasets/ranking/metrics.js';
import type { Metrics, Ranking } from '../../federation/contract.js';
import { counter, metric } from '../../federation/fields.js';
import type { Compute } from '../../kernels/engine.js';
import type { Ranker } from '../../models/ranking/ranker.js';
import { mapValues } from '../../shared/objects.js';
import type { Tensors } from '../../shared/tensor/tensor.js';
import type { ModelEvaluator } from '../evaluation-task.js';

type MetricSums = Readonly<Record<string, number>>;

const toMetricSums = ({ tallies, errors = [] }: Ranker, { byName }: RankingMetricAccumulator): MetricSums =>
  Object.fromEntries([
    ...tallies.flatMap((name) => [
      [name, byName.get(name)?.sum ?? 0],
      [`${name}.count`, byName.get(name)?.count ?? 0],
    ]),
    ...errors.map((name) => [`${name}.squares`, byName.get(name)?.squares ?? 0]),
  ]);

/** A metric that no client has counted comes out as NaN, which is not reported. */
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

/** Every test record counts alike, as if all were in one place. */
export function createRankingEvaluator(model: Ranker): ModelEvaluator<Ranking> {
  const sumField = { ...metric(), unweighted: true };
  const fields = mapValues(toMetricSums(model, new RankingMetricAccumulator()), (_, name) =>
    name.endsWith('.count') ? counter() : sumField,
  );
  const sumMetrics = async (compute: Compute, weights: Tensors, data: RankingExamples) =>
    toMetricSums(model, await model.assess(compute, weights, data));
  return {
    format: {
      fields: { ...fields, scored: counter() },
      weighting: 'example',
      toMetrics: (sums) => computeMetrics(model, sums),
    },
    // A client's test records are among its training examples, beside the records that lead up to them.
    scoreOnClient: async (compute, weights, { train }) => ({
      ...(await sumMetrics(compute, weights, train)),
      scored: Math.sign(train.test.length),
    }),
    scoreOnServer: async (compute, weights, test) => computeMetrics(model, await sumMetrics(compute, weights, test)),
  };
}
