import { batchInputs, batchOf } from '../../datasets/batches.js';
import type { Examples } from '../../datasets/encoding.js';
import type { Client, Setup } from '../../federation/contract.js';
import type { Compute } from '../../kernels/engine.js';
import { crossEntropy, meanSquaredError } from '../../kernels/graph/functions.js';
import type { Tensor } from '../../kernels/graph/tensor.js';
import type { Trace, Traced } from '../../kernels/graph/trace.js';
import type { Layer, Pass } from '../../models/nn/layer.js';
import { type FitOptions, type FitResult, Learner, trainingBatches } from '../../models/training/learner.js';

export interface ClassifierFitOptions extends FitOptions {
  model: Layer;
  data: Examples;
  /** Is added to the loss. */
  penalty?(batch: { x: Tensor; y: Tensor; seed: Tensor; trace: Trace }): Tensor;
  /** Changes a trainable tensor after the optimiser has stepped it. */
  adjust?(nextWeights: Tensor, name: string): Tensor;
}

/** Trains on cross-entropy, or in regression on the squared error. */
export async function fitClassifierOnData(compute: Compute, options: ClassifierFitOptions): Promise<FitResult> {
  const { model, data, random, adjust } = options;
  const learner = await Learner.load(compute, model.tensors, options);
  const computeLoss = ({ x, y }: Traced, pass: Pass) => {
    const outputs = model.forward(x, pass);
    return data.unit ? meanSquaredError(outputs.reshape(y.shape), y) : crossEntropy(outputs, y).mean();
  };
  const step = learner.step(batchInputs(data), computeLoss, { adjust, of: model });
  for (const rows of trainingBatches(data.size, { ...options, random: random.fork('batches') }))
    await step(batchOf(data, rows));
  return learner.result();
}

/** One round of the job's `train` settings on a client's own data, with a classifier. */
export function fitClassifier(
  { job }: Setup,
  { compute, data, random, model }: Client<unknown>,
  options: Pick<ClassifierFitOptions, 'weights'> & Partial<ClassifierFitOptions>,
): Promise<FitResult> {
  return fitClassifierOnData(compute, { model, data: data.train, settings: job.train, random, ...options });
}
