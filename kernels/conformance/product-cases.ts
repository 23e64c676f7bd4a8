import { conv2d } from '../graph/convolution.js';
import { symbolic } from '../graph/shape.js';
import { type ConformanceCase, withGradients } from './case.js';

const N = symbolic('n');

/** Products, convolutions and reductions, with sides that leave part of a tile over. */
export const productCases: Record<string, ConformanceCase> = {
  'a layer': {
    ...withGradients({ x: [N, 21], w: [21, 75], b: [75] }, ({ x, w, b }) => x.matmul(w).add(b).tanh()),
    selfTest: true,
  },
  'a strided, padded convolution': {
    ...withGradients({ x: [N, 2, 12, 11], w: [3, 2, 3, 3] }, ({ x, w }) => conv2d(x, w, { stride: 2, padding: 1 })),
    selfTest: true,
  },
};
