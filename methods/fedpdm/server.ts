import type { Compute } from '../../kernels/engine.js';
import { klDivergence } from '../../kernels/graph/functions.js';
import type { Tensor } from '../../kernels/graph/tensor.js';
import { Pass } from '../../models/layer.js';
import type { Values } from '../../shared/fields.js';
import type { SeededRandom } from '../../shared/random.js';
import { range } from '../../shared/records.js';
import { type HostTensor, int32, type Tensors } from '../../shared/tensor.js';
import { joinRows } from '../../shared/tensor-rows.js';
import { pickByShare } from '../common/feature-sharing.js';
import { descend, drawRows, mapRows, normalNoise, rowsOf } from '../common/steps.js';
import { denoisingLoss, sample } from './diffusion.js';
import type { Parts } from './parts.js';

const TEACHINGS_PER_CLASS = 128;
const BATCH_PER_CLASS = 8;
const CORRECTION_BATCH = 64;
const VARIANCE_FLOOR = 0.01;

/** What the clients' models make of some noise, in blocks of `TEACHINGS_PER_CLASS` rows for each class that is held. */
export type TeacherPool = Record<'noise' | 'labels' | 'features' | 'logits', HostTensor>;

/** For each row of the pool, its class and the client that teaches it, drawn by how much of the class each holds. */
export function drawTeachers(
  counts: readonly (readonly number[])[],
  random: SeededRandom,
): { label: number; teacher: number }[] {
  return range(counts[0].length).flatMap((label) => {
    const held = counts.map((own) => own[label]);
    return held.some(Boolean)
      ? range(TEACHINGS_PER_CLASS).map(() => ({ label, teacher: pickByShare(held, random.uniform()) }))
      : [];
  });
}

/** Step 5. `counts` are the uploads' class counts, in their order. */
export async function teacherPool(
  { sharing, denoiser }: Parts,
  compute: Compute,
  uploads: AsyncIterable<{ values: Values<Parts['fields']> }>,
  counts: readonly (readonly number[])[],
  random: SeededRandom,
): Promise<TeacherPool> {
  const draws = drawTeachers(counts, random);
  const given = {
    noise: normalNoise([draws.length, sharing.width], random),
    labels: int32(draws.map(({ label }) => label)),
  };
  const taught: { rows: number[]; features: HostTensor; logits: HostTensor }[] = [];
  let teacher = 0;
  for await (const { values } of uploads) {
    const rows = range(draws.length).filter((row) => draws[row].teacher === teacher);
    teacher++;
    if (rows.length === 0) continue;
    const lessons = await mapRows(
      compute,
      { ...values.denoiser, ...values.classifier },
      rowsOf(given, rows),
      ({ noise, labels }, pass) => {
        const features = sample(denoiser.in(pass), noise, labels);
        return { features, logits: sharing.head.forward(features, pass) };
      },
    );
    taught.push({ rows, ...lessons });
  }
  const rows = taught.flatMap((lessons) => lessons.rows);
  const byTeacher = {
    features: joinRows(taught.map(({ features }) => features)),
    logits: joinRows(taught.map(({ logits }) => logits)),
  };
  return {
    ...given,
    ...rowsOf(
      byTeacher,
      range(rows.length).sort((a, b) => rows[a] - rows[b]),
    ),
  };
}

/** Step 6, the first stage. Averaged weights need not generate the clients' mixture, so they are fitted to it. */
export function correct(
  { options, denoiser }: Parts,
  compute: Compute,
  weights: Tensors,
  { features, labels }: TeacherPool,
  random: SeededRandom,
): Promise<Tensors> {
  return descend(compute, {
    ...options.correction,
    weights,
    random,
    batch: (draws) => rowsOf({ features, labels }, drawRows(labels.shape[0], CORRECTION_BATCH, draws)),
    loss: (batch, seed, trace) => denoisingLoss(denoiser.in(new Pass(trace)), batch.features, batch.labels, seed).loss,
  });
}

interface Moments {
  mean: Tensor;
  variance: Tensor;
}

/** Of each class and dimension, for rows that come in blocks of `perClass`. */
function momentsOf(features: Tensor, perClass: number): Moments {
  const blocks = features.reshape([-1, perClass, features.shape[1]]);
  return { mean: blocks.mean({ axis: 1 }), variance: blocks.variance({ axis: 1 }).add(VARIANCE_FLOOR) };
}

/** The mean KL divergence between Gaussians with these moments. */
export function gaussianConstraint(own: Moments, target: Moments): Tensor {
  const spread = own.variance.add(own.mean.sub(target.mean).square()).div(target.variance);
  return target.variance.div(own.variance).log().add(spread).sub(1).mean().mul(0.5);
}

/** Step 7, the second stage: the denoiser and the classifier learn together from the teachers' logits. */
export async function distil(
  { options, denoiser, sharing }: Parts,
  compute: Compute,
  weights: Tensors,
  pool: TeacherPool,
  random: SeededRandom,
): Promise<Tensors> {
  const { temperature, gaussian } = options.distillation;
  const measure = (await compute.load({})).step({ features: pool.features }, ({ features }) => ({
    ...momentsOf(features, TEACHINGS_PER_CLASS),
  }));
  const blocks = range(pool.labels.shape[0] / TEACHINGS_PER_CLASS);
  return descend(compute, {
    ...options.distillation,
    weights,
    constants: await measure(pool),
    random,
    batch: (draws) =>
      rowsOf(
        pool,
        blocks.flatMap((block) =>
          draws.sample(range(TEACHINGS_PER_CLASS), BATCH_PER_CLASS).map((row) => block * TEACHINGS_PER_CLASS + row),
        ),
      ),
    loss({ noise, labels, features, logits }, _seed, trace) {
      const pass = new Pass(trace);
      const generated = sample(denoiser.in(pass), noise, labels);
      const lesson = (input: Tensor) =>
        klDivergence(logits.div(temperature), sharing.head.forward(input, pass).div(temperature))
          .mean()
          .mul(temperature ** 2);
      const target = { mean: trace.variable('mean'), variance: trace.variable('variance') };
      return lesson(features)
        .add(lesson(generated))
        .add(gaussianConstraint(momentsOf(generated, BATCH_PER_CLASS), target).mul(gaussian));
    },
  });
}
