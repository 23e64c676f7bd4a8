import { batchedInputSpecs, shuffledBatches } from '../../datasets/batches.js';
import type { Compute, Workspace } from '../../kernels/engine.js';
import type { Tensor } from '../../kernels/graph/tensor.js';
import type { InputTypes, StepBody, Trace, Traced } from '../../kernels/graph/trace.js';
import { pickBy } from '../../shared/objects.js';
import type { SeededRandom } from '../../shared/random/seeded.js';
import { float32, int32, type TensorSpecs, type Tensors } from '../../shared/tensor/tensor.js';
import { Pass } from '../nn/layer.js';
import { createOptimizer, type Optimizer } from './optimizers.js';
import type { TrainSettings } from './settings.js';

/** What a fit of any kind of model takes. */
export interface FitOptions {
  weights: Tensors;
  settings: TrainSettings;
  random: SeededRandom;
  /** From an earlier fit, to carry on. By default the optimiser starts afresh. */
  optimizerState?: Tensors;
  /** Of a ranking model: what its last fit on this client kept, and the weights at the end of earlier stages. */
  memory?: Tensors;
  pinned?: Tensors;
  /** More variables for `penalty` and `adjust` to read. */
  constants?: Tensors;
}

/** Is added to the loss of any kind of model. */
export type WeightPenalty = { penalty?(step: { trace: Trace }): Tensor };

export interface FitResult {
  weights: Tensors;
  optimizerState: Tensors;
  /** The mean loss of the batches, each as it was before its step. */
  loss: number;
  steps: number;
  /** Of a ranking model: how much the data bears on some of its tensors, for each row or in one number for the whole. */
  usage?: Tensors;
  memory?: Tensors;
  pinned?: Tensors;
  /** How many examples it learnt from, if that is not all of the data's. */
  size?: number;
  /** The means that its stage `reports`. */
  figures?: Readonly<Record<string, number>>;
}

const SEED_INPUT = { dtype: 'int32', shape: [] } as const;
export const nextSeed = (random: SeededRandom) => int32([random.uint32() | 0], []);

/** The same settings at a multiple of their learning rate. */
export const scaleLearningRate = <S extends FitOptions>(options: S, factor: number): S => {
  const { optimizer } = options.settings;
  return { ...options, settings: { ...options.settings, optimizer: { ...optimizer, lr: optimizer.lr * factor } } };
};

/** The batches of row numbers that a fit on `size` rows takes. */
export const trainingBatches = (size: number, { settings, random }: FitOptions) =>
  shuffledBatches(size, settings.batchSize, countSteps(settings, size), random);

export const countSteps = ({ steps, epochs, batchSize }: TrainSettings, size: number) =>
  steps ?? epochs * Math.ceil(size / batchSize);

const LOSS_VARIABLE = 'fit.loss';

/** Weights on the device with their optimiser. Nothing is read back until the end. */
export class Learner {
  #steps = 0;

  private constructor(
    readonly workspace: Workspace,
    private readonly optimizer: Optimizer,
    private readonly options: FitOptions & WeightPenalty,
  ) {}

  static async load(compute: Compute, specs: TensorSpecs, options: FitOptions & WeightPenalty): Promise<Learner> {
    const { weights, settings, optimizerState, constants } = options;
    const optimizer = createOptimizer(settings.optimizer, specs, settings.clipNorm);
    const variables = {
      ...weights,
      ...optimizer.state,
      ...optimizerState,
      [LOSS_VARIABLE]: float32([0], []),
      ...constants,
    };
    return new Learner(await compute.load(variables), optimizer, options);
  }

  /** Gives the function that takes one step down `computeLoss` a batch. If that depends on nothing but `of`, it is traced only once. */
  step(
    inputs: InputTypes,
    computeLoss: (batch: Traced, pass: Pass) => Tensor,
    { adjust, of }: { adjust?(stepped: Tensor, name: string): Tensor; of?: object } = {},
  ): (batch: Tensors) => Promise<unknown> {
    const { penalty, random, settings } = this.options;
    const types = { ...inputs, seed: SEED_INPUT };
    const body: StepBody<typeof types> = (batch, trace) => {
      const loss = computeLoss(batch, new Pass(trace, batch.seed));
      const nextWeights = this.optimizer.nextWeights(penalty ? loss.add(penalty({ ...batch, trace })) : loss);
      for (const [name, value] of Object.entries(nextWeights)) trace.assign(name, adjust?.(value, name) ?? value);
      trace.assign(LOSS_VARIABLE, trace.variable(LOSS_VARIABLE).add(loss));
    };
    // What a penalty or an adjustment depends on cannot be known.
    const traceKey = of && !penalty && !adjust ? { of, settings: [settings.optimizer, settings.clipNorm] } : undefined;
    const step = this.workspace.step(types, body, traceKey);
    const seeds = random.fork('dropout');
    return (batch) => {
      this.#steps++;
      return step({ ...batch, seed: nextSeed(seeds) });
    };
  }

  /** The same for batches whose tensors all have a row for each example. The first one gives their types. */
  stepOnRows(computeLoss: (batch: Traced, pass: Pass) => Tensor, of: object): (batch: Tensors) => Promise<unknown> {
    let step: ((batch: Tensors) => Promise<unknown>) | undefined;
    return (batch) => {
      step ??= this.step(batchedInputSpecs(batch), computeLoss, { of });
      return step(batch);
    };
  }

  async result(): Promise<FitResult> {
    const { weights } = this.options;
    const { state } = this.optimizer;
    const result = await this.workspace.read([...Object.keys({ ...weights, ...state }), LOSS_VARIABLE]);
    return {
      weights: pickBy(result, (_, name) => name in weights),
      optimizerState: pickBy(result, (_, name) => name in state),
      loss: result[LOSS_VARIABLE].data[0] / Math.max(1, this.#steps),
      steps: this.#steps,
    };
  }
}
