import type { DType } from '../../../shared/tensor/tensor.js';
import type { AttentionOperand, FusedOpOf, VisibilityRule } from '../../graph/fused-ops.js';
import type { Graph } from '../../graph/ir.js';
import { type Dim, multiplyDims } from '../../graph/shape.js';
import type { KernelPart } from '../shader.js';
import type { KernelTuning } from '../tuning.js';
import { type ElementReader, type KernelBody, u32 } from '../wgsl.js';
import { type AttentionPass, attentionPassKernel, type RowLoad } from './attention-pass.js';
import {
  type AttentionShape,
  declareRowLoad,
  declareRowStore,
  describeAttention,
  HIDDEN_SCORE,
  ONLINE_SOFTMAX_START,
  ONLINE_SOFTMAX_STEP,
} from './head-rows.js';

const loadQuery: RowLoad = (n, vector) => `loadQuery(queryRow(batch, head, ${n}), ${vector})`;
const loadGradient: RowLoad = (n, vector) => `loadGradient(queryRow(batch, head, ${n}), ${vector})`;
const loadKey: RowLoad = (n, vector) => `loadKey(keyRow(batch, head, ${n}), ${vector})`;
const loadValue: RowLoad = (n, vector) => `loadValue(keyRow(batch, head, ${n}), ${vector})`;

/** Declares the loads of the first three operands, and `sees(batch, time, key)`. */
function declareOperands(
  shape: AttentionShape,
  { causal, window }: VisibilityRule,
  [queries, keys, values, visibility]: readonly ElementReader[],
): string {
  const column = (token: string, offset: number) =>
    visibility(`(batch * ${u32(shape.keys)} + ${token}) * ${window ? 2 : 1}u + ${offset}u`);
  const conditions = [`(i32(time) < ${column('key', 0)})`];
  if (causal) conditions.push('(key <= time)');
  if (window) conditions.push(`(${column('time', 1)} - ${column('key', 1)} < ${window})`);
  const loads = Object.entries({ loadQuery: queries, loadKey: keys, loadValue: values });
  return `${loads.map(([name, read]) => declareRowLoad(name, read, shape.width)).join('')}
fn sees(batch: u32, time: u32, key: u32) -> bool { return ${conditions.join(' & ')}; }`;
}

/** What the forward pass and the queries' gradient share: each query runs an online softmax over its keys. */
const overKeys = ({ queries, keys, groupSize }: AttentionShape, { causal }: VisibilityRule) => ({
  ownRows: multiplyDims([queries, groupSize]),
  streamed: [loadKey, loadValue] as const,
  setup: `let begin = 0u;
  let end = ${causal ? `last / ${groupSize}u + 1u` : u32(keys)};
  let row = queryRow(batch, head, own);
  ${ONLINE_SOFTMAX_START}`,
  step: `
    let isSeen = sees(batch, own / ${groupSize}u, other);
    let score = select(${HIDDEN_SCORE}, dots.x, isSeen);${ONLINE_SOFTMAX_STEP}`,
});

/** The weighted mean of the values, which needs `row` and a declared `store`. */
export const MEAN_OF_VALUES: AttentionPass['sums'][number] = {
  next: (sum, [, value]) => `${sum} * decay + weight * ${value}`,
  store: 'store(row, vector, total / sum);',
};

export function attentionKernel(
  rule: VisibilityRule,
  shape: AttentionShape,
  reads: readonly ElementReader[],
  tuning: KernelTuning,
): KernelBody {
  const declarations = declareOperands(shape, rule, reads) + declareRowStore('store', 'put', shape.width);
  return attentionPassKernel(
    shape,
    { ...overKeys(shape, rule), declarations, own: [loadQuery], sums: [MEAN_OF_VALUES] },
    tuning,
  );
}

/** For each query: its largest score, the reciprocal of its softmax's sum, and the product of its result and that one's gradient. */
const STATISTICS = 3;

