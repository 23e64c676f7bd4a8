import { range } from '../../../shared/math.js';
import type { FusedOpOf } from '../../graph/fused-ops.js';
import type { GraphNode } from '../../graph/ir.js';
import { multiplyDims, type Sizes } from '../../graph/shape.js';
import { estimateLength } from '../size-class.js';
import type { KernelTuning } from '../tuning.js';
import { type ElementReader, type KernelBody, u32, unroll, WORKGROUP_SIZE } from '../wgsl.js';
import { MEAN_OF_VALUES } from './attention.js';
import { attentionPassKernel, type RowLoad } from './attention-pass.js';
import {
  type AttentionShape,
  declareRowLoad,
  declareRowNumbers,
  declareRowStore,
  describeAttention,
  HIDDEN_SCORE,
  ONLINE_SOFTMAX_START,
  ONLINE_SOFTMAX_STEP,
} from './head-rows.js';

/** Up to this many new tokens in a row, a thread for each query would leave a GPU idle. */
const MAX_TOKENS_SPLIT_BY_KEY = 4;
/** How many vectors of a query's result one workgroup then computes. */
const VECTORS_PER_GROUP = 8;

/** The key or value at position `n` of a row, whose first `past` tokens are in the cache. */
const loadAt =
  (operand: 'Key' | 'Value'): RowLoad =>
  (n, vector) =>
    `load${operand}At(batch, head, past, ${n}, ${vector})`;

function declareLoads(
  { width, keyValueHeads }: AttentionShape,
  args: readonly GraphNode[],
  reads: readonly ElementReader[],
) {
  const [queries, keys, values, cachedKeys, cachedValues, entries] = reads;
  const entry = `min(u32(${entries(`batch * ${u32(args[5].shape[1])} + n`)}), ${u32(args[3].shape[0])} - 1u)`;
  const declare = (operand: string, fresh: ElementReader, cached: ElementReader) => `
${declareRowLoad(`loadNew${operand}`, fresh, width)}${declareRowLoad(`loadCached${operand}`, cached, width)}
fn load${operand}At(batch: u32, head: u32, past: u32, n: u32, vector: u32) -> vec4f {
  if (n < past) { return loadCached${operand}(${entry} * ${keyValueHeads}u + head, vector); }
  return loadNew${operand}(keyRow(batch, head, n - past), vector);
}`;
  return (
    declareRowLoad('loadQuery', queries, width) +
    declare('Key', keys, cachedKeys) +
    declare('Value', values, cachedValues)
  );
}

/**
 * For decoding: a workgroup takes some columns of one query's result. Each of its threads runs an online softmax over its own
 * share of the keys, and the shares are combined at the end.
 */
function splitByKeyKernel(
  shape: AttentionShape,
  loads: string,
  countPast: string,
  firstSeen: (position: string) => string,
): KernelBody {
  const { batch, queries, keyValueHeads, groupSize, width } = shape;
  const rowVectors = Math.ceil(width / 4);
  const vectors = Math.min(rowVectors, VECTORS_PER_GROUP);
  const pieces = Math.ceil(rowVectors / vectors);
  const rows = multiplyDims([batch, queries, keyValueHeads, groupSize]);
  const products = range(rowVectors).map((v) => `query[${v}] * ${loadAt('Key')('n', `${v}u`)}`);
  const eachThread = `for (var thread = 0u; thread < ${WORKGROUP_SIZE}u; thread++)`;
  return {
    declarations: `${declareRowNumbers(shape)}${loads}
var<workgroup> query: array<vec4f, ${rowVectors}>;
var<workgroup> softmaxes: array<vec2f, ${WORKGROUP_SIZE}>;
var<workgroup> sums: array<vec4f, ${WORKGROUP_SIZE * vectors}>;`,
    main: `
  let row = group / ${pieces}u;
  if (row >= ${u32(rows)}) { return; }
  let firstVector = group % ${pieces}u * ${vectors}u;
  let head = row / ${groupSize}u % ${keyValueHeads}u;
  let token = row / ${groupSize * keyValueHeads}u;
  let batch = token / ${u32(queries)};
  let past = ${countPast};
  let position = past + token % ${u32(queries)};
  if (lane < ${rowVectors}u) { query[lane] = loadQuery(row, lane); }
  workgroupBarrier();
  ${ONLINE_SOFTMAX_START}
  ${unroll(vectors, (v) => `var sum${v} = vec4f();`)}
  for (var n = ${firstSeen('position')} + lane; n <= position; n += ${WORKGROUP_SIZE}u) {
    let score = dot(${products.join(' + ')}, vec4f(1.0));${ONLINE_SOFTMAX_STEP}
    ${unroll(vectors, (v) => `sum${v} = sum${v} * decay + weight * ${loadAt('Value')('n', `firstVector + ${v}u`)};`)}
  }
  softmaxes[lane] = vec2f(largest, sum);
  ${unroll(vectors, (v) => `sums[${v * WORKGROUP_SIZE}u + lane] = sum${v};`)}
  workgroupBarrier();
  let column = firstVector * 4u + lane;
  if (lane >= ${4 * vectors}u || column >= ${width}u) { return; }
  ${eachThread} { largest = max(largest, softmaxes[thread].x); }
  var totals = vec2f();
  ${eachThread} {
    let threadSums = vec2f(sums[lane / 4u * ${WORKGROUP_SIZE}u + thread][lane % 4u], softmaxes[thread].y);
    totals += exp(softmaxes[thread].x - largest) * threadSums;
  }
  put(row * ${width}u + column, totals.x / totals.y);`,
    groups: (length) => length(rows) * pieces,
  };
}

export function cachedAttentionKernel(
  { window }: FusedOpOf<'cachedAttention'>,
  args: readonly GraphNode[],
  reads: readonly ElementReader[],
  tuning: KernelTuning,
  sizeClass: Sizes,
): KernelBody {
  const shape = describeAttention(args);
  const { queries, groupSize, width } = shape;
  const loads = declareLoads(shape, args, reads);
  const countPast = `min(u32(${reads[6]('batch')}), ${u32(args[5].shape[1])})`;
  const firstSeen = (position: string) => (window ? `(max(${position} + 1u, ${window}u) - ${window}u)` : '0u');
  if (tuning.usesSharedMemory && estimateLength(queries, sizeClass) <= MAX_TOKENS_SPLIT_BY_KEY)
    return splitByKeyKernel(shape, loads, countPast, firstSeen);
  return attentionPassKernel(
    shape,
    {
      declarations: loads + declareRowStore('store', 'put', width),
      ownRows: multiplyDims([queries, groupSize]),
      own: [(n, vector) => `loadQuery(queryRow(batch, head, ${n}), ${vector})`],
      streamed: [loadAt('Key'), loadAt('Value')],
      setup: `let past = ${countPast};
  let begin = ${firstSeen(`past + first / ${groupSize}u`)};
  let end = past + last / ${groupSize}u + 1u;
  let position = past + own / ${groupSize}u;
  let row = queryRow(batch, head, own);
  ${ONLINE_SOFTMAX_START}`,
      step: `
    let score = select(${HIDDEN_SCORE}, dots.x, (other <= position) & (other >= ${firstSeen('position')}));${ONLINE_SOFTMAX_STEP}`,
      sums: [MEAN_OF_VALUES],
    },
    tuning,
  );
}
