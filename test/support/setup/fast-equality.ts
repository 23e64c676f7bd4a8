import { isDeepStrictEqual } from 'node:util';
import { expect } from 'vitest';

/** Vitest takes a second to walk a long array. Arrays that Node finds to differ are still left to Vitest to judge. */
function equalArrays(a, b) {
  const isArray = Array.isArray(a) || ArrayBuffer.isView(a);
  return isArray && isDeepStrictEqual(a, b) ? true : undefined;
}

// A setup file runs before each test file, and the testers last as long as the worker.
if (!globalThis.hasFastEquality) expect.addEqualityTesters([equalArrays]);
globalThis.hasFastEquality = true;
