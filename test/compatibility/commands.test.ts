import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { PROJECT_ROOT } from '../../scripts/release.mjs';

const released = JSON.parse(readFileSync(new URL('../fixtures/release-surface/cli.json', import.meta.url), 'utf8'));
const current = JSON.parse(
  execFileSync(process.execPath, ['scripts/surface/print-cli.mjs', PROJECT_ROOT], {
    cwd: PROJECT_ROOT,
    encoding: 'utf8',
  }),
);

/** A flag or an argument may gain choices. */
const allowMoreChoices = ({ choices, ...rest }) => ({ ...rest, choices: choices && expect.arrayContaining(choices) });

describe.each(Object.keys(released))('the released command "%s"', (name) => {
  const before = released[name];
  const after = current[name];

  test('exists', () => {
    expect(after).toBeDefined();
  });

  test('keeps its arguments', () => {
    expect(after.arguments.slice(0, before.arguments.length)).toEqual(before.arguments.map(allowMoreChoices));
  });

  test('requires no new argument', () => {
    expect(after.arguments.slice(before.arguments.length).filter(({ required }) => required)).toEqual([]);
  });

  test.each(Object.keys(before.flags))('keeps %s and its default', (flag) => {
    expect(after.flags[flag]).toEqual(allowMoreChoices(before.flags[flag]));
  });

  test('requires no new flag', () => {
    const added = Object.keys(after.flags).filter((flag) => !(flag in before.flags));
    expect(added.filter((flag) => after.flags[flag].mandatory)).toEqual([]);
  });
});
