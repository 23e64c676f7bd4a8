import type { Graph } from '../graph/ir.js';
import { multiplyDims, type Sizes } from '../graph/shape.js';
import { elementExpression } from './elementwise.js';
import { chooseSplitCount, isGemmOp, toGemmProblem } from './gemm.js';
import { tiledGemmKernel } from './gemm-tiles.js';
import { poolGradientKernel, poolKernel } from './pooling.js';
import { logSoftmaxKernel, reduceKernel } from './reductions.js';
import { firstTermsKernel, nextTermsKernel, scatterAddKernel } from './scatter-add.js';
import type { EmitTemporary, KernelBuilder } from './shader.js';
import type { KernelTuning } from './tuning.js';
import { perElementKernel } from './wgsl.js';

/** Chooses the kernel that computes a node, and first emits any helper kernels that it needs. */
export function lowerPrimitive(
  { nodes }: Graph,
  id: number,
  tuning: KernelTuning,
  emitTemporary: EmitTemporary,
  _sizeClass: Sizes = {},
): KernelBuilder {
  const node = nodes[id];
  const { op, shape } = node;
  const args = node.args.map((arg) => nodes[arg]);
  const count = multiplyDims(shape);
  if (isGemmOp(op)) {
    const splits = chooseSplitCount(toGemmProblem(op, shape, args, [String, String]), tuning);
    const tiles: KernelBuilder = (reader) =>
      tiledGemmKernel(toGemmProblem(op, shape, args, node.args.map(reader)), splits, tuning);
    if (splits === 1) return tiles;
    const partialSums = emitTemporary(node.dtype, multiplyDims([splits, count]), tiles);
    return (reader) =>
      reduceKernel({ kind: 'reduce', f: 'sum', axes: [0] }, [splits, count], reader(partialSums), tuning);
  }
  const [first, second] = node.args;
  switch (op.kind) {
    case 'reduce':
      return (reader) => reduceKernel(op, args[0].shape, reader(first), tuning);
    case 'logSoftmax':
      return (reader) => logSoftmaxKernel(shape, reader(first));
    case 'pool':
      return (reader) => poolKernel(op, args[0].shape, shape, reader(first));
    case 'poolGradient':
      return (reader) => poolGradientKernel(op, shape, args[0].shape, node.args.map(reader));
    case 'scatterAdd': {
      const rows = shape[0];
      const terms = args[1].shape[0];
      const heads = emitTemporary('int32', rows, (reader) => firstTermsKernel(rows, terms, reader(second)));
      const links = emitTemporary('int32', terms, (reader) => nextTermsKernel(terms, reader(second)));
      return (reader) => scatterAddKernel(shape, terms, [first, heads, links].map(reader));
    }
    default:
      return (reader) =>
        perElementKernel(
          count,
          `put(i, ${elementExpression(node, args, node.args.map(reader))});`,
          tuning.elementsPerThread,
        );
  }
}
