import { symbolic } from '../kernels/graph/shape.js';

/** The number of rows in a batch, which may differ from one step to the next. */
export const BATCH = symbolic('batch');
