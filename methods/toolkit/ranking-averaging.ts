import * as z from 'zod';
import { fitLocal } from '../../domains/training.js';
import {
  type Client,
  type Domain,
  type Federation,
  type Method,
  type Metrics,
  type Ranking,
  type Setup,
  task,
} from '../../federation/contract.js';
import { type FieldValues, metric, tensors } from '../../federation/fields.js';
import { sumsExactly } from '../../federation/job.js';
import { enterStage, readStage, referenceWeightSpecs, stageAtRound } from '../../models/ranking/stages.js';
import { omitFrozen } from '../../models/training/freeze.js';
import { mapValues, pickBy } from '../../shared/objects.js';
import { SettingError } from '../../shared/settings.js';
import { type HostTensor, type Tensors, withData } from '../../shared/tensor/tensor.js';
import { scale, subtract } from '../../shared/tensor/weights.js';
import { averaging } from './averaging.js';
import type { AveragingHooks, AveragingState, LocalUpdate } from './averaging-hooks.js';

/** The options that `rankingAveraging` reads. */
export const rankingAveragingOptions = z.strictObject({
  /**
   * Weights each client's change to a row by how much its data uses that row. It is on by default, unless the job adds
   * noise, compresses or uses a robust rule.
   */
  byUsage: z.boolean().optional(),
});

type RankingSetup = Setup<z.output<typeof rankingAveragingOptions>, Ranking>;

/** Applies `combine` to each value and the factor of its row. A single factor applies to the whole tensor. */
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

/** The client's half of a row-weighted average. `usage` has, for some tensors, one number for each row. */
export const weightRowsByUsage = (delta: Tensors, usage: Tensors) =>
  applyRowFactors(delta, usage, (value, uses) => value * uses);

/** The server's half, applied to the sum or mean of the weighted changes and of the usage. An unused row does not move. */
export const divideRowsByUsage = (sums: Tensors, usage: Tensors) =>
  applyRowFactors(sums, usage, (value, uses) => (uses > 0 ? value / uses : 0));

function buildUsageSpecs({ job, model, options }: RankingSetup) {
  const isExactSum = sumsExactly(job);
  if (options.byUsage && !isExactSum)
    throw new SettingError(
      ['method', 'byUsage'],
      'it divides by a sum, which noise, compression or a robust rule would spoil.',
    );
  if (!(options.byUsage ?? isExactSum)) return {};
  const updatedSpecs = omitFrozen(job, model.tensors);
  return mapValues(
    pickBy(model.usage ?? {}, (_, name) => name in updatedSpecs),
    (shape) => ({ dtype: 'float32' as const, shape }),
  );
}

/**
 * A ranking model's local update. Rows are weighted by usage, so that a row which few clients use is not diluted by
 * those that do not. The server moves the model through its stages, and clients upload no frozen tensor.
 */
function rankerUpdate(setup: RankingSetup, localFitOptions: AveragingHooks['localFitOptions']): LocalUpdate {
  const { job, model } = setup;
  const updatedSpecs = pickBy(model.tensors, ({ role }) => role !== 'frozen');
  const usageSpecs = buildUsageSpecs(setup);
  const weightsByUsage = Object.keys(usageSpecs).length > 0;
  const stageMetricFields = Object.fromEntries(
    (model.stages ?? []).flatMap(({ reports = [] }) => reports.map((name) => [name, metric()])),
  );

  const train = task({
    name: 'train',
    reveals: model.reveals,
    request: { weights: tensors(model.tensors), pinned: tensors(referenceWeightSpecs(model), { partial: true }) },
    reply: { ...stageMetricFields, delta: tensors(updatedSpecs), loss: metric(), usage: tensors(usageSpecs) },
    async run(request, client: Client<Tensors, Ranking>) {
      const fitOptions = { ...request, memory: client.state, ...localFitOptions?.(request.weights) };
      const trained = await fitLocal(setup, client, fitOptions);
      const size = Math.max(1, trained.size ?? client.data.train.size);
      // The server's mean weights each reply by `size`, which undoes this division.
      const usage = scale(
        pickBy(trained.usage ?? {}, (_, name) => name in usageSpecs),
        1 / size,
      );
      const updatedWeights = mapValues(updatedSpecs, (_, name) => trained.weights[name]);
      const delta = weightRowsByUsage(subtract(updatedWeights, request.weights), usage);
      const stageMetrics = mapValues(stageMetricFields, (_, name) => trained.figures?.[name] ?? 0);
      return { reply: { ...stageMetrics, delta, loss: trained.loss, usage }, weight: size, state: trained.memory };
    },
  });

  function warnAtStart(federation: Federation<Domain>): void {
    if (weightsByUsage && !job.privacy.secureAggregation)
      federation.warn(
        "The server sees how much each client's data uses each part of the model. To hide that, set privacy.secureAggregation, or method.byUsage: false.",
      );
    if (model.reveals && !job.privacy.secureAggregation)
      federation.warn(`${model.reveals} To hide each client's part from the server, set privacy.secureAggregation.`);
    const unreachedStage = model.stages?.[stageAtRound(model, job.rounds) + 1];
    if (unreachedStage)
      federation.warn(`The run ends before the model's stage "${unreachedStage.name}". Raise rounds to reach it.`);
  }

  return {
    task: train,
    prepareRequest(state, federation) {
      if (federation.round === 1) warnAtStart(federation);
      const { weights, pinned = {} } = enterStage(model, federation.round, state);
      return { weights, pinned };
    },
    computeDelta({ delta, loss: _, usage, ...stageMetrics }: FieldValues<typeof train.reply>, { weights }, federation) {
      const { reports = [] } = model.stages?.[readStage(weights)] ?? {};
      federation.report(pickBy(stageMetrics as Metrics, (_value, name) => reports.includes(name)));
      return divideRowsByUsage(delta, usage);
    },
  };
}

/** `averaging` for a ranking model, with row weights and training stages. */
export const rankingAveraging = <Memory>(
  setup: RankingSetup,
  hooks: Omit<AveragingHooks<Memory>, 'createLocalUpdate'> = {},
): Method<AveragingState<Memory>, unknown, Ranking> =>
  averaging(setup, { createLocalUpdate: (localFitOptions) => rankerUpdate(setup, localFitOptions), ...hooks });
