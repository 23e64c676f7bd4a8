import type { Examples } from '../../datasets/encoding.js';
import type { Score } from '../../datasets/metrics.js';
import { withLossChecks } from '../../datasets/objectives/check-loss.js';
import { getObjective, scoreOutputs } from '../../datasets/objectives/index.js';
import type { Loss, LossDefinition } from '../../datasets/objectives/loss.js';
import type { DataSchema } from '../../datasets/schema.js';
import type { Client, Domain, Setup } from '../../federation/contract.js';
import type { Compute } from '../../kernels/engine.js';
import type { Tensor } from '../../kernels/graph/tensor.js';
import type { Trace, Traced } from '../../kernels/graph/trace.js';
import type { Classifier } from '../../models/classifiers/zoo.js';
import type { Layer, Pass } from '../../models/nn/layer.js';
import {
  countBatches,
  type FitOptions,
  type FitResult,
  Learner,
  trainingBatches,
} from '../../models/training/learner.js';
import { applyLrSchedule, findLossControlKey, mergeAccumulatedBatches } from '../../models/training/settings.js';
import { freeLargeBuffer } from '../../shared/free-buffer.js';
import { SettingError } from '../../shared/settings.js';
import type { HostTensor, Tensors } from '../../shared/tensor/tensor.js';
import { computeOutputs, skipFrozenBackbone } from './frozen-features.js';
import { createControlledLoss } from './job-loss.js';
import { createBatchReader } from './model-batches.js';
import { findSeal, type Seal } from './sealed-examples.js';

export interface ClassifierFitOptions extends FitOptions {
  model: Layer;
  data: Examples;
  /** By default the job's `train.loss`, or else cross-entropy, or in regression the squared error. */
  loss?: Loss;
  /** Is added to the loss. */
  penalty?(batch: { x: Tensor; y: Tensor; seed: Tensor; trace: Trace }): Tensor;
  /** Changes a trainable tensor after the optimiser has stepped it. */
  adjust?(nextWeights: Tensor, name: string): Tensor;
  /** [outputs]. They are added to the model's outputs before the loss is taken. */
  logitOffsets?: HostTensor;
}

const OFFSETS_VARIABLE = 'fit.logitOffsets';

type LossSetup = Pick<Setup<unknown, Domain>, 'job' | 'schema' | 'loss'>;

/** The method's loss, or else the job's. Nothing stands for the objective's own. */
function chooseLoss({ job, schema, loss }: LossSetup, methodLoss?: Loss): Loss | undefined {
  if (!methodLoss) return createControlledLoss(job, schema as DataSchema) ?? loss?.compute;
  const key = findLossControlKey(job.train);
  if (key) throw new SettingError(['train', key], `"${job.method.name}" trains with a loss of its own.`);
  return withLossChecks(methodLoss, `The loss of the method "${job.method.name}"`);
}

const listConstants = ({ constants, logitOffsets }: ClassifierFitOptions) => ({
  ...constants,
  ...(logitOffsets && { [OFFSETS_VARIABLE]: logitOffsets }),
});

function createBatchLoss(setup: LossSetup, { model, data, loss: methodLoss, logitOffsets }: ClassifierFitOptions) {
  const loss = chooseLoss(setup, methodLoss);
  return ({ x, y }: Traced, pass: Pass) => {
    const logits = model.forward(x, pass);
    const outputs = logitOffsets ? logits.add(pass.trace.variable(OFFSETS_VARIABLE)) : logits;
    const losses = loss
      ? loss(outputs, y)
      : (getObjective(data).defaultLoss as LossDefinition).loss(outputs, y, undefined);
    return losses.shape.length > 0 ? losses.mean() : losses;
  };
}

const hasBuiltInLoss = (setup: LossSetup, { loss, logitOffsets }: ClassifierFitOptions) =>
  !loss && !setup.loss && !logitOffsets;

/** Without BatchNorm, no row of these affects another's loss. A graph that a server or a plugin supplies is not trusted in that. */
const ROW_WISE_MODELS = ['linear', 'mlp', 'lenet', 'cnn', 'split'];

async function fitOnSealedExamples(setup: LossSetup, compute: Compute, options: ClassifierFitOptions, seal: Seal) {
  const { fitWithDpSgd } = await import('./dp-sgd-training.js');
  const { model, data } = await skipFrozenBackbone(compute, { ...options, data: seal.open() });
  const isRowWise = ROW_WISE_MODELS.includes((model as Partial<Classifier>).options?.name ?? '');
  return fitWithDpSgd(compute, {
    ...options,
    model,
    data,
    plan: seal.plan,
    warn: seal.warn,
    computeLoss: createBatchLoss(setup, { ...options, model, data }),
    constants: listConstants(options),
    hasIndependentRows: isRowWise && hasBuiltInLoss(setup, options),
  });
}

export async function fitClassifierOnData(
  setup: LossSetup,
  compute: Compute,
  options: ClassifierFitOptions,
): Promise<FitResult> {
  const seal = findSeal(options.data);
  if (seal) return fitOnSealedExamples(setup, compute, options, seal);
  const { settings, random, adjust } = options;
  // A penalty may read the inputs themselves.
  const { model, data } = options.penalty ? options : await skipFrozenBackbone(compute, options);
  const batches = createBatchReader(model, data);
  const computeLoss = createBatchLoss(setup, { ...options, model, data });
  const learner = await Learner.load(compute, model.tensors, { ...options, constants: listConstants(options) });
  // Traces are cached by model, and a caller's loss may differ from one fit to the next.
  const step = learner.step(batches.inputs, computeLoss, {
    adjust,
    cacheKey: hasBuiltInLoss(setup, options) ? model : undefined,
    weighBatch: ({ y }) => y.shape[0],
  });
  const stepOptions = { ...options, settings: mergeAccumulatedBatches(settings), random: random.fork('batches') };
  const steps = countBatches(stepOptions.settings, data.size);
  const augment =
    settings.augment &&
    (await import('../../datasets/images/augment.js')).createAugmenter(settings.augment, random.fork('augment'));
  let doneSteps = 0;
  for (const rows of trainingBatches(data.size, stepOptions)) {
    for (let start = 0; start < rows.length; start += settings.batchSize) {
      const batch = batches.read(rows.slice(start, start + settings.batchSize));
      augment?.(batch);
      await step(batch);
      freeLargeBuffer(batch.x.data);
    }
    await learner.applyAccumulated();
    compute.onProgress?.({ step: ++doneSteps, steps });
  }
  return learner.result();
}

/** Trains a classifier for one round on a client's own data, with the job's `train` settings. */
export function fitClassifier(
  setup: Setup,
  { compute, data, random, model, round }: Client<unknown>,
  options: Pick<ClassifierFitOptions, 'weights'> & Partial<ClassifierFitOptions>,
): Promise<FitResult> {
  const settings = applyLrSchedule({ ...setup.job, train: options.settings ?? setup.job.train }, round);
  return fitClassifierOnData(setup, compute, { model, data: data.train, random, ...options, settings });
}

export async function scoreClassifier(
  compute: Compute,
  model: Layer,
  weights: Tensors,
  data: Examples,
): Promise<Score> {
  return scoreOutputs(await computeOutputs(compute, { model, weights }, data), data);
}
