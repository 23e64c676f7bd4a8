import * as z from 'zod';

export const treeOptions = z.strictObject({
  /** What each leaf's Newton step is multiplied by. */
  lr: z.number().positive().max(1).default(0.1),
  maxDepth: z.int().min(1).max(10).default(6),
  /** Of each numeric column. */
  maxBins: z.int().min(2).max(1024).default(256),
  /** The penalty on the squares of the leaves' values. */
  l2: z.number().min(0).max(1e9).default(1),
  /** The least sum of Hessians in a leaf. */
  minChildWeight: z.number().min(0).max(1e9).default(1),
  /** A split must have more gain than this. */
  minGain: z.number().min(0).max(1e9).default(0),
  /** The fraction of the columns that each round's trees may split on. */
  columnFraction: z.number().positive().max(1).default(1),
});

export type TreeOptions = z.output<typeof treeOptions>;
