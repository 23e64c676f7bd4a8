import type { Dim, Sizes } from '../../graph/shape.js';
import { MAX_PARTS, MAX_SUM_TERMS } from '../reductions.js';
import { estimateLength } from '../size-class.js';
import type { KernelTuning, MatmulTuning } from '../tuning.js';
import { SOFTWARE_LANES, WORKGROUP_SIZE } from '../wgsl.js';
import { chooseSlices } from '../workgroup-reduce.js';
import { directTile } from './direct-tile.js';
import { MAX_VECTOR_ROWS, matrixVectorTile } from './matrix-vector.js';
import type { GemmProblem } from './problem.js';
import { stagedTile } from './staged-tile.js';
import { subgroupMatrixTile } from './subgroup-matrix-tile.js';
import type { Tile } from './tile.js';

export interface GemmPlan {
  readonly tile: Tile;
  /** Split-K: into how many parts the inner axis is cut. With more than 1, a second kernel must add the parts. */
  readonly parts: number;
}

/** A problem's lengths in its size class. */
type Lengths = Record<'stack' | 'rows' | 'columns' | 'inner', number>;

/** A shorter inner axis is not worth sharing among threads. */
const MIN_SLICED_INNER = 64;
/** Tiles take a named length to be at least this, so that the smallest size classes share their pipelines. */
const MIN_NAMED_LENGTH = 32;

const countTiles = ({ stack, rows, columns }: Lengths, { height, width }: Tile) =>
  stack * Math.ceil(rows / height) * Math.ceil(columns / width);

/** The lengths that a tile should fit. */
function getTileLengths(problem: GemmProblem, lengths: Lengths): Lengths {
  const widen = (dim: Dim, length: number) => (typeof dim === 'number' ? length : Math.max(length, MIN_NAMED_LENGTH));
  return { ...lengths, rows: widen(problem.rows, lengths.rows), columns: widen(problem.columns, lengths.columns) };
}

/** The largest first. */
function listLargeTiles({ maxTile, operandType, subgroupMatrix }: MatmulTuning): Tile[] {
  if (subgroupMatrix) return [subgroupMatrixTile(subgroupMatrix, operandType)];
  return ([8, 4] as const)
    .map((registers) => stagedTile({ threadsDown: 16, threadsAcross: 16, registers }, operandType))
    .filter(({ height }) => height <= maxTile);
}

/** The largest tile that the result fills and that keeps the device busy, or else the small one that wastes least. */
function chooseStagedTile(lengths: Lengths, tuning: KernelTuning): Tile {
  const large = listLargeTiles(tuning.matmul).find(
    (tile) =>
      lengths.rows >= tile.height &&
      lengths.columns >= tile.width &&
      countTiles(lengths, tile) >= tuning.targetWorkgroups,
  );
  if (large) return large;
  return [8, 4, 16]
    .map((threadsDown) => stagedTile({ threadsDown, threadsAcross: WORKGROUP_SIZE / threadsDown, registers: 4 }))
    .reduce((best, tile) => (countTiles(lengths, tile) < countTiles(lengths, best) ? tile : best));
}

/** Neighbouring threads go along whichever axis of the right operand is contiguous. */
function chooseMatrixVectorTile({ b }: GemmProblem, lengths: Lengths, tuning: KernelTuning): Tile {
  const tileOf = (across: number) => matrixVectorTile(lengths.rows, chooseSlices(lengths.inner, across), tuning);
  if (b.contiguous === 'inner') return tileOf(1);
  return [16, 8, 4].map(tileOf).find((tile) => countTiles(lengths, tile) >= tuning.targetWorkgroups) ?? tileOf(2);
}

function chooseHardwareTile(problem: GemmProblem, lengths: Lengths, tuning: KernelTuning): Tile {
  const hasFewRows = lengths.rows <= MAX_VECTOR_ROWS;
  if (lengths.inner < MIN_SLICED_INNER) {
    // Depthwise convolutions, and LoRA's second product while decoding, have nothing to gain from staging.
    if (hasFewRows) return matrixVectorTile(lengths.rows, { across: WORKGROUP_SIZE, slices: 1 }, tuning);
    return chooseStagedTile(getTileLengths(problem, lengths), tuning);
  }
  const staged = chooseStagedTile(lengths, tuning);
  // Slicing reads the operands more often than staging does, but spreads a small product over the whole device.
  const leavesCoresIdle = countTiles(lengths, staged) < tuning.targetWorkgroups / 4;
  return hasFewRows || leavesCoresIdle ? chooseMatrixVectorTile(problem, lengths, tuning) : staged;
}

function chooseSoftwareTile(problem: GemmProblem, lengths: Lengths, tuning: KernelTuning): Tile {
  if (lengths.rows <= MAX_VECTOR_ROWS && lengths.inner >= MIN_SLICED_INNER)
    return matrixVectorTile(lengths.rows, { across: SOFTWARE_LANES, slices: 1 }, tuning);
  const { rows, columns } = getTileLengths(problem, lengths);
  return directTile(rows, columns);
}

/** A filter gradient is a tiny result over a huge inner axis, and would run on a single workgroup if it were not split. */
function chooseParts(lengths: Lengths, tile: Tile, { targetWorkgroups }: KernelTuning): number {
  const { inner } = lengths;
  const turns = inner / tile.depth;
  // A short loop costs less than a second dispatch.
  const isLong = inner > 1024 && turns > 64;
  const partsToFillDevice = isLong
    ? Math.min((2 * targetWorkgroups) / countTiles(lengths, tile), turns / 16, inner / 512)
    : 1;
  return Math.floor(Math.min(Math.max(1, partsToFillDevice, inner / MAX_SUM_TERMS), MAX_PARTS));
}

export function planGemm(problem: GemmProblem, tuning: KernelTuning, sizeClass: Sizes): GemmPlan {
  const [stack, rows, columns, inner] = [problem.stack, problem.rows, problem.columns, problem.inner].map((dim) =>
    estimateLength(dim, sizeClass),
  );
  const lengths = { stack, rows, columns, inner };
  const tile = (tuning.usesSharedMemory ? chooseHardwareTile : chooseSoftwareTile)(problem, lengths, tuning);
  return { tile, parts: chooseParts(lengths, tile, tuning) };
}
