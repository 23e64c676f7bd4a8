import { type Compute, oneHot, symbolic, type Tensor } from '../../../kernels/index.js';
import { type HostTensor, int32, median, range, type SeededRandom } from '../../index.js';

/** For each of `points` [n, width], the index of the nearest of `others` [m, width], passing over the one in `excluded`. */
export function nearestRow(points: Tensor, others: Tensor, excluded?: Tensor): Tensor {
  const closeness = points.matmul(others, { transposeB: true }).sub(others.square().sum({ axis: 1 }).mul(0.5));
  return (excluded ? closeness.sub(oneHot(excluded, others.shape[0]).mul(1e30)) : closeness).argmax();
}

/** The root-mean-square distance to that row. It is taken directly, since the matrix product cancels for close pairs. */
export function nearestDistance(points: Tensor, others: Tensor, excluded?: Tensor): Tensor {
  return points
    .sub(others.gather(nearestRow(points, others, excluded)))
    .square()
    .mean({ axis: 1 })
    .add(1e-8)
    .sqrt();
}

/** Grows as restored features come within `margin` of any real one. */
export function leakagePenalty(restored: Tensor, real: Tensor, margin: Tensor): Tensor {
  return margin.sub(nearestDistance(restored, real)).relu().square().mean();
}

const MEASURED_ROWS = 256;

/** The median distance from a real feature to its nearest other, which is the unit of the margin. 0 for a single row. */
export async function medianNeighbourDistance(
  compute: Compute,
  features: HostTensor,
  random: SeededRandom,
): Promise<number> {
  const [size, width] = features.shape;
  const inputs = {
    all: { dtype: 'float32', shape: [symbolic('rows'), width] },
    some: { dtype: 'int32', shape: [symbolic('measured')] },
  } as const;
  const step = (await compute.load({})).step(inputs, ({ all, some }) => ({
    distances: nearestDistance(all.gather(some), all, some),
  }));
  const { distances } = await step({ all: features, some: int32(random.sample(range(size), MEASURED_ROWS)) });
  return size > 1 ? median(distances.data) : 0;
}
