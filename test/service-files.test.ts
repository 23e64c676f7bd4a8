// test/slow/service-files.test.ts runs these commands. This only checks that Covey still has their flags.
import { expect, test } from 'vitest';
import { covey } from './support/cli.js';
import { expandUnitCommand, readComposeServices, readDockerfile, readUnit } from './support/service-files.js';

const { command, healthcheck } = readDockerfile();
const COMMANDS = [
  command,
  healthcheck,
  ['covey', ...readComposeServices().server.command],
  ...['server', 'server-health', 'site'].map((name) => expandUnitCommand(readUnit(`covey-${name}.service`)).command),
];

test.each([...new Set(COMMANDS.map(([, name]) => name))])('the flags of "covey %s" in deploy/ exist', async (name) => {
  const used = COMMANDS.filter((words) => words[1] === name).flatMap((words) => words.join(' ').match(/--[a-z-]+/g));
  const { stdout } = await covey([name, '--help']);
  expect(stdout).toContain(`Usage: covey ${name}`);
  expect(stdout.match(/(?<=^ {2})--[a-z-]+/gm)).toEqual(expect.arrayContaining(used));
});
