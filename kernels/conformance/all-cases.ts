import type { ConformanceCase } from './case.js';
import { fusedCases } from './fused-cases.js';
import { opCases } from './op-cases.js';
import { productCases } from './product-cases.js';

export const conformanceCases: Readonly<Record<string, ConformanceCase>> = {
  ...opCases,
  ...productCases,
  ...fusedCases,
};
