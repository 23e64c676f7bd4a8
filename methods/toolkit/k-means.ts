import { type Client, type Domain, type Federation, task } from '../../federation/contract.js';
import { tensors } from '../../federation/fields.js';
import { type Job, sumsExactly } from '../../federation/job.js';
import { range } from '../../shared/math.js';
import type { SeededRandom } from '../../shared/random/seeded.js';
import { SettingError } from '../../shared/settings.js';
import { rowViews } from '../../shared/tensor/rows.js';
import { float32, type HostTensor, type TensorSpecs, type Tensors } from '../../shared/tensor/tensor.js';

type Point = ArrayLike<number>;

const MAX_ITERATIONS = 25;
/** A sum over fewer would come close to showing a point. */
const MIN_CLUSTER_SIZE = 5;

/** The fewest of a client's points that a sum may cover. */
export const minClusterSize = ({ privacy }: Job) => (privacy.secureAggregation ? 1 : MIN_CLUSTER_SIZE);

export function squaredDistance(a: Point, b: Point): number {
  let sum = 0;
  for (let i = 0; i < a.length; i++) sum += (a[i] - b[i]) ** 2;
  return sum;
}

/** For each centre, the numbers of the points that are nearest to it, nearest first. */
function assignToCentres(points: readonly Point[], centres: readonly Point[]): number[][] {
  const members = centres.map(() => [] as { point: number; distance: number }[]);
  for (const [point, values] of points.entries()) {
    const distances = centres.map((centre) => squaredDistance(values, centre));
    const distance = Math.min(...distances);
    members[distances.indexOf(distance)].push({ point, distance });
  }
  return members.map((clusterMembers) =>
    clusterMembers.sort((a, b) => a.distance - b.distance).map(({ point }) => point),
  );
}

function sumPoints(points: readonly Point[], members: readonly number[], width: number): number[] {
  const sum = range(width).map(() => 0);
  for (const point of members) for (let i = 0; i < width; i++) sum[i] += points[point][i];
  return sum;
}

const centroid = (points: readonly Point[], members: readonly number[]) =>
  sumPoints(points, members, points[0].length).map((sum) => sum / members.length);

/** k-means, from points drawn at random. Gives each cluster that is not empty: its points' numbers, nearest its centre first. */
export function kMeans(points: readonly Point[], count: number, random: SeededRandom): number[][] {
  let centres = random.sample(points, count);
  let clusters: number[][] = [];
  for (let iteration = 0; iteration < MAX_ITERATIONS; iteration++) {
    const next = assignToCentres(points, centres).filter(({ length }) => length);
    if (JSON.stringify(next) === JSON.stringify(clusters)) break;
    clusters = next;
    centres = clusters.map((members) => centroid(points, members));
  }
  return clusters;
}

export const kMeansCentres = (points: readonly Point[], count: number, random: SeededRandom) =>
  kMeans(points, count, random).map((members) => centroid(points, members));

/**
 * k-means over points that stay on the clients, for centres of this `shape`. Only sums and counts leave, and unless the sum
 * is secure, none for a centre that has few of a client's points. `computePoints` is given the tensors that `inputSpecs` declares.
 */
export function federatedKMeans<D extends Domain>(
  job: Job,
  shape: readonly number[],
  inputSpecs: TensorSpecs,
  computePoints: (given: Tensors, client: Client<unknown, D>) => Promise<readonly Point[]>,
) {
  if (!sumsExactly(job))
    throw new SettingError(
      ['method'],
      'k-means divides by counts, which noise, compression or a robust rule would spoil.',
    );
  const [count, width] = shape;
  const minSize = minClusterSize(job);
  const matrix = { dtype: 'float32', shape } as const;
  const clusterTask = task({
    name: 'cluster',
    request: { given: tensors(inputSpecs), at: tensors({ centres: matrix }) },
    reply: { around: tensors({ sums: matrix, counts: { dtype: 'float32', shape: [count] } }) },
    async run({ given, at }, client: Client<unknown, D>) {
      const points = await computePoints(given, client);
      const members = assignToCentres(points, rowViews(at.centres)).map((clusterMembers) =>
        clusterMembers.length < minSize ? [] : clusterMembers,
      );
      const sums = float32(
        members.flatMap((clusterMembers) => sumPoints(points, clusterMembers, width)),
        shape,
      );
      return { reply: { around: { sums, counts: float32(members.map(({ length }) => length)) } } };
    },
  });
  return {
    task: clusterTask,
    /** A centre that has no points stays where it is. */
    async run(
      federation: Federation<D>,
      initialCentres: HostTensor,
      given: Tensors,
      iterations: number,
    ): Promise<HostTensor> {
      let centres = float32(initialCentres.data, shape);
      for (let iteration = 0; iteration < iterations; iteration++) {
        const { sums, counts } = (await federation.sum(clusterTask, { given, at: { centres } })).around;
        const countAt = (i: number) => counts.data[Math.floor(i / width)];
        centres = float32(
          centres.data.map((old, i) => (countAt(i) ? sums.data[i] / countAt(i) : old)),
          shape,
        );
      }
      return centres;
    },
  };
}
