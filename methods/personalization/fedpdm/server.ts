import { type Compute, klDivergence, type Tensor } from '../../../kernels/index.js';
import { fitWithAdam, mapRows, normalNoise, Pass, sampleRowIndices, selectRows } from '../../../models/index.js';
import {
  concatRows,
  type FieldValues,
  type HostTensor,
  int32,
  range,
  type SeededRandom,
  type Tensors,
} from '../../index.js';
import { weightedIndex } from '../classifier-sharing.js';
import type { FedPdmComponents } from './components.js';
import { denoisingLoss, sampleDdim } from './diffusion.js';

const TEACHER_ROWS_PER_CLASS = 128;
const BATCH_PER_CLASS = 8;
const CORRECTION_BATCH = 64;
const VARIANCE_FLOOR = 0.01;

/** The features and logits that the clients' models generate from some noise, in blocks of `TEACHER_ROWS_PER_CLASS` rows for each class that is held. */
export type TeacherPool = Record<'noise' | 'labels' | 'features' | 'logits', HostTensor>;

/** For each row of the pool, its class and the client that teaches it, drawn by how much of the class each holds. */
export function sampleTeachers(
  counts: readonly (readonly number[])[],
  random: SeededRandom,
): { label: number; teacher: number }[] {
  return range(counts[0].length).flatMap((label) => {
    const classCounts = counts.map((clientCounts) => clientCounts[label]);
    return classCounts.some(Boolean)
      ? range(TEACHER_ROWS_PER_CLASS).map(() => ({ label, teacher: weightedIndex(classCounts, random.uniform()) }))
      : [];
  });
}

/** Step 5. `counts` are the uploads' class counts, in their order. */
export async function buildTeacherPool(
  { sharing, denoiser }: FedPdmComponents,
  compute: Compute,
  uploads: AsyncIterable<{ values: FieldValues<FedPdmComponents['fields']> }>,
  counts: readonly (readonly number[])[],
  random: SeededRandom,
): Promise<TeacherPool> {
  const assignments = sampleTeachers(counts, random);
  const inputs = {
    noise: normalNoise([assignments.length, sharing.width], random),
    labels: int32(assignments.map(({ label }) => label)),
  };
  const teacherOutputs: { rows: number[]; features: HostTensor; logits: HostTensor }[] = [];
  let teacher = 0;
  for await (const { values } of uploads) {
    const rows = range(assignments.length).filter((row) => assignments[row].teacher === teacher);
    teacher++;
    if (rows.length === 0) continue;
    const outputs = await mapRows(
      compute,
      { ...values.denoiser, ...values.classifier },
      selectRows(inputs, rows),
      ({ noise, labels }, pass) => {
        const features = sampleDdim(denoiser.bind(pass), noise, labels);
        return { features, logits: sharing.head.forward(features, pass) };
      },
    );
    teacherOutputs.push({ rows, ...outputs });
  }
  const rows = teacherOutputs.flatMap((outputs) => outputs.rows);
  const byTeacher = {
    features: concatRows(teacherOutputs.map(({ features }) => features)),
    logits: concatRows(teacherOutputs.map(({ logits }) => logits)),
  };
  return {
    ...inputs,
    ...selectRows(
      byTeacher,
      range(rows.length).sort((a, b) => rows[a] - rows[b]),
    ),
  };
}

/** Step 6, the first stage. Averaged weights need not generate the clients' mixture, so they are fitted to it. */
export function correctDenoiser(
  { options, denoiser }: FedPdmComponents,
  compute: Compute,
  weights: Tensors,
  { features, labels }: TeacherPool,
  random: SeededRandom,
): Promise<Tensors> {
  return fitWithAdam(compute, {
    ...options.correction,
    weights,
    random,
    batch: (batchRandom) =>
      selectRows({ features, labels }, sampleRowIndices(labels.shape[0], CORRECTION_BATCH, batchRandom)),
    loss: (batch, seed, trace) =>
      denoisingLoss(denoiser.bind(new Pass(trace)), batch.features, batch.labels, seed).loss,
  });
}

interface Moments {
  mean: Tensor;
  variance: Tensor;
}

/** Of each class and dimension, for rows that come in blocks of `perClass`. */
function classMoments(features: Tensor, perClass: number): Moments {
  const blocks = features.reshape([-1, perClass, features.shape[1]]);
  return { mean: blocks.mean({ axis: 1 }), variance: blocks.variance({ axis: 1 }).add(VARIANCE_FLOOR) };
}

/** The mean KL divergence between Gaussians with these moments. */
export function gaussianConstraint(moments: Moments, target: Moments): Tensor {
  const spread = moments.variance.add(moments.mean.sub(target.mean).square()).div(target.variance);
  return target.variance.div(moments.variance).log().add(spread).sub(1).mean().mul(0.5);
}

/** Step 7, the second stage: the denoiser and the classifier learn together from the teachers' logits. */
export async function distillFromTeachers(
  { options, denoiser, sharing }: FedPdmComponents,
  compute: Compute,
  weights: Tensors,
  pool: TeacherPool,
  random: SeededRandom,
): Promise<Tensors> {
  const { temperature, gaussian } = options.distillation;
  const measureMoments = (await compute.load({})).step({ features: pool.features }, ({ features }) => ({
    ...classMoments(features, TEACHER_ROWS_PER_CLASS),
  }));
  const blocks = range(pool.labels.shape[0] / TEACHER_ROWS_PER_CLASS);
  return fitWithAdam(compute, {
    ...options.distillation,
    weights,
    constants: await measureMoments(pool),
    random,
    batch: (batchRandom) =>
      selectRows(
        pool,
        blocks.flatMap((block) =>
          batchRandom
            .sample(range(TEACHER_ROWS_PER_CLASS), BATCH_PER_CLASS)
            .map((row) => block * TEACHER_ROWS_PER_CLASS + row),
        ),
      ),
    loss({ noise, labels, features, logits }, _seed, trace) {
      const pass = new Pass(trace);
      const generated = sampleDdim(denoiser.bind(pass), noise, labels);
      const distillationLoss = (input: Tensor) =>
        klDivergence(logits.div(temperature), sharing.head.forward(input, pass).div(temperature))
          .mean()
          .mul(temperature ** 2);
      const target = { mean: trace.variable('mean'), variance: trace.variable('variance') };
      return distillationLoss(features)
        .add(distillationLoss(generated))
        .add(gaussianConstraint(classMoments(generated, BATCH_PER_CLASS), target).mul(gaussian));
    },
  });
}
