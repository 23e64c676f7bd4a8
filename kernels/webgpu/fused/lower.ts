import type { FusedOp, FusedOpName } from '../../graph/fused-ops.js';
import type { Graph } from '../../graph/ir.js';
import type { Sizes } from '../../graph/shape.js';
import type { EmitTemporary, KernelBuilder } from '../shader.js';
import type { KernelTuning } from '../tuning.js';
import { attentionKernel } from './attention.js';
import { cachedAttentionKernel } from './cached-attention.js';
import { describeAttention } from './head-rows.js';
import { crossEntropyKernel, logSumExpKernel, normalizeGradientKernel, normalizeKernel } from './rows.js';
import { lowerSample } from './sampling.js';

export const FUSED_OPS: readonly FusedOpName[] = [
  'attention',
  'cachedAttention',
  'normalize',
  'logSumExp',
  'crossEntropy',
  'sample',
];

/** Chooses the kernel that computes a fused op, and first emits any helper kernels that it needs. */
export function lowerFusedOp(
  { nodes }: Graph,
  id: number,
  tuning: KernelTuning,
  emitTemporary: EmitTemporary,
  sizeClass: Sizes,
): KernelBuilder {
  const node = nodes[id];
  const op = node.op as FusedOp;
  const args = node.args.map((arg) => nodes[arg]);
  const rows = { shape: args[0].shape, tuning, sizeClass };
  switch (op.name) {
    case 'attention':
      return (reader) => attentionKernel(op, describeAttention(args), node.args.map(reader), tuning);
    case 'cachedAttention':
      return (reader) => cachedAttentionKernel(op, args, node.args.map(reader), tuning, sizeClass);
    case 'normalize':
      return (reader, threads) => normalizeKernel(op, { ...rows, threads }, reader(node.args[0]));
    case 'normalizeGradient':
      return (reader) => normalizeGradientKernel(op, rows, node.args.map(reader));
    case 'logSumExp':
      return (reader) => logSumExpKernel(rows, reader(node.args[0]));
    case 'crossEntropy':
      return (reader) => crossEntropyKernel(rows, node.args.map(reader));
    case 'sample':
      return lowerSample(nodes, node, tuning, emitTemporary);
    case 'attentionGradient':
      throw new RangeError('The gradients of an attention are lowered together');
    default:
      throw new RangeError(`The WebGPU back end does not fuse "${op.name}"`);
  }
}
