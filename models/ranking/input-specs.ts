import type { Shape } from '../../kernels/graph/shape.js';

/** Declares a float32 input of a step. */
export const floatInput = (...shape: Shape) => ({ dtype: 'float32', shape }) as const;

/** Declares an int32 input of a step. */
export const intInput = (...shape: Shape) => ({ dtype: 'int32', shape }) as const;
