import { batchInputs, batchOf, shuffledBatches } from '../../datasets/batches.js';
import type { Examples } from '../../datasets/encoding.js';
import type { Compute } from '../../kernels/engine.js';
import { crossEntropy, meanSquaredError } from '../../kernels/graph/functions.js';
import type { Tensor } from '../../kernels/graph/tensor.js';
import type { StepBody, Trace } from '../../kernels/graph/trace.js';
import { initialWeights, type Layer, Pass } from '../../models/layer.js';
import { createOptimizer } from '../../models/optimizers.js';
import { SeededRandom } from '../../shared/random.js';
import { pickBy } from '../../shared/records.js';
import { float32, int32, type Tensors } from '../../shared/tensor.js';
import type { Client, Setup } from '../contract.js';
import type { Job } from '../job.js';

/** What a fit of any kind of model takes. */
export interface Start {
  weights: Tensors;
  settings: Job['train'];
  random: SeededRandom;
  /** From an earlier fit, to carry on. By default the optimiser starts afresh. */
  optimizerState?: Tensors;
  /** More variables for `penalty` and `adjust` to read. */
  constants?: Tensors;
}

/** Is added to the loss of any kind of model. */
export type WeightPenalty = { penalty?(step: { trace: Trace }): Tensor };

export interface Fit extends Start {
  model: Layer;
  data: Examples;
  /** Is added to the loss. */
  penalty?(batch: { x: Tensor; y: Tensor; seed: Tensor; trace: Trace }): Tensor;
  /** Changes a trainable tensor after the optimiser has stepped it. */
  adjust?(stepped: Tensor, name: string): Tensor;
}

export interface Fitted {
  weights: Tensors;
  optimizerState: Tensors;
  /** The mean loss of the batches, each as it was before its step. */
  loss: number;
  steps: number;
}

/** The starting weights that the job's seed gives, the same on the server and on every client. */
export const seededWeights = ({ seed }: Job, { tensors }: Pick<Layer, 'tensors'>): Tensors =>
  initialWeights(tensors, new SeededRandom(seed, 'weights'));

const SEED_INPUT = { dtype: 'int32', shape: [] } as const;
export const nextSeed = (random: SeededRandom) => int32([random.uint32() | 0], []);

/** Trains on cross-entropy, or in regression on the squared error. Nothing is read back from the device until the end. */
export async function fitModel(compute: Compute, job: Fit): Promise<Fitted> {
  const { model, weights, data, settings, random, penalty, adjust } = job;
  const optimizer = createOptimizer(settings.optimizer, model.tensors, settings.clipNorm);
  const changing = { ...weights, ...optimizer.state, ...job.optimizerState, 'fit.loss': float32([0], []) };
  const workspace = await compute.load({ ...changing, ...job.constants });
  const inputs = { ...batchInputs(data), seed: SEED_INPUT };
  const body: StepBody<typeof inputs> = ({ x, y, seed }, trace) => {
    const outputs = model.forward(x, new Pass(trace, seed));
    const loss = data.unit ? meanSquaredError(outputs.reshape(y.shape), y) : crossEntropy(outputs, y).mean();
    const stepped = optimizer.descend(penalty ? loss.add(penalty({ x, y, seed, trace })) : loss);
    for (const [name, value] of Object.entries(stepped)) trace.assign(name, adjust?.(value, name) ?? value);
    trace.assign('fit.loss', trace.variable('fit.loss').add(loss));
  };
  // What a penalty or an adjustment depends on cannot be known.
  const recipe = penalty || adjust ? undefined : { of: model, settings: [settings.optimizer, settings.clipNorm] };
  const step = workspace.step(inputs, body, recipe);

  const steps = settings.steps ?? settings.epochs * Math.ceil(data.size / settings.batchSize);
  const seeds = random.fork('dropout');
  for (const rows of shuffledBatches(data.size, settings.batchSize, steps, random.fork('batches'))) {
    await step({ ...batchOf(data, rows), seed: nextSeed(seeds) });
  }
  const result = await workspace.read(Object.keys(changing));
  return {
    weights: pickBy(result, (_, name) => name in weights),
    optimizerState: pickBy(result, (_, name) => name in optimizer.state),
    loss: result['fit.loss'].data[0] / steps,
    steps,
  };
}

/** One round of the job's `train` settings on a client's own data, with a classifier. */
export function trainLocally(
  { job }: Setup,
  { compute, data, random, model }: Client<unknown>,
  start: Pick<Fit, 'weights'> & Partial<Fit>,
): Promise<Fitted> {
  return fitModel(compute, { model, data: data.train, settings: job.train, random, ...start });
}
