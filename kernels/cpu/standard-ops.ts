import type { BinaryOp, GraphNode, UnaryOp } from '../graph/ir.js';
import { multiplyDims, requireFixedDim, resolveShape, type Shape } from '../graph/shape.js';
import type { OnnxModelBuilder } from './onnx-builder.js';

const unaryTypes: Record<UnaryOp, string> = {
  neg: 'Neg',
  exp: 'Exp',
  log: 'Log',
  sqrt: 'Sqrt',
  sin: 'Sin',
  cos: 'Cos',
  tanh: 'Tanh',
  sigmoid: 'Sigmoid',
  relu: 'Relu',
  abs: 'Abs',
  sign: 'Sign',
  floor: 'Floor',
};

const binaryTypes: Record<BinaryOp, string> = {
  add: 'Add',
  sub: 'Sub',
  mul: 'Mul',
  div: 'Div',
  maximum: 'Max',
  minimum: 'Min',
  greater: 'Greater',
  equal: 'Equal',
};

export function emitIota(model: OnnxModelBuilder, shape: Shape): string {
  const count = model.cast(model.reshape(model.shape([multiplyDims(shape)]), []), 'int32');
  return model.reshape(model.node('Range', [model.constant('int32', 0), count, model.constant('int32', 1)]), shape);
}

/**
 * Emits a primitive as the equivalent standard ONNX operators, untuned. Gradient primitives have no such equivalent.
 */
export function emitStandardOp(
  model: OnnxModelBuilder,
  { op, dtype, shape }: GraphNode,
  operands: readonly string[],
): string {
  const [a, b, c] = operands;
  const integers = (...values: number[]) => model.constant('int64', values);
  switch (op.kind) {
    case 'constant':
      return model.constant(dtype, op.value);
    case 'literal':
      return model.tensor(dtype, resolveShape(shape, {}), op.values);
    case 'length':
      return model.cast(model.reshape(model.shape([op.dim]), []), dtype);
    case 'iota':
      return emitIota(model, shape);
    case 'unary':
      return model.node(unaryTypes[op.f], operands);
    case 'binary': {
      const result = model.node(binaryTypes[op.f], operands);
      return op.f === 'greater' || op.f === 'equal' ? model.cast(result, dtype) : result;
    }
    case 'where':
      return model.node('Where', [model.cast(a, 'bool'), b, c]);
    case 'cast':
      return model.cast(a, dtype);
    case 'stopGradient':
      return a;
    case 'reshape':
      return model.reshape(a, shape);
    case 'broadcast':
      return model.node('Expand', [a, model.shape(shape)]);
    case 'transpose':
      return model.node('Transpose', operands, { perm: op.order });
    case 'slice':
      return model.node('Slice', [
        a,
        integers(op.start),
        integers(op.start + requireFixedDim(shape[op.axis], 'axis')),
        integers(op.axis),
      ]);
    case 'concat':
      return model.node('Concat', operands, { axis: op.axis });
    case 'reduce':
      if (op.f === 'argmax') return model.cast(model.node('ArgMax', operands, { axis: op.axes[0] }), dtype);
      return model.node(op.f === 'sum' ? 'ReduceSum' : 'ReduceMax', [a, integers(...op.axes)]);
    case 'logSoftmax':
      return model.node('LogSoftmax', operands, { axis: -1 });
    case 'matmul': {
      if (shape.length === 2) return model.node('Gemm', operands, { transA: +op.transposeA, transB: +op.transposeB });
      const perm = shape.map((_, axis) => axis).toSpliced(-2, 2, shape.length - 1, shape.length - 2);
      const maybeTranspose = (value: string, transposed: boolean) =>
        transposed ? model.node('Transpose', [value], { perm }) : value;
      return model.node('MatMul', [maybeTranspose(a, op.transposeA), maybeTranspose(b, op.transposeB)]);
    }
    case 'gather':
      return model.node('Gather', operands);
    default:
      throw new RangeError(`"${op.kind}" has no standard ONNX operator`);
  }
}
