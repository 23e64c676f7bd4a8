import type { RankingExamples } from '../../datasets/ranking/holdings.js';
import { Tallies } from '../../datasets/ranking/metrics.js';
import type { Compute } from '../../kernels/engine.js';
import { type Fields, metric, tally, type Values } from '../../shared/fields.js';
import { mapValues } from '../../shared/records.js';
import type { Tensors } from '../../shared/tensor.js';
import { gatherScores } from '../common/scores.js';
import { type Client, type Domain, type Federation, type Metrics, task } from '../contract.js';
import type { Ranker } from './ranker.js';

type Sums = Readonly<Record<string, number>>;

const sumsOf = ({ tallies, errors = [] }: Ranker, { byName }: Tallies): Sums =>
  Object.fromEntries([
    ...tallies.flatMap((name) => [
      [name, byName.get(name)?.sum ?? 0],
      [`${name}.count`, byName.get(name)?.count ?? 0],
    ]),
    ...errors.map((name) => [`${name}.squares`, byName.get(name)?.squares ?? 0]),
  ]);

/** One that nobody has counted comes out as NaN, which is not reported. */
function figuresOf({ tallies, errors = [], figures }: Ranker, sums: Sums): Metrics {
  const meanOf = (name: string, part = '') => sums[name + part] / sums[`${name}.count`];
  const errorOf = (name: string) =>
    Math.sqrt(Math.max(0, meanOf(name, '.squares') - meanOf(name) ** 2) / (sums[`${name}.count`] - 1));
  const means = Object.fromEntries([
    ...tallies.map((name) => [name, meanOf(name)]),
    ...errors.map((name) => [`${name}Error`, errorOf(name)]),
  ]);
  return figures?.(means) ?? means;
}

/** Has each client score a model on its own test records. Every record counts alike, as if they were in one place. */
export function rankingEvaluation<Request extends Fields, Kept>(
  model: Ranker,
  request: Request,
  weightsOf: (sent: Values<Request>, kept: Kept) => Tensors,
) {
  const sum = { ...metric(), unweighted: true };
  const fields = mapValues(sumsOf(model, new Tallies()), (_, name) => (name.endsWith('.count') ? tally() : sum));
  const evaluate = task({
    name: 'evaluate',
    release: 'scores',
    request,
    reply: { ...fields, scored: tally() },
    async run(sent, { compute, data, state }: Client<unknown, Domain>) {
      const own = data.train as RankingExamples;
      const tallies = await model.assess(compute, weightsOf(sent, state as Kept), own);
      return { reply: { ...sumsOf(model, tallies), scored: Math.sign(own.test.length) } };
    },
  });
  return {
    task: evaluate,
    async report(federation: Federation<Domain>, sent: Values<Request>): Promise<void> {
      const { byClient, sums } = await gatherScores(federation, evaluate, sent);
      for (const [client, own] of byClient) federation.report(figuresOf(model, own), client);
      if (sums) federation.report(figuresOf(model, sums));
    },
  };
}

export const scoreRanker = async (compute: Compute, model: Ranker, weights: Tensors, data: RankingExamples) =>
  figuresOf(model, sumsOf(model, await model.assess(compute, weights, data)));
