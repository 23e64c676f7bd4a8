import type { SeededRandom } from '../../shared/random.js';
import { mean, range } from '../../shared/records.js';

const MAX_PASSES = 25;

function squaredDistance(a: ArrayLike<number>, b: ArrayLike<number>): number {
  let sum = 0;
  for (let i = 0; i < a.length; i++) sum += (a[i] - b[i]) ** 2;
  return sum;
}

/** k-means, from points drawn at random. Gives each cluster that is not empty: its points' numbers, nearest its centre first. */
export function kMeans(points: readonly ArrayLike<number>[], count: number, random: SeededRandom): number[][] {
  let centres = random.sample(points, count);
  let clusters: number[][] = [];
  for (let pass = 0; pass < MAX_PASSES; pass++) {
    const members = centres.map(() => [] as { point: number; distance: number }[]);
    for (const [point, values] of points.entries()) {
      const distances = centres.map((centre) => squaredDistance(values, centre));
      const distance = Math.min(...distances);
      members[distances.indexOf(distance)].push({ point, distance });
    }
    const next = members
      .filter(({ length }) => length)
      .map((all) => all.sort((a, b) => a.distance - b.distance).map(({ point }) => point));
    if (JSON.stringify(next) === JSON.stringify(clusters)) break;
    clusters = next;
    centres = clusters.map((all) => range(points[0].length).map((i) => mean(all.map((point) => points[point][i]))));
  }
  return clusters;
}
