import type { OnnxModelBuilder } from '../../../kernels/cpu/onnx-builder.js';
import { emitStandardOp } from '../../../kernels/cpu/standard-ops.js';
import { countGroups, countSkippedPixels } from '../../../kernels/graph/convolution.js';
import type { GraphNode, OpOf } from '../../../kernels/graph/ir.js';
import { type Shape, symbolic } from '../../../kernels/graph/shape.js';
import { traceStep } from '../../../kernels/graph/trace.js';
import { describeSpec, sameSpec, type Tensors } from '../../../shared/tensor/tensor.js';
import { type Layer, Pass } from '../../nn/layer.js';

/**
 * Adds a layer's inference pass to `model`, in standard operators, with its weights as initializers of the same names.
 * `input` is a float32 value of the model, `[batch, ...shape]`. Returns the name of the layer's outputs.
 */
export function appendNetwork(
  model: OnnxModelBuilder,
  layer: Layer,
  weights: Tensors,
  input: { name: string; shape: Shape },
): string {
  const x = { dtype: 'float32', shape: [symbolic('batch'), ...input.shape] } as const;
  const graph = traceStep(layer.tensors, { x }, ({ x }, trace) => ({ y: layer.forward(x, new Pass(trace)) }));
  const initializer = (name: string) => {
    const weight = weights[name];
    const spec = layer.tensors[name];
    if (!weight || !sameSpec(weight, spec)) throw new RangeError(`The weights lack "${name}", ${describeSpec(spec)}`);
    return model.tensor(weight.dtype, weight.shape, weight.data, name);
  };

  model.bindSizeToAxis('batch', input.name, 0);
  const values: string[] = [];
  for (const node of graph.nodes) {
    const operands = node.args.map((arg) => values[arg]);
    if (node.op.kind === 'input') values.push(input.name);
    else if (node.op.kind === 'variable') values.push(initializer(node.op.name));
    else if (isWindowOp(node.op))
      values.push(
        emitWindowOp(
          model,
          node.op,
          operands,
          node.shape,
          node.args.map((arg) => graph.nodes[arg].shape),
        ),
      );
    else values.push(emitStandardOp(model, node, operands));
  }
  return values[graph.outputs.y];
}

type WindowOp = OpOf<'conv' | 'convImageGradient' | 'pool'>;

const isWindowOp = (op: GraphNode['op']): op is WindowOp => ['conv', 'convImageGradient', 'pool'].includes(op.kind);

function emitWindowOp(
  model: OnnxModelBuilder,
  op: WindowOp,
  operands: string[],
  shape: Shape,
  [image, filters]: Shape[],
): string {
  const { size, stride, padding } = op.window;
  const window = { kernel_shape: [size, size], strides: [stride, stride], pads: [padding, padding, padding, padding] };
  switch (op.kind) {
    case 'conv':
      return model.node('Conv', operands, { ...window, group: countGroups(image, filters) });
    case 'convImageGradient':
      return model.node('ConvTranspose', operands, {
        ...window,
        group: countGroups(shape, filters),
        output_padding: countSkippedPixels(shape, op.window),
      });
    case 'pool':
      return op.f === 'max'
        ? model.node('MaxPool', operands, window)
        : model.node('AveragePool', operands, { ...window, count_include_pad: 1 });
  }
}
