// Kernels that reduce each row of the last axis, and then write one value or the whole row.

import type { FusedOpOf } from '../../graph/fused-ops.js';
import { multiplyDims, type Shape, type Sizes } from '../../graph/shape.js';
import { MAX_THREADS } from '../limits.js';
import { estimateLength } from '../size-class.js';
import type { KernelTuning } from '../tuning.js';
import { type ElementReader, type KernelBody, LOWEST_F32, literal, u32, WORKGROUP_SIZE } from '../wgsl.js';
import { createWorkgroupReducer, type ThreadLayout } from '../workgroup-reduce.js';

export interface RowProblem {
  readonly shape: Shape;
  readonly tuning: KernelTuning;
  readonly sizeClass: Sizes;
  /** Set if the workgroup's size is already decided. */
  readonly threads?: number;
}

/** WGSL for the threads that share `row`, which starts at index `first`. */
interface RowStatements {
  /** Runs `statements` for each index `j` of the row. */
  eachColumn(statements: string): string;
  /** Combines a variable over the row's threads. */
  reduce(operation: 'Add' | 'Max', name: string): string;
}

/** From this width on a row gets a workgroup, and from the second one on the largest. */
const MIN_SHARED_WIDTH = { withCheapBarriers: 64, otherwise: 4096 };
const MIN_WIDTH_FOR_MAX_THREADS = 4096;

function chooseLayout({ shape, tuning, sizeClass, threads }: RowProblem): ThreadLayout {
  const width = estimateLength(shape[shape.length - 1], sizeClass);
  if (width < MIN_SHARED_WIDTH[tuning.usesSharedMemory ? 'withCheapBarriers' : 'otherwise'])
    return { across: WORKGROUP_SIZE, slices: 1 };
  const isWide = tuning.usesSharedMemory && width >= MIN_WIDTH_FOR_MAX_THREADS;
  return { across: 1, slices: threads ?? (isWide ? MAX_THREADS : WORKGROUP_SIZE) };
}

function rowKernel(problem: RowProblem, write: (statements: RowStatements) => string): KernelBody {
  const { shape, tuning } = problem;
  const rows = multiplyDims(shape.slice(0, -1));
  const { across, slices } = chooseLayout(problem);
  const reducer = createWorkgroupReducer(tuning, { across, slices });
  const statements = write({
    eachColumn: (each) => `for (var j = first + slice; j < first + width; j += ${slices}u) { ${each} }`,
    reduce: (operation, name) => `${name} = ${reducer.reduce(operation, 'f32', name)};`,
  });
  return {
    ...reducer.declare(),
    main: `
  let row = ${slices === 1 ? `group * ${across}u + lane` : 'group'};
  if (row >= ${u32(rows)}) { return; }
  let slice = lane % ${slices}u;
  let width = ${u32(shape[shape.length - 1])};
  let first = row * width;${statements}`,
    groups: (length) => Math.ceil(length(rows) / across),
  };
}

/** Sets `mean`. The variance takes a second pass, since a sum of squares would cancel when the mean is large. */
const computeMean = (centered: boolean, x: ElementReader, { eachColumn, reduce }: RowStatements) =>
  centered
    ? `
  var mean = 0.0;
  ${eachColumn(`mean += ${x('j')};`)}
  ${reduce('Add', 'mean')}
  mean /= f32(width);`
    : '\n  let mean = 0.0;';

const inverseDeviation = (epsilon: number) => `inverseSqrt(squares / f32(width) + ${literal(epsilon, 'float32')})`;

export const normalizeKernel = ({ centered, epsilon }: FusedOpOf<'normalize'>, problem: RowProblem, x: ElementReader) =>
  rowKernel(
    problem,
    (row) => `${computeMean(centered, x, row)}
  var squares = 0.0;
  ${row.eachColumn(`let shifted = ${x('j')} - mean; squares += shifted * shifted;`)}
  ${row.reduce('Add', 'squares')}
  let scale = ${inverseDeviation(epsilon)};
  ${row.eachColumn(`put(j, (${x('j')} - mean) * scale);`)}`,
  );

/** With y the normalised row: (g - mean(g) - y mean(g y)) / deviation. The mean of g drops out unless the row is centered. */
export const normalizeGradientKernel = (
  { centered, epsilon }: FusedOpOf<'normalizeGradient'>,
  problem: RowProblem,
  [x, gradient]: readonly ElementReader[],
) =>
  rowKernel(
    problem,
    (row) => `${computeMean(centered, x, row)}
  var squares = 0.0;
  var products = 0.0;
  var sum = 0.0;
  ${row.eachColumn(`
    let shifted = ${x('j')} - mean;
    let g = ${gradient('j')};
    squares += shifted * shifted;
    products += shifted * g;
    sum += g;`)}
  ${row.reduce('Add', 'squares')}
  ${row.reduce('Add', 'products')}
  ${centered ? row.reduce('Add', 'sum') : 'sum = 0.0;'}
  let scale = ${inverseDeviation(epsilon)};
  let projection = products / f32(width) * scale * scale;
  ${row.eachColumn(`put(j, (${gradient('j')} - sum / f32(width) - (${x('j')} - mean) * projection) * scale);`)}`,
  );

/** Sets `largest`, and `sum` to that of exp(x - largest). A NaN that the maximum drops still reaches the sum. */
const sumExponentials = (x: ElementReader, { eachColumn, reduce }: RowStatements) => `
  var largest = ${LOWEST_F32};
  ${eachColumn(`largest = max(largest, ${x('j')});`)}
  ${reduce('Max', 'largest')}
  var sum = 0.0;
  ${eachColumn(`sum += exp(${x('j')} - largest);`)}
  ${reduce('Add', 'sum')}`;

export const logSumExpKernel = (problem: RowProblem, x: ElementReader) =>
  rowKernel(problem, (row) => `${sumExponentials(x, row)}\n  if (slice == 0u) { put(row, largest + log(sum)); }`);

/** A label that is no class has a loss of 0. */
export const crossEntropyKernel = (problem: RowProblem, [logits, labels]: readonly ElementReader[]) =>
  rowKernel(
    problem,
    (row) => `${sumExponentials(logits, row)}
  let label = u32(${labels('row')});
  let gap = largest - ${logits('first + min(label, width - 1u)')};
  if (slice == 0u) { put(row, select(0.0, gap + log(sum), label < width)); }`,
  );
