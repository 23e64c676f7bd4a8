import { batchedInputSpecs, shuffledBatches } from '../../datasets/batches.js';
import type { Compute, Step, Workspace } from '../../kernels/engine.js';
import type { Tensor } from '../../kernels/graph/tensor.js';
import type { InputTypes, StepBody, Trace, Traced } from '../../kernels/graph/trace.js';
import { mapValues, pickBy } from '../../shared/objects.js';
import type { SeededRandom } from '../../shared/random/seeded.js';
import { float32, int32, type TensorSpecs, type Tensors } from '../../shared/tensor/tensor.js';
import { Pass, trainable } from '../nn/layer.js';
import { freezeTensors } from './freeze.js';
import { GradientAccumulator } from './gradient-accumulator.js';
import { createScheduledOptimizer, type OptimizerSettings, type ScheduledOptimizer } from './optimizers.js';
import type { TrainSettings } from './settings.js';

/** What local training takes, for any kind of model. */
export interface FitOptions {
  weights: Tensors;
  settings: TrainSettings;
  random: SeededRandom;
  /** The optimiser's state from an earlier fit. By default the optimiser starts afresh. */
  optimizerState?: Tensors;
  /** Rankers only: what the last fit on this client kept. */
  memory?: Tensors;
  /** Rankers only: the final weights of earlier stages, used as frozen reference models. */
  pinned?: Tensors;
  /** More variables for `penalty` and `adjust` to read. */
  constants?: Tensors;
}

/** A term that is added to the loss of any kind of model, such as FedProx's. */
export type WeightPenalty = { penalty?(step: { trace: Trace }): Tensor };

export interface FitResult {
  weights: Tensors;
  optimizerState: Tensors;
  /** The mean loss of the batches, each as it was before its step. */
  loss: number;
  /** The number of optimiser steps. */
  steps: number;
  /** Rankers only: how often the data used a tensor, as one count for each row or one for the whole. It weights the average. */
  usage?: Tensors;
  memory?: Tensors;
  pinned?: Tensors;
  /** The number of examples trained on, if that differs from the size of the data. */
  size?: number;
  /** Rankers only: the training metrics that the stage lists under `reports`. */
  figures?: Readonly<Record<string, number>>;
}

const SEED_INPUT = { dtype: 'int32', shape: [] } as const;

/** Draws the seed of one step's dropout and other noise. */
export const nextSeed = (random: SeededRandom) => int32([random.uint32() | 0], []);

/** The same settings at a multiple of their learning rate. */
export const scaleLearningRate = <S extends FitOptions>(options: S, factor: number): S => {
  const { optimizer } = options.settings;
  return { ...options, settings: { ...options.settings, optimizer: { ...optimizer, lr: optimizer.lr * factor } } };
};

/** The batches of row numbers that a fit on `size` rows takes. */
export const trainingBatches = (size: number, { settings, random }: FitOptions) =>
  shuffledBatches(size, settings.batchSize, countBatches(settings, size), random);

/** The number of batches in a fit on `size` rows. */
export const countBatches = ({ steps, epochs, batchSize, gradientAccumulation = 1 }: TrainSettings, size: number) =>
  steps === undefined ? epochs * Math.ceil(size / batchSize) : steps * gradientAccumulation;

/** The batches of a fit on `examples`, shuffled as in `trainingBatches`. Each is built only when it is needed. */
export function buildBatches<Example>(
  examples: readonly Example[],
  options: FitOptions,
  build: (examples: Example[]) => Tensors | Promise<Tensors>,
): AsyncGenerator<Tensors> & { count: number } {
  async function* generate() {
    for (const rows of trainingBatches(examples.length, options)) yield build(rows.map((row) => examples[row]));
  }
  return Object.assign(generate(), { count: countBatches(options.settings, examples.length) });
}

/** What a `Learner` starts from. Any `FitOptions` will do. */
export interface LearnerOptions extends Pick<FitOptions, 'weights' | 'optimizerState' | 'constants'>, WeightPenalty {
  settings: OptimizerSettings & Pick<TrainSettings, 'freeze' | 'gradientAccumulation'>;
  /** Seeds dropout. With neither this nor `dropoutSeeds`, layers behave as they do in inference. */
  random?: SeededRandom;
}

