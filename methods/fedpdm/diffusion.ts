import { meanSquaredError, normal, randomIndices, silu } from '../../kernels/graph/functions.js';
import type { Tensor } from '../../kernels/graph/tensor.js';
import { type ParameterSpecs, type Pass, tensorsOf } from '../../models/layer.js';
import { embedding, linear } from '../../models/layers.js';

const T = 50;
/** The times at which the sampler asks the denoiser. */
const SAMPLING_TIMES = [50, 38, 25, 12];

const [OFFSET, FLOOR] = [0.008, 1e-4];
const cosineSquared = (t: number) => Math.cos(((t / T + OFFSET) / (1 + OFFSET)) * (Math.PI / 2)) ** 2;

/** The cosine schedule: how much of the signal's variance is left at time t. */
export const alphaBar = (t: number) => Math.max(FLOOR, cosineSquared(t) / cosineSquared(0));

/** The same, for a time in the graph. */
const alphaBarOf = (t: Tensor) =>
  t
    .cast('float32')
    .div(T)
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
  in(pass: Pass): Denoise;
}

export function createDenoiser(width: number, classes: number, hidden: number): Denoiser {
  const parts = {
    time: embedding(T + 1, hidden, { deviation: 0.02 }),
    label: embedding(classes, hidden),
    fc1: linear(width, hidden),
    fc2: linear(hidden, hidden),
    fc3: linear(hidden, width),
  };
  return {
    tensors: tensorsOf({ denoiser: { tensors: tensorsOf(parts) } }),
    in: (pass) => (z, t, y) => {
      const apply = (part: keyof typeof parts, x: Tensor) =>
        parts[part].forward(x, pass.within('denoiser').within(part));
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
  const t = randomIndices(labels.shape, T, seed).add(1);
  const signal = alphaBarOf(t).reshape([-1, 1]);
  const z = features.mul(signal.sqrt()).add(normal(features.shape, seed).mul(signal.neg().add(1).sqrt()));
  const restored = denoise(z, t, labels);
  return { loss: meanSquaredError(restored, features), restored };
}

/** Deterministic sampling (DDIM) from standard normal `noise`. It is differentiable, which distillation needs. */
export function sample(denoise: Denoise, noise: Tensor, labels: Tensor): Tensor {
  let z = noise;
  let clean = noise;
  for (const [step, t] of SAMPLING_TIMES.entries()) {
    clean = denoise(z, noise.trace.constant(t, 'int32'), labels);
    const now = alphaBar(t);
    const next = alphaBar(SAMPLING_TIMES[step + 1] ?? 0);
    const implied = z.sub(clean.mul(Math.sqrt(now))).mul(1 / Math.sqrt(1 - now));
    z = clean.mul(Math.sqrt(next)).add(implied.mul(Math.sqrt(1 - next)));
  }
  return clean;
}
