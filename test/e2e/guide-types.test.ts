import { spawnSync } from 'node:child_process';
import { mkdirSync, readFileSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { packagePath } from '../../shared/node/files.js';
import { scratch } from '../support/files.js';
import { STRICT_COMPILER_OPTIONS } from '../support/strict-project.js';

/** The code blocks of a page that are whole plugins. */
function listPluginExamples(page: string): string[][] {
  const blocks = [...readFileSync(packagePath('docs', page), 'utf8').matchAll(/^```[jt]s\n(.*?)^```/gms)];
  return blocks.flatMap(([, code], i) => (code.includes('export default') ? [[`${page}-${i}.mts`, code]] : []));
}

test("the docs' plugins pass a strict type check as TypeScript", () => {
  const examples = ['writing-a-method.md', 'plugins.md', 'own-models.md'].flatMap(listPluginExamples);
  expect(examples.length).toBeGreaterThanOrEqual(9);
  const folder = scratch({
    ...Object.fromEntries(examples),
    'tsconfig.json': JSON.stringify({ compilerOptions: STRICT_COMPILER_OPTIONS }),
  });
  mkdirSync(join(folder, 'node_modules'));
  symlinkSync(packagePath(), join(folder, 'node_modules', 'covey-fl'));
  symlinkSync(packagePath('node_modules', '@types'), join(folder, 'node_modules', '@types'));

  const tsc = packagePath('node_modules', 'typescript', 'bin', 'tsc');
  const { status, stdout } = spawnSync(process.execPath, [tsc], { cwd: folder, encoding: 'utf8' });
  expect(stdout).toBe('');
  expect(status).toBe(0);
});