/** The mean loss of one batch, as a scalar. */
export type BatchLoss = (batch: Traced, pass: Pass) => Tensor;

/** Takes one optimiser step on a batch, or under gradient accumulation adds the batch to the next step. */
export type TrainStep = (batch: Tensors) => Promise<unknown>;

/** How a training step is traced. */
export interface TrainStepOptions {
  /** Changes a trainable tensor after the optimiser has updated it. */
  adjust?(updated: Tensor, name: string): Tensor;
  /**
   * Saves tracing the step again in later fits. Give an object that determines the whole loss function, usually the model.
   * Two different losses must not share one.
   */
  cacheKey?: object;
  /** @deprecated Use `cacheKey`. */
  of?: object;
  /** One seed is drawn from it for each step, after the batch is built. The default is `random.fork('dropout')`. */
  dropoutSeeds?: SeededRandom;
  /** If false, the step computes only the gradients of the loss, and the result reports a loss of 0. */
  trackLoss?: boolean;
  /** How much a batch counts among those whose gradients accumulate. By default they count equally. */
  weighBatch?(batch: Tensors): number;
}

/** What `Learner.train` takes. */
export interface TrainLoop extends TrainStepOptions {
  /** If they have a `count`, the loop reports its progress. */
  batches: (Iterable<Tensors> | AsyncIterable<Tensors>) & { readonly count?: number };
  loss: BatchLoss;
  /** The types of a batch's tensors. The default is those of the first batch, with any number of rows. */
  inputs?: InputTypes;
}

const LOSS_VARIABLE = 'fit.loss';
const WEIGHT_INPUT = { batchWeight: { dtype: 'float32', shape: [] } } as const;

/**
 * Trains weights that stay on the device with their optimiser. Nothing is read back until the end.
 *
 * ```ts
 * const learner = await Learner.load(compute, model.tensors, { weights, settings: job.train, random });
 * const result = await learner.train({ batches, loss: ({ x, y }, pass) => crossEntropy(model.forward(x, pass), y).mean() });
 * ```
 */
export class Learner {
  #steps = 0;
  #batches = 0;
  /** The batches whose gradients wait in the accumulator, and the step that applies their weighted mean. */
  #pending: { batches: number; weight: number; apply: Step<typeof WEIGHT_INPUT> } | undefined;

  private constructor(
    /** Holds the current weights. Other steps may run on it between updates, for example to sample. */
    readonly workspace: Workspace,
    private readonly compute: Compute,
    private readonly optimizer: ScheduledOptimizer,
    private readonly options: LearnerOptions,
    private readonly accumulator?: GradientAccumulator,
  ) {}

  /** Copies the weights to the device. The tensors that `specs` marks as trainable will be trained, unless the settings freeze them. */
  static async load(compute: Compute, modelSpecs: TensorSpecs, options: LearnerOptions): Promise<Learner> {
    const { weights, settings, optimizerState, constants } = options;
    const { freeze, gradientAccumulation = 1 } = settings;
    const specs = freezeTensors(modelSpecs, freeze);
    const optimizer = createScheduledOptimizer(settings, specs);
    const accumulator = gradientAccumulation > 1 ? new GradientAccumulator(trainable(specs)) : undefined;
    const variables = {
      // A layer learns from a variable's role that it is frozen.
      ...mapValues(weights, (weight, name) =>
        specs[name]?.role === 'frozen' ? { ...weight, role: 'frozen' as const } : weight,
      ),
      ...optimizer.state,
      ...optimizerState,
      ...optimizer.constants,
      ...accumulator?.initialState(),
      [LOSS_VARIABLE]: float32([0], []),
      ...constants,
    };
    return new Learner(await compute.load(variables), compute, optimizer, options, accumulator);
  }

