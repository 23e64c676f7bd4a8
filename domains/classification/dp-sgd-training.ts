import type { Examples } from '../../datasets/encoding.js';
import { groupRowsByEntity } from '../../datasets/rows.js';
import type { DpSgdPlan } from '../../federation/privacy/dp-sgd.js';
import type { Compute } from '../../kernels/engine.js';
import type { Tensor } from '../../kernels/graph/tensor.js';
import type { InputTypes, Traced } from '../../kernels/graph/trace.js';
import { type Layer, Pass, traceVariables, trainable } from '../../models/nn/layer.js';
import { clipGradient, sumClippedGradients } from '../../models/training/clipped-gradients.js';
import { freezeTensors } from '../../models/training/freeze.js';
import {
  type FitOptions,
  type FitResult,
  Learner,
  nextSeed,
  type TrainStepOptions,
  type WeightPenalty,
} from '../../models/training/learner.js';
import { secureRandomHex } from '../../shared/digest.js';
import { range } from '../../shared/math.js';
import { mapValues, withPrefix } from '../../shared/objects.js';
import { SecretRandom } from '../../shared/random/secret.js';
import { SeededRandom } from '../../shared/random/seeded.js';
import { countElements, float32, type TensorSpecs, type Tensors } from '../../shared/tensor/tensor.js';
import { zerosLike } from '../../shared/tensor/weights.js';
import { CLIPPED_SUM_PREFIX } from './dp-sgd-checks.js';
import { createBatchReader } from './model-batches.js';

export interface DpSgdOptions extends Omit<FitOptions, 'random'>, WeightPenalty, Pick<TrainStepOptions, 'adjust'> {
  model: Layer;
  data: Examples;
  plan: DpSgdPlan;
  /** The mean loss of a batch. */
  computeLoss(batch: Traced, pass: Pass): Tensor;
  /** Whether the model and the loss suit `sumClippedGradients`. The model then determines the loss. */
  hasIndependentRows: boolean;
  warn(message: string): void;
}

const NOISE_PREFIX = 'noise.';
/** A site is warned if its batches are this many times larger than `train.batchSize`. */
const MAX_BATCH_RATIO = 10;

/**
 * Returns a function that draws a step's units by Poisson sampling, and gives the rows of each pass over them. A pass has
 * `batchSize` rows at most. Unless rows are clipped one by one, it has a single unit.
 */
function createSampler({ data, plan, settings: { batchSize }, warn }: DpSgdOptions, clipsRows: boolean) {
  const random = new SecretRandom();
  const entities = plan.unit === 'entity' ? groupRowsByEntity(data.entities as readonly string[]) : undefined;
  const units = range(entities?.length ?? data.size);
  const expectedUnits = Math.round(units.length * plan.sampleRate);
  if (expectedUnits > MAX_BATCH_RATIO * batchSize)
    warn(
      `A step of DP-SGD adds up about ${expectedUnits} gradients here, and divides by a train.batchSize of ${batchSize}. If training diverges, the job needs a larger train.batchSize or a smaller privacy.dp.sampleRate.`,
    );
  return (): number[][] => {
    const drawn = units.filter(() => random.uniform() < plan.sampleRate);
    if (entities) return drawn.map((unit) => random.shuffled(entities[unit]).slice(0, batchSize));
    const size = clipsRows ? batchSize : 1;
    return range(Math.ceil(drawn.length / size)).map((pass) => drawn.slice(pass * size, (pass + 1) * size));
  };
}

/** The back ends' generator is a hash of a seed, so the noise comes from the host. */
function drawNoise(specs: TensorSpecs, deviation: number, random: SecretRandom): Tensors {
  return mapValues(specs, ({ shape }) => {
    const values = new Float32Array(countElements(shape));
    for (let i = 0; i < values.length; i++) values[i] = deviation * random.normal();
    return float32(values, shape);
  });
}

/**
 * One round of DP-SGD. Each step adds Gaussian noise to the sum of the drawn units' clipped gradients, and gives that,
 * over `batchSize`, to the optimiser. An entity's gradient is that of its rows' mean loss. The loss is reported as 0.
 */
export async function fitWithDpSgd(compute: Compute, options: DpSgdOptions): Promise<FitResult> {
  const { model, data, plan, settings, computeLoss, adjust } = options;
  const parameters = trainable(freezeTensors(model.tensors, settings.freeze));
  const constants = { ...options.constants, ...withPrefix(CLIPPED_SUM_PREFIX, zerosLike(parameters)) };
  const learner = await Learner.load(compute, model.tensors, { ...options, constants, random: undefined });
  const batches = createBatchReader(model, data);
  const clipsRows = plan.unit === 'record' && options.hasIndependentRows;

  const addClippedGradients = learner.workspace.step<InputTypes>(
    { ...batches.inputs, seed: { dtype: 'int32', shape: [] } },
    (batch, trace) => {
      const loss = computeLoss(batch, new Pass(trace, batch.seed));
      const variables = traceVariables(trace, parameters);
      const clipped = clipsRows
        ? sumClippedGradients(loss.mul(trace.length(batch.x.shape[0])), variables, plan.clipNorm)
        : clipGradient(loss, variables, plan.clipNorm);
      for (const [name, gradient] of Object.entries(clipped))
        trace.assign(CLIPPED_SUM_PREFIX + name, trace.variable(CLIPPED_SUM_PREFIX + name).add(gradient));
    },
    options.hasIndependentRows ? { of: model, settings: ['dp-sgd', plan] } : undefined,
  );

  const noiseSpecs = withPrefix(NOISE_PREFIX, parameters);
  // This loss is linear in the weights, and its gradient is the noised one. So the learner adds penalties and steps as usual.
  const takeStep = learner.step(
    noiseSpecs,
    (noise, { trace }) => {
      const terms = Object.entries(parameters).map(([name, { shape }]) => {
        const noisedSum = trace.variable(CLIPPED_SUM_PREFIX + name).add(noise[NOISE_PREFIX + name]);
        trace.assign(CLIPPED_SUM_PREFIX + name, trace.constant(0).broadcastTo(shape));
        return trace.variable(name).mul(noisedSum.div(settings.batchSize)).sum();
      });
      return terms.reduce((sum, term) => sum.add(term));
    },
    { adjust, trackLoss: false },
  );

  // With the job's seed, one more row would change the dropout and augmentation of the others, in a way that the server knows.
  const unpredictable = new SeededRandom(secureRandomHex(16));
  const augment =
    settings.augment &&
    (await import('../../datasets/images/augment.js')).createAugmenter(settings.augment, unpredictable.fork('augment'));
  const samplePasses = createSampler(options, clipsRows);
  const noiseSource = new SecretRandom();
  for (let step = 1; step <= plan.stepsPerRound; step++) {
    for (const rows of samplePasses()) {
      const batch = batches.read(rows);
      augment?.(batch);
      await addClippedGradients({ ...batch, seed: nextSeed(unpredictable) });
    }
    await takeStep(drawNoise(noiseSpecs, plan.noiseMultiplier * plan.clipNorm, noiseSource));
    compute.onProgress?.({ step, steps: plan.stepsPerRound });
  }
  return learner.result();
}
