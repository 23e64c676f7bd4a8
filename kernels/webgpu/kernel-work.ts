import { countElements } from '../../shared/tensor/tensor.js';
import type { Graph } from '../graph/ir.js';
import { resolveShape, type Sizes } from '../graph/shape.js';

/** Reading an element from a GPU's memory takes about as long as this many multiply-adds. */
const WORK_PER_ELEMENT = 16;

/** Roughly how many multiply-adds a node costs. It decides only where a submission ends. */
export function estimateWork({ nodes }: Graph, id: number, sizes: Sizes): number {
  const { op, args } = nodes[id];
  const [result, ...operands] = [id, ...args].map((node) => resolveShape(nodes[node].shape, sizes));
  const [first, second] = operands;
  /** Each output pixel of a convolution takes one multiply-add for each weight of its filter. */
  const convolutionWork = (output: number[], filters: number[]) => countElements([...output, ...filters.slice(1)]);
  switch (op.kind) {
    case 'matmul':
      return countElements(result) * first[first.length - (op.transposeA ? 2 : 1)];
    case 'conv':
      return convolutionWork(result, second);
    case 'convImageGradient':
      return convolutionWork(first, second);
    case 'convFilterGradient':
      return convolutionWork(first, result);
    case 'fused':
      // Attention is the costliest: it takes two products of each query with each key, and its gradient a few more.
      if (op.name.startsWith('attention')) return 4 * countElements(first) * second[1];
      if (op.name === 'cachedAttention') return 2 * countElements(first) * (second[1] + operands[5][1]);
      return WORK_PER_ELEMENT * countElements(first);
    case 'gather':
      return WORK_PER_ELEMENT * countElements(result);
    default:
      return WORK_PER_ELEMENT * Math.max(...[result, ...operands].map(countElements));
  }
}

/** What a kernel computes, such as `matmul [32, 784] [200, 784]`: its first node, with the shapes of the operands. */
export function describeNodes({ nodes }: Graph, [first, ...others]: readonly number[], sizes: Sizes): string {
  const { op, args } = nodes[first];
  const shapes = args.map((arg) => `[${resolveShape(nodes[arg].shape, sizes).join(', ')}]`);
  const parts = [op.kind === 'fused' ? op.name : op.kind, ...('f' in op ? [op.f] : []), ...shapes];
  return others.length > 0 ? `${parts.join(' ')} and ${others.length} more` : parts.join(' ');
}
