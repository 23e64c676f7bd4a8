import { topOf } from '../../datasets/ranking/metrics.js';
import { stacked } from '../../models/text/encoder.js';
import type { SeededRandom } from '../../shared/random.js';
import { range } from '../../shared/records.js';
import type { HostTensor } from '../../shared/tensor.js';
import { eachRow } from '../../shared/tensor-rows.js';
import { centresOf, squaredDistance } from '../common/clusters.js';
import { type Claim, emptyTable, type IdShape, withClaims } from './table.js';

// Residual quantisation on the host. Codebooks are one tensor [levels * codes, width].

type Point = ArrayLike<number>;

/** How many codes of a level a claim names. */
export const FALLBACKS = 8;
const MAX_CLUSTERED = 4096;

export function levelsIn(codebooks: HostTensor, codes: number): Point[][] {
  const rows = eachRow(codebooks);
  return range(rows.length / codes).map((level) => rows.slice(level * codes, (level + 1) * codes));
}

/** A point's nearest codes at each level, and what is left of it after them. */
export function quantised(point: Point, levels: readonly (readonly Point[])[]) {
  let residual = Float32Array.from(point);
  const nearest = levels.map((book) => {
    const codes = topOf(
      book.map((code) => -squaredDistance(residual, code)),
      FALLBACKS,
    );
    residual = residual.map((value, i) => value - book[codes[0]][i]);
    return codes;
  });
  return { nearest, residual };
}

export function claimOf(item: number, point: Point, levels: readonly (readonly Point[])[]): Claim {
  const { nearest, residual } = quantised(point, levels);
  return { item, nearest, distance: Math.hypot(...residual) };
}

/** k-means on the points, then on what that leaves of them, and so on. With too few different points, codes repeat. */
export function residualKMeans(all: readonly Point[], { levels, codes }: IdShape, random: SeededRandom): HostTensor {
  let points = random.sample(all, MAX_CLUSTERED);
  const books = range(levels).flatMap(() => {
    const centres = centresOf(points, codes, random);
    points = points.map((point) => quantised(point, [centres]).residual);
    return range(codes).map((code) => centres[code % centres.length]);
  });
  return stacked(books, all[0].length);
}

/** For the points of a whole catalogue. */
export function tableOf(points: readonly Point[], codebooks: HostTensor, { levels, codes }: IdShape): HostTensor {
  const books = levelsIn(codebooks, codes);
  const claims = points.map((point, item) => claimOf(item, point, books));
  return withClaims(emptyTable(points.length, levels), claims, codes);
}
