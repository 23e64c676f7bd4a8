import type { Side, Workload, workloads } from '../steps.js';

export type Row = keyof typeof workloads | 'matmul';

/** Another library on WebGPU. Its models have Covey's layers, in the same order. */
export interface Peer {
  readonly name: string;
  side(row: Row, workload: Workload): Side;
}

/** What the peers' models must know of the `gpt` workload, beyond the shapes of its weights. */
export const GPT = { layers: 4, heads: 4, epsilon: 1e-5 };
