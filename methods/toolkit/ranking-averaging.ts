import * as z from 'zod';
import { sharedEvaluation } from '../../domains/evaluation.js';
import { checkSupervisedData, fitLocal } from '../../domains/training.js';
import { type Client, type Method, type Ranking, type Setup, task } from '../../federation/contract.js';
import { metric, tensors } from '../../federation/fields.js';
import { sumsExactly } from '../../federation/job.js';
import { enterStage, readStage, referenceWeightSpecs, stageAtRound } from '../../models/ranking/stages.js';
import { mapValues, pickBy } from '../../shared/objects.js';
import { SettingError } from '../../shared/settings.js';
import { type HostTensor, type Tensors, withData } from '../../shared/tensor/tensor.js';
import { add, scale, subtract } from '../../shared/tensor/weights.js';

export const rankingAveragingOptions = z.strictObject({
  /** Weighs each client's change to a row by its use of that row. By default, unless the job noises, compresses or filters changes. */
  byUsage: z.boolean().optional(),
});

/** Applies `combine` to each value with the factor of its row. One factor alone is that of every row. */
function applyRowFactors(
  tensorsByName: Tensors,
  factors: Tensors,
  combine: (value: number, factor: number) => number,
): Tensors {
  const applyToTensor = (tensor: HostTensor, { data: rowFactors }: HostTensor) => {
    const width = tensor.data.length / rowFactors.length;
    return withData(
      tensor,
      tensor.data.map((value, i) => combine(value, rowFactors[Math.floor(i / width)])),
    );
  };
  return mapValues(tensorsByName, (tensor, name) => (name in factors ? applyToTensor(tensor, factors[name]) : tensor));
}

/** The two halves of a row-weighted average. Between them stands any sum or mean. A row that nobody used does not move. */
export const weightRowsByUsage = (delta: Tensors, usage: Tensors) =>
  applyRowFactors(delta, usage, (value, uses) => value * uses);
export const divideRowsByUsage = (sums: Tensors, usage: Tensors) =>
  applyRowFactors(sums, usage, (value, uses) => (uses > 0 ? value / uses : 0));

function buildUsageSpecs({ job, model, options }: Setup<z.output<typeof rankingAveragingOptions>, Ranking>) {
  const isExactSum = sumsExactly(job);
  if (options.byUsage && !isExactSum)
    throw new SettingError(
      ['method', 'byUsage'],
      'it divides by a sum, which noise, compression or a robust rule would spoil.',
    );
  return mapValues((options.byUsage ?? isExactSum) ? (model.usage ?? {}) : {}, (shape) => ({
    dtype: 'float32' as const,
    shape,
  }));
}

export interface RankingAveragingState {
  readonly weights: Tensors;
  readonly pinned?: Tensors;
}

/**
 * FedAvg, except that a row which few clients use is not diluted by those that do not. It takes a model through its stages, and
 * no frozen tensor travels up.
 */
export function rankingAveraging(
  setup: Setup<z.output<typeof rankingAveragingOptions>, Ranking>,
): Method<RankingAveragingState, Tensors, Ranking> {
  const { job, model } = setup;
  const updatedSpecs = pickBy(model.tensors, ({ role }) => role !== 'frozen');
  const specs = buildUsageSpecs(setup);
  const weightsByUsage = Object.keys(specs).length > 0;
  const evaluation = sharedEvaluation(model);
  const stageMetricFields = Object.fromEntries(
    (model.stages ?? []).flatMap(({ reports = [] }) => reports.map((name) => [name, metric()])),
  );

  const train = task({
    name: 'train',
    request: { weights: tensors(model.tensors), pinned: tensors(referenceWeightSpecs(model), { partial: true }) },
    reply: { ...stageMetricFields, delta: tensors(updatedSpecs), loss: metric(), usage: tensors(specs) },
    async run(request, client: Client<Tensors, Ranking>) {
      const trained = await fitLocal(setup, client, { ...request, memory: client.state });
      const size = Math.max(1, trained.size ?? client.data.train.size);
      // The mean multiplies by the size again.
      const usage = weightsByUsage ? scale(trained.usage ?? {}, 1 / size) : {};
      const updatedWeights = mapValues(updatedSpecs, (_, name) => trained.weights[name]);
      const delta = weightRowsByUsage(subtract(updatedWeights, request.weights), usage);
      const stageMetrics = mapValues(stageMetricFields, (_, name) => trained.figures?.[name] ?? 0);
      return { reply: { ...stageMetrics, delta, loss: trained.loss, usage }, weight: size, state: trained.memory };
    },
  });

  return {
    tasks: [train, evaluation.task],
    checkData: checkSupervisedData,
    initial: ({ weights }) => ({ weights }),
    async round(state, federation) {
      if (federation.round === 1 && weightsByUsage && !job.privacy.secureAggregation)
        federation.warn(
          "The server sees how much each client's data uses each part of the model. To hide that, set privacy.secureAggregation, or method.byUsage: false.",
        );
      const unreachedStage = federation.round === 1 && model.stages?.[stageAtRound(model, job.rounds) + 1];
      if (unreachedStage)
        federation.warn(`The run ends before the model's stage "${unreachedStage.name}". Raise rounds to reach it.`);
      const { weights, pinned = {} } = enterStage(model, federation.round, state);
      const { delta, loss, usage, ...stageMetrics } = await federation.mean(train, { weights, pinned });
      const { reports = [] } = model.stages?.[readStage(weights)] ?? {};
      federation.report({
        trainLoss: loss,
        ...pickBy(stageMetrics as Record<string, number>, (_, name) => reports.includes(name)),
      });
      return { weights: add(weights, divideRowsByUsage(delta, usage)), pinned };
    },
    evaluate: evaluation.report,
    model: ({ weights }) => weights,
  };
}
