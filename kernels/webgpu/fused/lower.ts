import type { FusedOpName } from '../../graph/fused-ops.js';
import type { Graph } from '../../graph/ir.js';
import type { EmitTemporary, KernelBuilder } from '../shader.js';
import type { KernelTuning } from '../tuning.js';

export const FUSED_OPS: readonly FusedOpName[] = [];

/** Chooses the kernel that computes a fused op, and first emits any helper kernels that it needs. */
export function lowerFusedOp({ nodes }: Graph, id: number, _tuning: KernelTuning, _emit: EmitTemporary): KernelBuilder {
  throw new RangeError(`WebGPU has no kernel for ${JSON.stringify(nodes[id].op)}`);
}