/** Puts each query's statistics, and with `put2` its gradient if that is wanted. The forward pass need not have saved anything. */
function queryPass(
  rule: VisibilityRule,
  shape: AttentionShape,
  reads: readonly ElementReader[],
  wantsGradient: boolean,
): AttentionPass {
  const { width } = shape;
  const [result, gradient] = reads.slice(4);
  const shared = overKeys(shape, rule);
  const queryGradient: AttentionPass['sums'][number] = {
    next: (sum, [key]) => `${sum} * decay + scoreGradient * ${key}`,
    store: 'store(row, vector, total / sum);',
  };
  return {
    ...shared,
    declarations:
      declareOperands(shape, rule, reads) +
      declareRowLoad('loadResult', result, width) +
      declareRowLoad('loadGradient', gradient, width) +
      (wantsGradient ? declareRowStore('store', 'put2', width) : ''),
    own: [loadQuery, loadGradient],
    setup: `${shared.setup}
  var delta = 0.0;
  for (var v = 0u; v < ${Math.ceil(width / 4)}u; v++) { delta += dot(loadResult(row, v), loadGradient(row, v)); }`,
    step: `${shared.step}\n    let scoreGradient = select(0.0, weight * (dots.y - delta), isSeen);`,
    sums: wantsGradient ? [queryGradient] : [],
    finish: ['largest', '1.0 / sum', 'delta']
      .map((value, i) => `put(row * ${STATISTICS}u + ${i}u, ${value});`)
      .join(' '),
  };
}

/** Puts the `wanted` gradients of the keys and values. Each key adds over its queries in order, so no atomics are needed. */
function keyPass(
  rule: VisibilityRule,
  shape: AttentionShape,
  reads: readonly ElementReader[],
  wanted: readonly AttentionOperand[],
): AttentionPass {
  const { queries, keys, groupSize, width } = shape;
  const [gradient, statistics] = reads.slice(4);
  const statistic = (i: number) => statistics(`queryRow(batch, head, other) * ${STATISTICS}u + ${i}u`);
  return {
    declarations:
      declareOperands(shape, rule, reads) +
      declareRowLoad('loadGradient', gradient, width) +
      wanted.map((_, i) => declareRowStore(`store${i}`, ['put', 'put2'][i], width)).join(''),
    ownRows: keys,
    own: [loadKey, loadValue],
    streamed: [loadQuery, loadGradient],
    setup: `let begin = ${rule.causal ? `first * ${groupSize}u` : '0u'};\n  let end = ${u32(multiplyDims([queries, groupSize]))};`,
    step: `
    let isSeen = sees(batch, other / ${groupSize}u, own);
    let weight = exp(select(${HIDDEN_SCORE}, dots.x, isSeen) - ${statistic(0)}) * ${statistic(1)};
    let scoreGradient = select(0.0, weight * (dots.y - ${statistic(2)}), isSeen);`,
    sums: wanted.map((operand, i) => ({
      next: (sum, [query, resultGradient]) =>
        operand === 'keys' ? `${sum} + scoreGradient * ${query}` : `${sum} + weight * ${resultGradient}`,
      store: `store${i}(keyRow(batch, head, own), vector, total);`,
    })),
  };
}

/** The one or two parts that compute `ids`, which are gradients of the same attention. */
export function lowerAttentionGradients(
  { nodes }: Graph,
  ids: readonly number[],
  tuning: KernelTuning,
  addTemporary: (dtype: DType, count: Dim) => number,
): KernelPart[] {
  const opOf = (id: number) => nodes[id].op as FusedOpOf<'attentionGradient'>;
  const [node] = ids;
  const { args } = nodes[node];
  const shape = describeAttention(args.map((arg) => nodes[arg]));
  const statistics = addTemporary('float32', multiplyDims([...nodes[args[0]].shape.slice(0, -1), STATISTICS]));
  const part = (
    results: number[],
    slots: readonly number[],
    describe: (reads: ElementReader[]) => AttentionPass,
  ): KernelPart => ({
    node,
    results,
    epilogue: [],
    build: (reader) => attentionPassKernel(shape, describe(slots.map(reader)), tuning),
  });

  const ofQueries = ids.filter((id) => opOf(id).of === 'queries');
  const ofKeys = ids.filter((id) => opOf(id).of !== 'queries');
  const first = part([statistics, ...ofQueries], args, (reads) =>
    queryPass(opOf(node), shape, reads, ofQueries.length > 0),
  );
  if (ofKeys.length === 0) return [first];
  const wanted = ofKeys.map((id) => opOf(id).of);
  const slots = [...args.slice(0, 4), args[5], statistics];
  return [first, part(ofKeys, slots, (reads) => keyPass(opOf(node), shape, reads, wanted))];
}
