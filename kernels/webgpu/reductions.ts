import type { OpOf } from '../graph/ir.js';
import { type Dim, multiplyDims, type Shape, type Sizes } from '../graph/shape.js';
import { LOWEST_ORDER_KEY, ORDER_KEY_FUNCTIONS } from './order-key.js';
import { estimateLength } from './size-class.js';
import type { KernelTuning } from './tuning.js';
import { broadcastTargetIndex, type ElementReader, type KernelBody, LOWEST_F32, u32, WORKGROUP_SIZE } from './wgsl.js';
import { chooseSlices, createWorkgroupReducer, type ThreadLayout, type WorkgroupReducer } from './workgroup-reduce.js';

/** How a reduction is spread over the device. */
export interface ReductionPlan extends ThreadLayout {
  /** Into how many parts the terms are cut. With more than 1, a second kernel must reduce the parts. */
  readonly parts: number;
}

const THREAD_PER_RESULT: ThreadLayout = { across: WORKGROUP_SIZE, slices: 1 };
/** Results that lie side by side are taken this many at a time, which is one 32-byte memory transaction. */
const ADJACENT_RESULTS = 8;
/** A loop of more turns than this is worth a second dispatch, if the device has idle cores. */
const LONG_LOOP_TURNS = 256;
/** A running sum loses precision as it grows, and older Mesa silently ends a loop after 65,535 turns. */
export const MAX_SUM_TERMS = 2 ** 14;
/** Few enough parts that one more kernel reduces them. */
export const MAX_PARTS = 256;

/** The input's shape with only the axes that are kept, and with only those that are reduced. */
const splitShape = (shape: Shape, axes: readonly number[]): Shape[] =>
  [false, true].map((reduced) => shape.map((dim, axis) => (axes.includes(axis) === reduced ? dim : 1)));

function chooseLayout(results: number, terms: number, termsAreAdjacent: boolean, tuning: KernelTuning): ThreadLayout {
  if (!tuning.usesSharedMemory) {
    const isWorthBarriers = terms > 4096 || (terms >= 512 && results < 64);
    return isWorthBarriers ? { across: 1, slices: WORKGROUP_SIZE } : THREAD_PER_RESULT;
  }
  if (terms < 64) return THREAD_PER_RESULT;
  return chooseSlices(terms, termsAreAdjacent ? 1 : ADJACENT_RESULTS);
}

export function planReduction(
  { f, axes }: OpOf<'reduce'>,
  inputShape: Shape,
  tuning: KernelTuning,
  sizeClass: Sizes,
): ReductionPlan {
  const [results, terms] = splitShape(inputShape, axes).map((shape) => estimateLength(multiplyDims(shape), sizeClass));
  const termsAreAdjacent = results === 1 || axes.includes(inputShape.findLastIndex((dim) => dim !== 1));
  const layout = chooseLayout(results, terms, termsAreAdjacent, tuning);
  const turns = terms / layout.slices;
  const leavesCoresIdle = layout.slices > 1 && results / layout.across < tuning.targetWorkgroups;
  // The parts of an argmax would each need a value and a position.
  const isSplit = f !== 'argmax' && turns > (leavesCoresIdle ? LONG_LOOP_TURNS : MAX_SUM_TERMS);
  return { ...layout, parts: isSplit ? Math.min(Math.ceil(turns / 64), MAX_PARTS) : 1 };
}

/**
 * A kernel whose threads have `result` and `slice` set by the layout, and `part` by the plan. Threads past the last result
 * must still reach the barriers, so they repeat that result with `isSpare` set.
 */
function slicedKernel(
  results: Dim,
  { across, parts }: ReductionPlan,
  reducer: WorkgroupReducer,
  statements: string,
): KernelBody {
  const needs = reducer.declare();
  return {
    ...needs,
    declarations: needs.declarations + ORDER_KEY_FUNCTIONS,
    main: `
  let part = group % ${parts}u;
  let firstResult = group / ${parts}u * ${across}u;
  if (firstResult >= ${u32(results)}) { return; }
  let isSpare = firstResult + lane % ${across}u >= ${u32(results)};
  let result = min(firstResult + lane % ${across}u, ${u32(results)} - 1u);
  let slice = lane / ${across}u;${statements}`,
    groups: (length) => Math.ceil(length(results) / across) * parts,
  };
}

/** Writes the results of each of the plan's parts, one part after another. */
export function reduceKernel(
  { f, axes }: OpOf<'reduce'>,
  inputShape: Shape,
  read: ElementReader,
  plan: ReductionPlan,
  tuning: KernelTuning,
): KernelBody {
  const [resultShape, reducedShape] = splitShape(inputShape, axes);
  const results = multiplyDims(resultShape);
  const terms = u32(multiplyDims(reducedShape));
  const reducer = createWorkgroupReducer(tuning, plan);
  const term = read(`first + ${broadcastTargetIndex(inputShape, reducedShape, 'j')}`);
  const eachTerm = `for (var j = part * ${plan.slices}u + slice; j < ${terms}; j += ${plan.parts * plan.slices}u)`;
  const computeValue = {
    sum: () => `
  var sum = 0.0;
  ${eachTerm} { sum += ${term}; }
  let value = ${reducer.reduce('Add', 'f32', 'sum')};`,
    max: () => `
  var best = ${LOWEST_ORDER_KEY};
  ${eachTerm} { best = max(best, toOrderKey(${term})); }
  let value = fromOrderKey(${reducer.reduce('Max', 'u32', 'best')});`,
    argmax: () => `
  var best = ${LOWEST_ORDER_KEY};
  var place = 0u;
  ${eachTerm} {
    let key = toOrderKey(${term});
    if (key > best) { best = key; place = j; }
  }
  let largest = ${reducer.reduce('Max', 'u32', 'best')};
  let value = i32(${reducer.reduce('Min', 'u32', `select(${terms}, place, best == largest)`)});`,
  }[f];
  return slicedKernel(
    results,
    plan,
    reducer,
    `
  let first = ${broadcastTargetIndex(inputShape, resultShape, 'result')};${computeValue()}
  if (slice == 0u && !isSpare) { put(part * ${u32(results)} + result, value); }`,
  );
}

export function logSoftmaxKernel(
  shape: Shape,
  read: ElementReader,
  tuning: KernelTuning,
  sizeClass: Sizes,
): KernelBody {
  const rows = multiplyDims(shape.slice(0, -1));
  const width = shape[shape.length - 1];
  const layout = chooseLayout(estimateLength(rows, sizeClass), estimateLength(width, sizeClass), true, tuning);
  const reducer = createWorkgroupReducer(tuning, layout);
  const eachColumn = `for (var j = first + slice; j < first + ${u32(width)}; j += ${layout.slices}u)`;
  // A NaN that the maximum drops still reaches every result through the sum.
  return slicedKernel(
    rows,
    { ...layout, parts: 1 },
    reducer,
    `
  let first = result * ${u32(width)};
  var best = ${LOWEST_F32};
  ${eachColumn} { best = max(best, ${read('j')}); }
  let largest = ${reducer.reduce('Max', 'f32', 'best')};
  var sum = 0.0;
  ${eachColumn} { sum += exp(${read('j')} - largest); }
  let logSum = log(${reducer.reduce('Add', 'f32', 'sum')});
  if (isSpare) { return; }
  ${eachColumn} { put(j, ${read('j')} - largest - logSum); }`,
  );
}
