import { readFileSync } from 'node:fs';
import { packagePath } from '../../shared/node/files.js';

export const GUIDE = readFileSync(packagePath('docs', 'writing-a-method.md'), 'utf8');

/** The code of each example in the guide, by the name in its first line, less `.mjs`. */
export const GUIDE_EXAMPLES: Record<string, string> = Object.fromEntries(
  [...GUIDE.matchAll(/^```js\n\/\/ ([\w.-]+)\.mjs\n(.*?)^```/gms)].map(([, name, code]) => [name, code]),
);
