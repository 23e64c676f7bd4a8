import * as z from 'zod';
import { metric, tensors } from '../../shared/fields.js';
import { mapValues, pickBy } from '../../shared/records.js';
import { SettingError } from '../../shared/settings.js';
import { type HostTensor, type Tensors, withData } from '../../shared/tensor.js';
import { add, scale, subtract } from '../../shared/weights.js';
import { sharedEvaluation } from '../common/evaluation.js';
import { checkSupervised, learnLocally } from '../common/supervised.js';
import { type Client, type Method, type Ranking, type Setup, task } from '../contract.js';
import { sumsExactly } from '../job.js';
import { enterStage, pinnedSpecs, stageAt, stageIn } from './stages.js';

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

export interface Averaged {
  readonly weights: Tensors;
  readonly pinned?: Tensors;
}

/**
 * FedAvg, except that a row which few clients use is not diluted by those that do not. It takes a model through its stages, and
 * no frozen tensor travels up.
 */
export function rankingAverage(
  setup: Setup<z.output<typeof usageOptions>, Ranking>,
): Method<Averaged, Tensors, Ranking> {
  const { job, model } = setup;
  const moving = pickBy(model.tensors, ({ role }) => role !== 'frozen');
  const specs = usageSpecs(setup);
  const weighs = Object.keys(specs).length > 0;
  const evaluation = sharedEvaluation(model);
  const reported = Object.fromEntries(
    (model.stages ?? []).flatMap(({ reports = [] }) => reports.map((name) => [name, metric()])),
  );

  const train = task({
    name: 'train',
    request: { weights: tensors(model.tensors), pinned: tensors(pinnedSpecs(model), { partial: true }) },
    reply: { ...reported, delta: tensors(moving), loss: metric(), usage: tensors(specs) },
    async run(sent, client: Client<Tensors, Ranking>) {
      const trained = await learnLocally(setup, client, { ...sent, memory: client.state });
      const size = Math.max(1, trained.size ?? client.data.train.size);
      // The mean multiplies by the size again.
      const usage = weighs ? scale(trained.usage ?? {}, 1 / size) : {};
      const moved = mapValues(moving, (_, name) => trained.weights[name]);
      const delta = weighRows(subtract(moved, sent.weights), usage);
      const figures = mapValues(reported, (_, name) => trained.figures?.[name] ?? 0);
      return { reply: { ...figures, delta, loss: trained.loss, usage }, weight: size, state: trained.memory };
    },
  });

  return {
    tasks: [train, evaluation.task],
    checkData: checkSupervised,
    initial: ({ weights }) => ({ weights }),
    async round(state, federation) {
      if (federation.round === 1 && weighs && !job.privacy.secureAggregation)
        federation.warn(
          "The server sees how much each client's data uses each part of the model. To hide that, set privacy.secureAggregation, or method.byUsage: false.",
        );
      const missed = federation.round === 1 && model.stages?.[stageAt(model, job.rounds) + 1];
      if (missed) federation.warn(`The run ends before the model's stage "${missed.name}". Raise rounds to reach it.`);
      const { weights, pinned = {} } = enterStage(model, federation.round, state);
      const { delta, loss, usage, ...figures } = await federation.mean(train, { weights, pinned });
      const { reports = [] } = model.stages?.[stageIn(weights)] ?? {};
      federation.report({
        trainLoss: loss,
        ...pickBy(figures as Record<string, number>, (_, name) => reports.includes(name)),
      });
      return { weights: add(weights, divideRows(delta, usage)), pinned };
    },
    evaluate: evaluation.report,
    model: ({ weights }) => weights,
  };
}
