import type { ConformanceCase } from './case.js';

/** The operations that a back end may fuse. The reference composes them from primitives. */
export const fusedCases: Record<string, ConformanceCase> = {};
