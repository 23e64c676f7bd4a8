import * as z from 'zod';
import { gradients } from '../../kernels/graph/autodiff.js';
import type { Operand, Tensor } from '../../kernels/graph/tensor.js';
import type { Trace, Traced } from '../../kernels/graph/trace.js';
import { mapValues, withPrefix } from '../../shared/objects.js';
import { float32, type TensorSpecs, type Tensors, zeros } from '../../shared/tensor/tensor.js';
import { traceVariables, trainable } from '../nn/layer.js';
import type { LrSchedule } from './lr-schedule.js';

const rate = z.number().positive().max(1e6);
const decay = z.number().min(0).lt(1);
const weightDecay = z.number().min(0).max(1e6);
const adamKeys = {
  lr: rate.default(0.001),
  betas: z.tuple([decay, decay]).default([0.9, 0.999]),
  epsilon: rate.default(1e-8),
};

/** The rules and defaults are PyTorch's, except that SGD has momentum unless told otherwise. */
export const optimizerSchema = z.discriminatedUnion('name', [
  z.strictObject({
    name: z.literal('sgd'),
    lr: rate.default(0.01),
    momentum: decay.default(0.9),
    weightDecay: weightDecay.default(0),
  }),
  z.strictObject({ name: z.literal('adam'), ...adamKeys, weightDecay: weightDecay.default(0) }),
  z.strictObject({ name: z.literal('adamw'), ...adamKeys, weightDecay: weightDecay.default(0.01) }),
]);

export type OptimizerOptions = z.input<typeof optimizerSchema>;

export interface Optimizer {
  /** Its variables at the start, all named `optimizer.<...>`. Load them beside the weights. */
  readonly state: Tensors;
  /** The value of each trainable tensor after one step that lowers `loss`. Assigns the optimiser's state, but not the weights. */
  nextWeights(loss: Tensor): Traced;
  /** Takes one step that lowers `loss`. */
  minimize(loss: Tensor): void;
  /** Takes one step with gradients that the caller has computed. */
  applyGradients(gradients: Traced): void;
  /** @deprecated Use `nextWeights`. */
  descend(loss: Tensor): Traced;
  /** @deprecated Use `applyGradients`. */
  follow(gradients: Traced): void;
}

/** The keys of a job's `train` that configure its optimiser. */
export interface OptimizerSettings {
  readonly optimizer: OptimizerOptions;
  readonly clipNorm?: number;
  /** If set, the learning rate is a variable, so that one compiled step serves every round's. */
  readonly lrSchedule?: LrSchedule;
}

export interface ScheduledOptimizer extends Optimizer {
  /** Variables that it reads, and that are no part of its state. Load them beside the weights. */
  readonly constants: Tensors;
  /** All that its traced steps depend on, as plain data. */
  readonly traceSettings: unknown;
  /** Like `nextWeights`, with gradients that the caller has computed. */
  nextWeightsFrom(gradients: Traced): Traced;
}

const LR_VARIABLE = 'optimizer.lr';

/** An optimiser for the trainable tensors among `specs`. `clipNorm` bounds the norm of all their gradients together. */
export const createOptimizer = (options: OptimizerOptions, specs: TensorSpecs, clipNorm?: number): Optimizer =>
  createScheduledOptimizer({ optimizer: options, clipNorm }, specs);

