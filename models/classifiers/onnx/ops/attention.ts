import { concat } from '../../../../kernels/graph/functions.js';
import type { Tensor } from '../../../../kernels/graph/tensor.js';
import { FINITE_INFINITY } from '../constant-folding.js';
import type { Operator, OperatorCall, Operators } from './operator-call.js';
import { axisLength, pad } from './shapes.js';

/** `[batch, time, heads x width]` to `[batch, heads, time, width]`, unless it is that already. */
function splitHeads(x: Tensor, attribute: string, call: OperatorCall): Tensor {
  if (x.rank === 4) return x;
  return x.reshape([x.shape[0], x.shape[1], call.number(attribute), -1]).transpose([0, 2, 1, 3]);
}

/** What a mask adds to the scores. A boolean one is 1 where a query may attend. */
const toBias = (mask: Tensor) =>
  mask.dtype === 'float32' ? mask : mask.trace.constant(0).where(mask, -FINITE_INFINITY);

/** The boolean masks that depend on positions alone. `offset` is the number of keys before the first query. */
function listPositionMasks(queries: Tensor, keys: Tensor, offset: Tensor, call: OperatorCall): Tensor[] {
  const distance = keys.sub(queries.reshape([-1, 1]).add(offset));
  const before = call.number('left_window_size', -1);
  const after = call.number('is_causal', 0) ? 0 : call.number('right_window_size', -1);
  return [
    ...(before >= 0 ? [distance.greater(-before - 1)] : []),
    ...(after >= 0 ? [distance.greater(after).equal(0)] : []),
  ];
}

const attention: Operator = ([query, newKey, newValue, mask, pastKey, pastValue, validKeyCounts], call) => {
  const { trace } = query;
  const q = splitHeads(query, 'q_num_heads', call);
  const withPast = (past: Tensor | undefined, x: Tensor) =>
    concat([...(past ? [past] : []), splitHeads(x, 'kv_num_heads', call)], 2);
  const k = withPast(pastKey, newKey);
  const v = withPast(pastValue, newValue);
  const [batch, heads] = q.shape;
  const [queryCount, keyCount] = [q, k].map((x) => axisLength(x, 2));
  // The query heads that share a key head take turns as rows of one product.
  const byKeyHead = (x: Tensor) => x.reshape([batch, k.shape[1], -1, x.shape[3]]);
  const byQueryHead = (x: Tensor) => x.reshape([batch, heads, queryCount, x.shape[3]]);

  const scaled = q.mul(call.number('scale', axisLength(q, 3) ** -0.5));
  const scores = byQueryHead(byKeyHead(scaled).matmul(k, { transposeB: true }));
  const cap = call.number('softcap', 0);
  const capped = cap > 0 ? scores.div(cap).tanh().mul(cap) : scores;

  const keys = trace.iota(keyCount);
  const counts = validKeyCounts?.reshape([-1, 1, 1, 1]);
  const offset = counts?.sub(queryCount) ?? trace.constant(pastKey ? axisLength(pastKey, 2) : 0, 'int32');
  const biases = listPositionMasks(trace.iota(queryCount), keys, offset, call).map(toBias);
  if (counts) biases.push(toBias(counts.greater(keys)));
  if (mask) {
    const [bias] = call.alignOperands([toBias(mask), scores]);
    const missingKeys = bias.shape.at(-1) === 1 ? 0 : keyCount - axisLength(bias, -1);
    biases.push(pad(bias, bias.axis(-1), 0, missingKeys, -FINITE_INFINITY));
  }

  const bias = biases.length > 0 ? biases.reduce((a, b) => a.add(b)) : undefined;
  const biased = bias ? capped.add(bias) : capped;
  // A query that may attend to no key gives 0.
  const hasKey = bias?.max({ axis: -1, keepDims: true }).greater(-FINITE_INFINITY);
  const weights = hasKey ? biased.softmax().where(hasKey, 0) : biased.softmax();
  const y = byQueryHead(byKeyHead(weights).matmul(v));
  return [
    query.rank === 4 ? y : y.transpose([0, 2, 1, 3]).reshape([batch, queryCount, -1]),
    k,
    v,
    [scores, capped, biased, weights][call.number('qk_matmul_output_mode', 0)],
  ];
};

export const attentionOperators: Operators = { Attention: attention };
