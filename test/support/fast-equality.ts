import { isDeepStrictEqual } from 'node:util';
import { expect } from 'vitest';

// Vitest takes a second to walk a long array. Those that Node finds to differ are still left to it, to judge and to show.
expect.addEqualityTesters([
  (a, b) => ((Array.isArray(a) || ArrayBuffer.isView(a)) && isDeepStrictEqual(a, b) ? true : undefined),
]);
