import { z } from 'zod';
import { metric, tensors } from '../../shared/fields.js';
import { mapValues } from '../../shared/records.js';
import { SettingError } from '../../shared/settings.js';
import { type HostTensor, type Tensors, withData } from '../../shared/tensor.js';
import { add, scale, subtract } from '../../shared/weights.js';
import { sharedEvaluation } from '../common/evaluation.js';
import { checkSupervised, learnLocally } from '../common/supervised.js';
import { type Client, type Method, type Ranking, type Setup, task } from '../contract.js';
import { sumsExactly } from '../job.js';

export const usageOptions = z.strictObject({
  /** Weighs each client's change to a row by its use of that row. By default, unless the job noises, compresses or filters changes. */
  byUsage: z.boolean().optional(),
});

/** Applies `f` to each value with the factor of its row. One factor alone is that of every row. */
function byRows(all: Tensors, factors: Tensors, f: (value: number, factor: number) => number): Tensors {
  const changed = (tensor: HostTensor, { data: each }: HostTensor) => {
    const width = tensor.data.length / each.length;
    return withData(
      tensor,
      tensor.data.map((value, i) => f(value, each[Math.floor(i / width)])),
    );
  };
  return mapValues(all, (tensor, name) => (name in factors ? changed(tensor, factors[name]) : tensor));
}

/** The two halves of a row-weighted average. Between them stands any sum or mean. A row that nobody used does not move. */
export const weighRows = (delta: Tensors, usage: Tensors) => byRows(delta, usage, (value, uses) => value * uses);
export const divideRows = (sums: Tensors, usage: Tensors) =>
  byRows(sums, usage, (value, uses) => (uses > 0 ? value / uses : 0));

function usageSpecs({ job, model, options }: Setup<z.output<typeof usageOptions>, Ranking>) {
  const exact = sumsExactly(job);
  if (options.byUsage && !exact)
    throw new SettingError(
      ['method', 'byUsage'],
      'it divides by a sum, which noise, compression or a robust rule would spoil.',
    );
  return mapValues((options.byUsage ?? exact) ? (model.usage ?? {}) : {}, (shape) => ({
    dtype: 'float32' as const,
    shape,
  }));
}

/** FedAvg, except that a row which few clients use is not diluted by those that do not. */
export function rankingAverage(
  setup: Setup<z.output<typeof usageOptions>, Ranking>,
): Method<{ weights: Tensors }, unknown, Ranking> {
  const { job, model } = setup;
  const [weightsField, specs, evaluation] = [tensors(model.tensors), usageSpecs(setup), sharedEvaluation(model)];
  const weighs = Object.keys(specs).length > 0;

  const train = task({
    name: 'train',
    request: { weights: weightsField },
    reply: { delta: weightsField, loss: metric(), usage: tensors(specs) },
    async run({ weights }, client: Client<unknown, Ranking>) {
      const [{ size }, trained] = [client.data.train, await learnLocally(setup, client, { weights })];
      // The mean multiplies by the size again.
      const usage = weighs ? scale(trained.usage ?? {}, 1 / size) : {};
      const delta = weighRows(subtract(trained.weights, weights), usage);
      return { reply: { delta, loss: trained.loss, usage }, weight: size };
    },
  });

  return {
    tasks: [train, evaluation.task],
    checkData: checkSupervised,
    initial: ({ weights }) => ({ weights }),
    async round({ weights }, federation) {
      if (federation.round === 1 && weighs && !job.privacy.secureAggregation)
        federation.warn(
          "The server sees how much each client's data uses each part of the model. To hide that, set privacy.secureAggregation, or method.byUsage: false.",
        );
      const { delta, loss, usage } = await federation.mean(train, { weights });
      federation.report({ trainLoss: loss });
      return { weights: add(weights, divideRows(delta, usage)) };
    },
    evaluate: evaluation.report,
    model: ({ weights }) => weights,
  };
}
