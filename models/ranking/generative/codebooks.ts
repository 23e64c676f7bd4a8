import { range, topKIndices } from '../../../shared/math.js';
import type { SeededRandom } from '../../../shared/random/seeded.js';
import { rowViews } from '../../../shared/tensor/rows.js';
import type { HostTensor } from '../../../shared/tensor/tensor.js';
import { stackVectors } from '../../text/encoder.js';
import { kMeansCentres, squaredDistance } from '../../training/k-means.js';
import { assignIds, createEmptyIdTable, type IdProposal, type SemanticIdShape } from './id-table.js';

// Residual quantisation on the host, to assign semantic IDs.
// The codebooks of all levels form one tensor [levels * codes, width].

type Point = ArrayLike<number>;

/** How many nearest codes an `IdProposal` lists for each level, in case the nearest one is taken. */
export const MAX_FALLBACK_CODES = 8;
const MAX_KMEANS_POINTS = 4096;

/** The code vectors of each level. */
export function splitCodebooks(codebooks: HostTensor, codes: number): Point[][] {
  const rows = rowViews(codebooks);
  return range(rows.length / codes).map((level) => rows.slice(level * codes, (level + 1) * codes));
}

/**
 * At each level, finds the codes nearest to the residual and subtracts the nearest. Returns those codes and the final
 * residual.
 */
export function quantisePoint(point: Point, levels: readonly (readonly Point[])[]) {
  let residual = Float32Array.from(point);
  const nearest = levels.map((codebook) => {
    const codes = topKIndices(
      codebook.map((code) => -squaredDistance(residual, code)),
      MAX_FALLBACK_CODES,
    );
    residual = residual.map((value, i) => value - codebook[codes[0]][i]);
    return codes;
  });
  return { nearest, residual };
}

export function proposeId(item: number, point: Point, levels: readonly (readonly Point[])[]): IdProposal {
  const { nearest, residual } = quantisePoint(point, levels);
  return { item, nearest, distance: Math.hypot(...residual) };
}

/**
 * Fits the codebooks by k-means on the points, then on their residuals, and so on. With too few distinct points, codes
 * repeat.
 */
export function residualKMeans(
  allPoints: readonly Point[],
  { levels, codes }: SemanticIdShape,
  random: SeededRandom,
): HostTensor {
  let points = random.sample(allPoints, MAX_KMEANS_POINTS);
  const codeVectors = range(levels).flatMap(() => {
    const centres = kMeansCentres(points, codes, random);
    points = points.map((point) => quantisePoint(point, [centres]).residual);
    return range(codes).map((code) => centres[code % centres.length]);
  });
  return stackVectors(codeVectors, allPoints[0].length);
}

/** Gives a unique semantic ID to every item of a catalogue, from its point. */
export function buildIdTable(
  points: readonly Point[],
  codebooks: HostTensor,
  { levels, codes }: SemanticIdShape,
): HostTensor {
  const levelCodebooks = splitCodebooks(codebooks, codes);
  const proposals = points.map((point, item) => proposeId(item, point, levelCodebooks));
  return assignIds(createEmptyIdTable(points.length, levels), proposals, codes);
}
