import { mapValues } from '../../shared/objects.js';
import type { Dim, Sizes } from '../graph/shape.js';

/**
 * A run's named sizes, each rounded up to a power of 4. A plan is made for one class, and is right for sizes up to it.
 * The class follows from the run alone, so a result does not depend on the runs before it.
 */
export const classifySizes = (sizes: Sizes): Sizes =>
  mapValues(sizes, (size) => 4 ** Math.ceil(Math.log2(Math.max(size, 1)) / 2));

/** Stands for a size that a plan was not told. */
const DEFAULT_SIZE = 64;

/** The length that kernels are chosen for. */
export const estimateLength = (dim: Dim, sizeClass: Sizes): number =>
  typeof dim === 'number'
    ? dim
    : dim.names.reduce((length, name) => length * (sizeClass[name] ?? DEFAULT_SIZE), dim.factor);