  /** The training loop: a `step` on each batch. */
  async train({ batches, loss, inputs, ...options }: TrainLoop): Promise<FitResult> {
    let step: TrainStep | undefined;
    for await (const batch of batches) {
      step ??= this.step(inputs ?? batchedInputSpecs(batch), loss, options);
      await step(batch);
      if (batches.count) this.compute.onProgress?.({ step: this.#batches, steps: batches.count });
    }
    return this.result();
  }

  /** Traces one training step, for a loop that `train` cannot express. Call `result` when the loop ends. */
  step(inputs: InputTypes, computeLoss: BatchLoss, options: TrainStepOptions = {}): TrainStep {
    const { penalty, random, settings } = this.options;
    const { adjust, cacheKey = options.of, dropoutSeeds = random?.fork('dropout'), trackLoss = true } = options;
    const { optimizer, accumulator, workspace } = this;
    const assignWeights = (nextWeights: Traced) => {
      for (const [name, value] of Object.entries(nextWeights)) value.trace.assign(name, adjust?.(value, name) ?? value);
    };
    const body: StepBody<InputTypes> = (batch, trace) => {
      const loss = computeLoss(batch, new Pass(trace, dropoutSeeds && batch.seed));
      const objective = penalty ? loss.add(penalty({ ...batch, trace })) : loss;
      if (accumulator) accumulator.add(objective.mul(batch.batchWeight));
      else assignWeights(optimizer.nextWeights(objective));
      if (trackLoss) trace.assign(LOSS_VARIABLE, trace.variable(LOSS_VARIABLE).add(loss));
    };
    // A penalty or an adjustment may depend on anything, so a step that has one is traced each time.
    const traceKey =
      cacheKey && !penalty && !adjust ? { of: cacheKey, settings: [optimizer.traceSettings, trackLoss] } : undefined;
    const stepInputs = { ...inputs, ...(dropoutSeeds && { seed: SEED_INPUT }), ...(accumulator && WEIGHT_INPUT) };
    const step = workspace.step<InputTypes>(stepInputs, body, traceKey);
    const run = (batch: Tensors) => {
      this.#batches++;
      return step(dropoutSeeds ? { ...batch, seed: nextSeed(dropoutSeeds) } : batch);
    };
    if (!accumulator) {
      return (batch) => {
        this.#steps++;
        return run(batch);
      };
    }

    const apply = workspace.step(WEIGHT_INPUT, ({ batchWeight }, trace) =>
      accumulator.flush(trace, (sums) =>
        assignWeights(optimizer.nextWeightsFrom(mapValues(sums, (sum) => sum.div(batchWeight)))),
      ),
    );
    return async (batch) => {
      const weight = options.weighBatch?.(batch) ?? 1;
      await run({ ...batch, batchWeight: float32([weight], []) });
      this.#pending ??= { batches: 0, weight: 0, apply };
      this.#pending.batches++;
      this.#pending.weight += weight;
      if (this.#pending.batches === settings.gradientAccumulation) await this.applyAccumulated();
    };
  }

  /** Takes an optimiser step now if any gradients have accumulated, for example at the end of an epoch. */
  async applyAccumulated(): Promise<void> {
    if (!this.#pending) return;
    const { apply, weight } = this.#pending;
    this.#pending = undefined;
    this.#steps++;
    await apply({ batchWeight: float32([weight], []) });
  }

  /** Like `step`, for batches whose tensors all have a row for each example. The first batch gives their types. */
  stepOnRows(computeLoss: BatchLoss, cacheKey?: object): TrainStep {
    let step: TrainStep | undefined;
    return (batch) => {
      step ??= this.step(batchedInputSpecs(batch), computeLoss, { cacheKey });
      return step(batch);
    };
  }

  /** Reads back the weights, the optimiser's state and the mean loss so far. */
  async result(): Promise<FitResult> {
    await this.applyAccumulated();
    const { weights } = this.options;
    const { state } = this.optimizer;
    const result = await this.workspace.read([...Object.keys({ ...weights, ...state }), LOSS_VARIABLE]);
    return {
      weights: pickBy(result, (_, name) => name in weights),
      optimizerState: pickBy(result, (_, name) => name in state),
      loss: result[LOSS_VARIABLE].data[0] / Math.max(1, this.#batches),
      steps: this.#steps,
    };
  }
}
