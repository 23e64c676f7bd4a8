import { meanSquaredError, normal, randomIndices, silu, type Tensor } from '../../../kernels/index.js';
import { collectParameterSpecs, embedding, linear, type ParameterSpecs, type Pass } from '../../../models/index.js';

const TIMESTEPS = 50;
/** The times at which the sampler asks the denoiser. */
const SAMPLING_TIMES = [50, 38, 25, 12];

const OFFSET = 0.008;
const FLOOR = 1e-4;
const cosineSquared = (t: number) => Math.cos(((t / TIMESTEPS + OFFSET) / (1 + OFFSET)) * (Math.PI / 2)) ** 2;

/** The cosine schedule: how much of the signal's variance is left at time t. */
export const alphaBar = (t: number) => Math.max(FLOOR, cosineSquared(t) / cosineSquared(0));

/** The same, for a time in the graph. */
const alphaBarTensor = (t: Tensor) =>
  t
    .cast('float32')
    .div(TIMESTEPS)
    .add(OFFSET)
    .mul(Math.PI / 2 / (1 + OFFSET))
    .cos()
    .square()
    .div(cosineSquared(0))
    .maximum(FLOOR);

/** Predicts clean features [batch, width] from noisy ones, at int32 times [batch] or [], for labels [batch]. */
export type Denoise = (z: Tensor, t: Tensor, y: Tensor) => Tensor;

export interface Denoiser {
  /** All named `denoiser.<...>`. */
  readonly tensors: ParameterSpecs;
  bind(pass: Pass): Denoise;
}

export function createDenoiser(width: number, classes: number, hidden: number): Denoiser {
  const layers = {
    time: embedding(TIMESTEPS + 1, hidden, { deviation: 0.02 }),
    label: embedding(classes, hidden),
    fc1: linear(width, hidden),
    fc2: linear(hidden, hidden),
    fc3: linear(hidden, width),
  };
  return {
    tensors: collectParameterSpecs({ denoiser: { tensors: collectParameterSpecs(layers) } }),
    bind: (pass) => (z, t, y) => {
      const apply = (layer: keyof typeof layers, x: Tensor) =>
        layers[layer].forward(x, pass.within('denoiser').within(layer));
      const condition = apply('time', t).add(apply('label', y));
      const h = silu(apply('fc1', z).add(condition));
      return apply('fc3', h.add(silu(apply('fc2', h).add(condition)))).tanh();
    },
  };
}

/** Noises each feature to a random time, and has the denoiser restore it. */
export function denoisingLoss(
  denoise: Denoise,
  features: Tensor,
  labels: Tensor,
  seed: Tensor,
): { loss: Tensor; restored: Tensor } {
  const t = randomIndices(labels.shape, TIMESTEPS, seed).add(1);
  const signal = alphaBarTensor(t).reshape([-1, 1]);
  const z = features.mul(signal.sqrt()).add(normal(features.shape, seed).mul(signal.neg().add(1).sqrt()));
  const restored = denoise(z, t, labels);
  return { loss: meanSquaredError(restored, features), restored };
}

/** Deterministic sampling (DDIM) from standard normal `noise`. It is differentiable, which distillation needs. */
export function sampleDdim(denoise: Denoise, noise: Tensor, labels: Tensor): Tensor {
  let z = noise;
  let clean = noise;
  for (const [step, t] of SAMPLING_TIMES.entries()) {
    clean = denoise(z, noise.trace.constant(t, 'int32'), labels);
    const alphaNow = alphaBar(t);
    const alphaNext = alphaBar(SAMPLING_TIMES[step + 1] ?? 0);
    const impliedNoise = z.sub(clean.mul(Math.sqrt(alphaNow))).mul(1 / Math.sqrt(1 - alphaNow));
    z = clean.mul(Math.sqrt(alphaNext)).add(impliedNoise.mul(Math.sqrt(1 - alphaNext)));
  }
  return clean;
}
