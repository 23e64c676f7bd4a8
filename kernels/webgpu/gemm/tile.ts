import type { KernelBody } from '../wgsl.js';
import type { GemmProblem } from './problem.js';

/** A way for one workgroup to compute a rectangle of a product's results. */
export interface Tile {
  readonly height: number;
  readonly width: number;
  /** How much of the inner axis one turn of its loop covers. */
  readonly depth: number;
  /**
   * `main` sums over `k` from `begin` to `end`, for the rows from `top` and the columns from `left`. It gives each
   * sum to `store(part, s, row, column, value)`.
   */
  build(problem: GemmProblem): Omit<KernelBody, 'groups'>;
}