/** `createOptimizer` for a job's settings, whose learning rate may differ from one round to the next. */
export function createScheduledOptimizer(
  { optimizer, clipNorm, lrSchedule }: OptimizerSettings,
  specs: TensorSpecs,
): ScheduledOptimizer {
  const settings = optimizerSchema.parse(optimizer);
  const parameters = trainable(specs);
  const rule = settings.name === 'sgd' ? sgd(settings) : adam(settings);
  const readLr = (trace: Trace) => (lrSchedule ? trace.variable(LR_VARIABLE) : settings.lr);
  const slots = rule.slots.map((slot) =>
    withPrefix(
      `${slot}.`,
      mapValues(parameters, ({ dtype, shape }) => zeros({ dtype, shape })),
    ),
  );
  const counter = settings.name === 'sgd' ? {} : { step: zeros({ dtype: 'int32', shape: [], role: 'counter' }) };

  const computeGradients = (loss: Tensor) => gradients(loss, traceVariables(loss.trace, parameters));
  const computeNextWeights = (rawGradients: Traced): Traced => {
    const [{ trace }] = Object.values(rawGradients);
    const weights = traceVariables(trace, parameters);
    const clippedGradients = clipNorm === undefined ? rawGradients : clipByNorm(rawGradients, clipNorm);
    return mapValues(weights, (weight, name) =>
      rule.next(weight, clippedGradients[name], readLr(trace), (slot, update) => {
        const variable = slot === 'step' ? 'optimizer.step' : `optimizer.${slot}.${name}`;
        const value = update(trace.variable(variable));
        trace.assign(variable, value);
        return value;
      }),
    );
  };
  const applyGradients = (parameterGradients: Traced) => {
    for (const [name, value] of Object.entries(computeNextWeights(parameterGradients))) value.trace.assign(name, value);
  };
  const nextWeights = (loss: Tensor) => computeNextWeights(computeGradients(loss));
  return {
    state: withPrefix('optimizer.', Object.assign(counter, ...slots)),
    constants: lrSchedule ? { [LR_VARIABLE]: float32([settings.lr], []) } : {},
    traceSettings: [lrSchedule ? { ...settings, lr: LR_VARIABLE } : settings, clipNorm],
    nextWeights,
    nextWeightsFrom: computeNextWeights,
    minimize: (loss) => applyGradients(computeGradients(loss)),
    applyGradients,
    descend: nextWeights,
    follow: applyGradients,
  };
}

/** Scales all tensors alike so that their joint norm is at most `limit`. */
export function clipByNorm(tensors: Traced, limit: number): Traced {
  const norm = Object.values(tensors)
    .map((tensor) => tensor.square().sum())
    .reduce((a, b) => a.add(b))
    .sqrt();
  const factor = norm.trace.constant(limit).div(norm.add(1e-6)).minimum(1);
  return mapValues(tensors, (tensor) => tensor.mul(factor));
}

type RuleOptions = z.output<typeof optimizerSchema>;

interface UpdateRule {
  /** What it remembers for each tensor. */
  slots: string[];
  /** `updateSlot` replaces what a slot, or the shared `step`, holds, and returns the new value. */
  next(
    weight: Tensor,
    gradient: Tensor,
    lr: Operand,
    updateSlot: (slot: string, update: (old: Tensor) => Tensor) => Tensor,
  ): Tensor;
}

const addWeightDecay = (gradient: Tensor, weight: Tensor, strength: number) =>
  strength ? gradient.add(weight.mul(strength)) : gradient;

const sgd = ({ momentum, weightDecay }: Extract<RuleOptions, { name: 'sgd' }>): UpdateRule => ({
  slots: momentum ? ['velocity'] : [],
  next(weight, gradient, lr, updateSlot) {
    const g = addWeightDecay(gradient, weight, weightDecay);
    const direction = momentum ? updateSlot('velocity', (velocity) => velocity.mul(momentum).add(g)) : g;
    return weight.sub(direction.mul(lr));
  },
});

const adam = ({
  name,
  betas: [beta1, beta2],
  epsilon,
  weightDecay,
}: Exclude<RuleOptions, { name: 'sgd' }>): UpdateRule => ({
  slots: ['mean', 'square'],
  next(weight, gradient, lr, updateSlot) {
    const decoupled = name === 'adamw';
    const g = decoupled ? gradient : addWeightDecay(gradient, weight, weightDecay);
    const step = updateSlot('step', (count) => count.add(1)).cast('float32');
    const mean = updateSlot('mean', (old) => old.mul(beta1).add(g.mul(1 - beta1)));
    const square = updateSlot('square', (old) => old.mul(beta2).add(g.square().mul(1 - beta2)));
    // 1 - beta^step, with both corrections folded into scalars so that they cost no pass over the tensor.
    const biasCorrection = (beta: number) =>
      beta ? step.mul(Math.log(beta)).exp().neg().add(1) : weight.trace.constant(1);
    const root = biasCorrection(beta2).sqrt();
    const update = mean.div(square.sqrt().add(root.mul(epsilon))).mul(root.mul(lr).div(biasCorrection(beta1)));
    if (!decoupled) return weight.sub(update);
    const shrinkage = typeof lr === 'number' ? 1 - lr * weightDecay : lr.mul(-weightDecay).add(1);
    return weight.mul(shrinkage).sub(update);
  },
});
