// Reads the files in deploy/, so that tests run the commands that those hold.
import { readFileSync } from 'node:fs';
import { parse } from 'yaml';
import { packagePath } from '../../shared/node/files.js';

const read = (...path) => readFileSync(packagePath('deploy', ...path), 'utf8');

const parseAssignments = (lines) => Object.fromEntries(lines.map((line) => line.split(/=(.*)/, 2)));

/** A service's settings, with those of the drop-in that all of Covey's services share. */
export function readUnit(name) {
  const text = read('systemd', name) + read('systemd', 'covey-.service.d', 'hardening.conf');
  return parseAssignments(text.match(/^\w+=.*/gm));
}

/** A unit's command and environment. As in systemd, `$NAME` gives any number of words, and `${NAME}` just one. */
export function expandUnitCommand(unit, settings = {}) {
  const env = { ...parseAssignments(unit.Environment?.split(' ') ?? []), ...settings };
  const command = unit.ExecStart.split(' ').flatMap((word) =>
    /^\$\w+$/.test(word)
      ? (env[word.slice(1)].match(/\S+/g) ?? [])
      : word.replace(/\$\{(\w+)\}/g, (_, name) => env[name]),
  );
  return { command, env };
}

/** The build stage's shell commands, and how the image runs. */
export function readDockerfile() {
  const [, buildStage, image] = read('Dockerfile')
    .replaceAll('\\\n', '')
    .split(/^FROM /m);
  const getArgument = (instruction) => new RegExp(`^${instruction} (.*)`, 'm').exec(image)[1];
  return {
    nodeVersion: /^node:(\d+)/.exec(image)[1],
    buildCommands: [...buildStage.matchAll(/^RUN (.*)/gm)].map(([, command]) => command),
    copiedFiles: [...image.matchAll(/^COPY --from=build (.*) \S+$/gm)].flatMap(([, paths]) => paths.split(' ')),
    env: parseAssignments(getArgument('ENV').split(' ')),
    volume: getArgument('VOLUME'),
    workdir: getArgument('WORKDIR'),
    command: [...JSON.parse(getArgument('ENTRYPOINT')), ...JSON.parse(getArgument('CMD'))],
    healthcheck: JSON.parse(getArgument('HEALTHCHECK').split(' CMD ')[1]),
  };
}

/** Compose takes `$$` for a dollar sign. */
export const readComposeServices = () => parse(read('compose.yaml').replaceAll('$$', '$'), { merge: true }).services;
