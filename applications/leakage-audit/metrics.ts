import { CholeskyDecomposition, Matrix } from 'ml-matrix';
import type { Compute } from '../../kernels/engine.js';
import { concat } from '../../kernels/graph/functions.js';
import type { Tensor } from '../../kernels/graph/tensor.js';
import { nearestDistance } from '../../methods/personalization/fedpdm/penalty.js';
import { mapRows } from '../../models/training/map-batches.js';
import { mean } from '../../shared/math.js';
import { float32, type HostTensor } from '../../shared/tensor/tensor.js';

const RIDGE_PENALTY = 1;

const appendBiasColumn = (features: Tensor) =>
  concat([features, features.trace.constant(1).broadcastTo([features.shape[0], 1])], 1);

/** Fits a ridge regression from features to pixels, and returns the function that decodes features with it. */
export async function fitDecoder(compute: Compute, features: HostTensor, pixels: HostTensor) {
  const step = (await compute.load({})).step({ features, pixels }, (rows) => {
    const x = appendBiasColumn(rows.features);
    return { gram: x.matmul(x, { transposeA: true }), moments: x.matmul(rows.pixels, { transposeA: true }) };
  });
  const { gram, moments } = await step({ features, pixels });
  const [gramMatrix, momentMatrix] = [gram, moments].map(({ shape, data }) =>
    Matrix.from1DArray(shape[0], shape[1], Array.from(data)),
  );
  // Rounding leaves the Gram matrix slightly asymmetric, and Cholesky needs exact symmetry.
  const system = gramMatrix.add(gramMatrix.transpose()).div(2).add(Matrix.eye(gramMatrix.rows).mul(RIDGE_PENALTY));
  const decoder = float32(new CholeskyDecomposition(system).solve(momentMatrix).to1DArray(), moments.shape);
  return async (inputs: HostTensor) => {
    const { images } = await mapRows(compute, { decoder }, { inputs }, (rows, pass) => ({
      images: appendBiasColumn(rows.inputs).matmul(pass.get('decoder')).relu().minimum(1),
    }));
    return images;
  };
}

/** For each point, the root-mean-square distance to the nearest of the others. */
export async function nearestDistances(compute: Compute, points: HostTensor, others: HostTensor): Promise<number[]> {
  const { distances } = await mapRows(compute, { others }, { points }, (rows, pass) => ({
    distances: nearestDistance(rows.points, pass.get('others')),
  }));
  return Array.from(distances.data);
}

/** The mean, in dB, of each image's best peak signal-to-noise ratio against any original. Pixels lie in 0..1. */
export const bestPsnr = async (compute: Compute, images: HostTensor, originals: HostTensor) =>
  mean((await nearestDistances(compute, images, originals)).map((distance) => -20 * Math.log10(distance)));

/** The probability that a member's distance is below a non-member's, with ties counting half. */
export function membershipAuc(members: readonly number[], nonMembers: readonly number[]): number {
  return mean(
    members.map((memberDistance) =>
      mean(nonMembers.map((nonMemberDistance) => (Math.sign(nonMemberDistance - memberDistance) + 1) / 2)),
    ),
  );
}
