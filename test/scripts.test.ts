import { readdirSync, readFileSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import { expect, test } from 'vitest';

// The scripts are not type-checked, and some run only at a release. A rename in the source would break those unseen.
const BUILD_IMPORT = /\{([^{}]+)\} (?:from |= await import\()'([./]+\/dist\/[^']+)'/g;

const importsFromBuild = readdirSync('scripts', { recursive: true, encoding: 'utf8' })
  .filter((name) => name.endsWith('.mjs'))
  .map((name) => join('scripts', name))
  .flatMap((script) =>
    [...readFileSync(script, 'utf8').matchAll(BUILD_IMPORT)].map(([, names, specifier]) => ({
      script,
      specifier,
      names: names.match(/\w+/g),
    })),
  );

test.each(importsFromBuild)('$script finds $names in the build', async ({ script, specifier, names }) => {
  const module = await import(pathToFileURL(resolve(dirname(script), specifier)).href);
  expect(Object.keys(module)).toEqual(expect.arrayContaining(names));
});
