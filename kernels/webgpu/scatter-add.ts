import { type Dim, multiplyDims, type Shape, type Sizes } from '../graph/shape.js';
import { MAX_THREADS } from './limits.js';
import type { EmitTemporary, KernelBuilder } from './shader.js';
import { estimateLength } from './size-class.js';
import { type ElementReader, type KernelBody, perElementKernel, u32, WORKGROUP_SIZE } from './wgsl.js';

// Scatter-add without atomics, which would add in no fixed order. The pairs (row, term) are sorted in runs, and each
// element of the result finds its row in each run by binary search. Pair p lies at 2p and 2p + 1.

/** The pairs that one workgroup sorts in shared memory. */
const FIRST_RUN_LENGTH = 1024;
/** How many runs one dispatch merges. */
const MERGED_RUNS = 16;
/** Searching this many runs costs less than another dispatch to merge them. */
const MAX_SEARCHED_RUNS = 2;
/** The columns that share one search. */
const COLUMNS_PER_THREAD = 8;

/** A bitonic sort of each run. The last run is padded to a power of 2 with pairs that sort to its end. */
function sortRunsKernel(terms: Dim, indices: ElementReader): KernelBody {
  const eachBelow = (count: string) => `for (var j = lane; j < ${count}; j += ${MAX_THREADS}u)`;
  return {
    threads: MAX_THREADS,
    declarations: `var<workgroup> pairs: array<vec2u, ${FIRST_RUN_LENGTH}>;`,
    main: `
  let first = group * ${FIRST_RUN_LENGTH}u;
  if (first >= ${u32(terms)}) { return; }
  let count = min(${u32(terms)} - first, ${FIRST_RUN_LENGTH}u);
  let padded = 1u << firstLeadingBit(2u * count - 1u);
  ${eachBelow('padded')} {
    var row = 0xffffffffu;
    if (j < count) { row = u32(${indices('first + j')}); }
    pairs[j] = vec2u(row, first + j);
  }
  workgroupBarrier();
  for (var size = 2u; size <= padded; size *= 2u) {
    for (var gap = size / 2u; gap > 0u; gap /= 2u) {
      ${eachBelow('padded / 2u')} {
        let low = 2u * j - (j & (gap - 1u));
        let a = pairs[low];
        let b = pairs[low + gap];
        let isDescending = a.x > b.x || (a.x == b.x && a.y > b.y);
        if (isDescending == ((low & size) == 0u)) { pairs[low] = b; pairs[low + gap] = a; }
      }
      workgroupBarrier();
    }
  }
  ${eachBelow('2u * count')} { put(2u * first + j, i32(pairs[j / 2u][j % 2u])); }`,
    groups: (length) => Math.ceil(length(terms) / FIRST_RUN_LENGTH),
  };
}

/** Declares `findRow`, which gives the first pair of the run at `start` whose row is at least `row`, or the run's end. */
const declareSearch = (terms: Dim, runLength: number, pairs: ElementReader) => `
fn runEnd(start: u32) -> u32 { return min(start + ${runLength}u, ${u32(terms)}); }
fn findRow(start: u32, row: u32) -> u32 {
  var low = start;
  var high = runEnd(start);
  while (low < high) {
    let middle = (low + high) / 2u;
    if (u32(${pairs('2u * middle')}) < row) { low = middle + 1u; } else { high = middle; }
  }
  return low;
}`;

/** A pair's new place is the number of pairs that come before it. Of equal rows, those of earlier runs do. */
function mergeRunsKernel(terms: Dim, runLength: number, pairs: ElementReader): KernelBody {
  const mergedLength = runLength * MERGED_RUNS;
  const kernel = perElementKernel(
    terms,
    `
  let row = ${pairs('2u * i')};
  let first = i - i % ${mergedLength}u;
  let ownStart = i - i % ${runLength}u;
  var place = first + i - ownStart;
  for (var start = first; start < min(first + ${mergedLength}u, ${u32(terms)}); start += ${runLength}u) {
    if (start != ownStart) { place += findRow(start, u32(row) + u32(start < ownStart)) - start; }
  }
  put(2u * place, row);
  put(2u * place + 1u, ${pairs('2u * i + 1u')});`,
  );
  return { ...kernel, declarations: declareSearch(terms, runLength, pairs) };
}

/** A thread's columns are `threadsPerRow` apart, so that neighbouring threads read neighbouring values. */
function sumRowsKernel(
  [rows, width]: Shape,
  terms: Dim,
  runLength: number,
  [values, pairs]: readonly ElementReader[],
): KernelBody {
  const eachColumn = `for (var c = 0u; c < columns; c++)`;
  return {
    declarations: declareSearch(terms, runLength, pairs),
    main: `
  let threadsPerRow = (${u32(width)} + ${COLUMNS_PER_THREAD - 1}u) / ${COLUMNS_PER_THREAD}u;
  let thread = group * ${WORKGROUP_SIZE}u + lane;
  let row = thread / threadsPerRow;
  if (row >= ${u32(rows)}) { return; }
  let left = thread % threadsPerRow;
  let columns = (${u32(width)} - left + threadsPerRow - 1u) / threadsPerRow;
  var sums = array<f32, ${COLUMNS_PER_THREAD}>();
  for (var start = 0u; start < ${u32(terms)}; start += ${runLength}u) {
    for (var p = findRow(start, row); p < runEnd(start) && u32(${pairs('2u * p')}) == row; p++) {
      let first = u32(${pairs('2u * p + 1u')}) * ${u32(width)} + left;
      ${eachColumn} { sums[c] += ${values('first + c * threadsPerRow')}; }
    }
  }
  ${eachColumn} { put(row * ${u32(width)} + left + c * threadsPerRow, sums[c]); }`,
    groups: (length) => Math.ceil((length(rows) * Math.ceil(length(width) / COLUMNS_PER_THREAD)) / WORKGROUP_SIZE),
  };
}

/** Emits the kernels that sort the `terms` indices, and gives the one that sums. `values` and `indices` are slots. */
export function lowerScatterAdd(
  shape: Shape,
  terms: Dim,
  [values, indices]: readonly number[],
  emitTemporary: EmitTemporary,
  sizeClass: Sizes,
): KernelBuilder {
  const emitPairs = (build: KernelBuilder) => emitTemporary('int32', multiplyDims([2, terms]), build);
  const mergeAndSum = (pairs: number, runLength: number): KernelBuilder => {
    if (estimateLength(terms, sizeClass) <= runLength * MAX_SEARCHED_RUNS)
      return (reader) => sumRowsKernel(shape, terms, runLength, [reader(values), reader(pairs)]);
    const merged = emitPairs((reader) => mergeRunsKernel(terms, runLength, reader(pairs)));
    return mergeAndSum(merged, runLength * MERGED_RUNS);
  };
  const sorted = emitPairs((reader) => sortRunsKernel(terms, reader(indices)));
  return mergeAndSum(sorted, FIRST_RUN_LENGTH);
}
