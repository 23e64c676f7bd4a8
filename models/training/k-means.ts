import { range } from '../../shared/math.js';
import type { SeededRandom } from '../../shared/random/seeded.js';

type Point = ArrayLike<number>;

const MAX_ITERATIONS = 25;

/** The squared Euclidean distance. */
export function squaredDistance(a: Point, b: Point): number {
  let sum = 0;
  for (let i = 0; i < a.length; i++) sum += (a[i] - b[i]) ** 2;
  return sum;
}

/** For each centre, the indices of the points that are nearest to it, nearest first. */
export function assignToCentres(points: readonly Point[], centres: readonly Point[]): number[][] {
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

/** The sum of the points whose indices are in `members`. */
export function sumPoints(points: readonly Point[], members: readonly number[], width: number): number[] {
  const sum = range(width).map(() => 0);
  for (const point of members) for (let i = 0; i < width; i++) sum[i] += points[point][i];
  return sum;
}

const centroid = (points: readonly Point[], members: readonly number[]) =>
  sumPoints(points, members, points[0].length).map((sum) => sum / members.length);

/**
 * Lloyd's k-means, from centres sampled among the points. Returns each non-empty cluster as the indices of its points,
 * nearest to the centre first.
 */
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

/** The centres of the clusters that `kMeans` finds. There may be fewer than `count`. */
export const kMeansCentres = (points: readonly Point[], count: number, random: SeededRandom) =>
  kMeans(points, count, random).map((members) => centroid(points, members));
