/**
 * Operations that a back end may compute in one kernel. Each has a function that traces it if `trace.fuses` says so, and
 * otherwise composes it from primitives. The reference back end fuses nothing, so it checks the kernels independently.
 */
export type FusedOp = { kind: 'fused'; name: 'attention'; causal: boolean; window?: number };

/** What a back end declares that it fuses. It then also computes the ops that the gradient needs. */
export type FusedOpName = 'attention';
