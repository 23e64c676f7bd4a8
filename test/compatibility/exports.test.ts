import { execFileSync, spawnSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { pathToFileURL } from 'node:url';
import { describe, expect, test } from 'vitest';
import { PROJECT_ROOT } from '../../scripts/release.mjs';
import { describeTypes, findTypeChanges, listEntries } from '../../scripts/surface/types.mjs';

const released = JSON.parse(readFileSync(new URL('../fixtures/release-surface/types.json', import.meta.url), 'utf8'));

/**
 * Paths, as a failure prints them, whose types have changed on purpose. The public types reach some internal ones. Give
 * each path a comment that says why no user's program can depend on it.
 */
const ACCEPTED_CHANGES = [
  // Covey calls this callback with a third argument, which a callback of two parameters ignores.
  './methods value clientEvaluation(#2)',
];

const entries = listEntries(PROJECT_ROOT);

/** In a process of its own, since Vitest would transform all of dist/. */
function listRuntimeExports(file: string): string[] {
  const script = 'import(process.argv[1]).then((module) => console.log(JSON.stringify(Object.keys(module))))';
  return JSON.parse(execFileSync(process.execPath, ['-e', script, pathToFileURL(file).href], { encoding: 'utf8' }));
}

describe.each(released.entries as string[])('the released entry %s', (entry) => {
  test('is in package.json', () => {
    expect(Object.keys(entries)).toContain(entry);
  });

  const prefix = `${entry} value `;
  const names = Object.keys(released.exports)
    .filter((name) => name.startsWith(prefix))
    .map((name) => name.slice(prefix.length));

  // The worker's entry exports nothing, and loads only in a browser.
  if (names.length === 0) return;

  test('exports every released value at run time', () => {
    expect(listRuntimeExports(entries[entry])).toEqual(expect.arrayContaining(names));
  });
});

test('every released export keeps its members and signatures', () => {
  expect(findTypeChanges(released, describeTypes(PROJECT_ROOT), ACCEPTED_CHANGES)).toEqual([]);
});

// A new required key leaves every member in place, so only a program that omits it can show the break.
test('a program that was written for the release still type-checks', () => {
  const { stdout, stderr, status } = spawnSync(
    process.execPath,
    ['node_modules/typescript/bin/tsc', '--project', 'test/compatibility/released-program'],
    { cwd: PROJECT_ROOT, encoding: 'utf8' },
  );
  expect(status, stdout + stderr).toBe(0);
});
