// A decoding step streams the weights through the processor's caches, so every small operator between two products starts
// cold, and takes microseconds whatever it computes. These lowerings therefore use as few operators as they can.
import type { InferenceOp } from '../graph/fused-ops.js';
import { divideDims, multiplyDims, type Shape } from '../graph/shape.js';
import type { OnnxModelBuilder } from './onnx-builder.js';
import { emitIota } from './standard-ops.js';

/** Both the native and the WebAssembly build of ONNX Runtime have these operators. */
export function lowerInferenceOp(
  model: OnnxModelBuilder,
  op: InferenceOp,
  operands: readonly string[],
  shapes: readonly Shape[],
): string {
  switch (op.name) {
    case 'rmsNorm':
      return model.node('SimplifiedLayerNormalization', operands, { epsilon: { float: op.epsilon } });
    case 'silu':
      return model.node('com.microsoft.QuickGelu', operands, { alpha: { float: 1 } });
    case 'rotate':
      return lowerRotate(model, operands, shapes);
    case 'denseCachedAttention':
      return lowerDenseCachedAttention(model, operands, shapes);
  }
}

/**
 * `RotaryEmbedding` takes [batch, time, width], and looks up each position's angles in a table. To spare two reshapes,
 * each head is given as a position with a row of its own in the table. All layers share the tables.
 */
function lowerRotate(
  model: OnnxModelBuilder,
  [x, ...cosAndSin]: readonly string[],
  [[rows, heads], [, , half]]: readonly Shape[],
): string {
  const tables = cosAndSin.map((values) =>
    model.reshape(model.node('Expand', [values, model.shape([1, heads, 1])]), [-1, half]),
  );
  const positions = model.cast(emitIota(model, [rows, heads]), 'int64');
  return model.node('com.microsoft.RotaryEmbedding', [x, positions, ...tables]);
}

/**
 * Joins the scores of the cached and the new keys for one softmax. ONNX Runtime's `GroupQueryAttention` would copy the whole
 * cache at every step, since its JavaScript bindings cannot update a buffer in place.
 */
function lowerDenseCachedAttention(
  model: OnnxModelBuilder,
  [queries, keys, values, cachedKeys, cachedValues, ...biases]: readonly string[],
  [queryShape, [, keyValueHeads], , [, , slots]]: readonly Shape[],
): string {
  const [batch, heads, time, width] = queryShape;
  const groupSize = divideDims(heads, keyValueHeads) as number;
  // Query heads that share a key-value head are stacked along time. All layers share the bias.
  const grouped = model.reshape(queries, [batch, keyValueHeads, multiplyDims([groupSize, time]), width]);
  const bias = model.node('Tile', [model.node('Concat', biases, { axis: -1 }), model.shape([1, 1, groupSize, 1])]);
  const scores = [cachedKeys, keys].map((each) =>
    model.node('com.microsoft.FusedMatMul', [grouped, each], { transB: 1 }),
  );
  const weights = model.node('Softmax', [model.node('Add', [model.node('Concat', scores, { axis: -1 }), bias])]);
  const [cachedWeights, newWeights] = model.splitLastAxis(weights, [slots, time]);
  const parts = [model.node('MatMul', [cachedWeights, cachedValues]), model.node('MatMul', [newWeights, values])];
  return model.reshape(model.node('Add', parts), queryShape);
}
