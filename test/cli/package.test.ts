import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { packagePath } from '../../shared/node/files.js';

// test/slow/install.test.ts installs the package, and runs it.
const [{ files }] = JSON.parse(
  execFileSync('npm', ['pack', '--dry-run', '--json', '--ignore-scripts', '--no-update-notifier'], {
    cwd: packagePath(),
    encoding: 'utf8',
    shell: process.platform === 'win32',
  }),
);
const paths = files.map(({ path }) => path);

test('the package has the command and every entry', () => {
  const { bin, exports } = JSON.parse(readFileSync(packagePath('package.json'), 'utf8'));
  const targets = Object.values(exports).flatMap((entry) => (typeof entry === 'string' ? entry : Object.values(entry)));
  for (const target of [bin.covey, ...targets]) expect(paths).toContain(target.replace(/^\.\//, ''));
});

test('the package leaves out benchmarks, our own experiments and tests', () => {
  expect(paths.filter((path) => /bench|^(dist\/)?experiments\/|(^|\/)test\//.test(path))).toEqual([]);
});
