import { expect, test } from 'vitest';
import { violations } from '../scripts/check-imports.mjs';

test.each([
  ['kernels/a.ts', "import { b } from '../methods/b.js';", 1],
  ['client/a.ts', "const b = await import('../server/b.js');", 1],
  ['methods/a.ts', "import { readFile } from 'node:fs';", 1],
  ['client/a.ts', "export * from './node/b.js';", 1],
  ['client/node/a.ts', "import 'node:fs'; import { b } from '../../methods/b.js';", 0],
])('the import check: in %s, %s', (path, source, count) => {
  expect(violations(path, source)).toHaveLength(count);
});
