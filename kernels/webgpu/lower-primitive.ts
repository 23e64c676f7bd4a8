import type { Graph, OpOf } from '../graph/ir.js';
import { multiplyDims, type Sizes } from '../graph/shape.js';
import { elementExpression } from './elementwise.js';
import { describeConvolution } from './gemm/convolution.js';
import { gemmKernel } from './gemm/kernel.js';
import { planGemm } from './gemm/plan.js';
import { describeMatmul, type GemmProblem } from './gemm/problem.js';
import { poolGradientKernel, poolKernel } from './pooling.js';
import { logSoftmaxKernel, planReduction, reduceKernel } from './reductions.js';
import { lowerScatterAdd } from './scatter-add.js';
import type { EmitTemporary, KernelBuilder } from './shader.js';
import type { KernelTuning } from './tuning.js';
import { type ElementReader, perElementKernel } from './wgsl.js';

/** Chooses the kernel that computes a node, and first emits any helper kernels that it needs. */
export function lowerPrimitive(
  { nodes }: Graph,
  id: number,
  tuning: KernelTuning,
  emitTemporary: EmitTemporary,
  sizeClass: Sizes,
): KernelBuilder {
  const node = nodes[id];
  const { op, shape } = node;
  const args = node.args.map((arg) => nodes[arg]);
  const argShapes = args.map((arg) => arg.shape);
  const count = multiplyDims(shape);

  /** `build` writes `parts` partial results for each element. If that is more than one, a second kernel reduces them. */
  const reduceParts = (f: OpOf<'reduce'>['f'], parts: number, build: KernelBuilder): KernelBuilder => {
    if (parts === 1) return build;
    const partials = emitTemporary(node.dtype, multiplyDims([parts, count]), build);
    const reduction: OpOf<'reduce'> = { kind: 'reduce', f, axes: [0] };
    const plan = planReduction(reduction, [parts, count], tuning, sizeClass);
    return (reader) => reduceKernel(reduction, [parts, count], reader(partials), plan, tuning);
  };
  const lowerProduct = (describe: (reads: readonly ElementReader[]) => GemmProblem): KernelBuilder => {
    // A plan depends on the sizes and layouts alone, so any readers serve.
    const plan = planGemm(describe([String, String]), tuning, sizeClass);
    return reduceParts('sum', plan.parts, (reader) => gemmKernel(describe(node.args.map(reader)), plan));
  };

  const [first] = node.args;
  switch (op.kind) {
    case 'matmul':
      return lowerProduct((reads) => describeMatmul(op, shape, argShapes, reads));
    case 'conv':
    case 'convImageGradient':
    case 'convFilterGradient':
      return lowerProduct((reads) => describeConvolution(op, shape, argShapes, reads));
    case 'reduce': {
      const plan = planReduction(op, argShapes[0], tuning, sizeClass);
      return reduceParts(op.f, plan.parts, (reader) => reduceKernel(op, argShapes[0], reader(first), plan, tuning));
    }
    case 'logSoftmax':
      return (reader) => logSoftmaxKernel(shape, reader(first), tuning, sizeClass);
    case 'pool':
      return (reader) => poolKernel(op, argShapes[0], shape, reader(first));
    case 'poolGradient':
      return (reader) => poolGradientKernel(op, shape, argShapes[0], node.args.map(reader));
    case 'scatterAdd':
      return lowerScatterAdd(shape, argShapes[1][0], node.args, emitTemporary, sizeClass);
    default:
      return (reader) =>
        perElementKernel(
          count,
          `put(i, ${elementExpression(node, args, node.args.map(reader))});`,
          tuning.elementsPerThread,
        );
  }
}
