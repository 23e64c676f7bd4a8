// Runs the commands of the files in deploy/. Bubblewrap stands in for Docker and for systemd: each command is the first
// process of its namespace, has no privileges, and can write only to its volumes and /tmp.
import { execFileSync } from 'node:child_process';
import { cpSync, readdirSync, readFileSync, renameSync, symlinkSync, writeFileSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { setTimeout as delay } from 'node:timers/promises';
import { beforeAll, describe, expect, test } from 'vitest';
import { packagePath } from '../../shared/node/files.js';
import { start } from '../support/cli.js';
import { fruitCsv, scratch } from '../support/files.js';
import { run } from '../support/installed-package.js';
import { hasNamespaces, host } from '../support/namespaces.js';
import { installRuntime } from '../support/runtimes.js';
import { expandUnitCommand, readComposeServices, readDockerfile, readUnit } from '../support/service-files.js';

const dockerfile = readDockerfile();
const services = readComposeServices();
const UNITS = packagePath('deploy', 'systemd');
const JOB =
  'rounds: 3\nmodel: linear\nclients: { count: 1 }\ntrain: { epochs: 3, batchSize: 8, optimizer: { lr: 0.05 } }';

/** The folders that every sandbox has, by their paths in it. */
const system = {};
let bwrap: string;

/** Runs the Dockerfile's build stage on a copy of the project, and gives what the image keeps of it. */
function buildImage(node) {
  const ignored = readFileSync(packagePath('.dockerignore'), 'utf8').split('\n');
  const context = scratch();
  for (const name of readdirSync(packagePath()).filter((name) => !ignored.includes(name)))
    cpSync(packagePath(name), join(context, name), { recursive: true });
  for (const command of dockerfile.buildCommands) run(context, 'sh', '-ec', `PATH=${dirname(node)}:$PATH; ${command}`);
  const image = scratch();
  for (const path of dockerfile.copiedFiles) renameSync(join(context, basename(path)), join(image, basename(path)));
  console.info(run(image, 'du', '--summarize', '--apparent-size', '--si').stdout);
  return image;
}

function prepareSystem() {
  bwrap = installRuntime('bubblewrap', '0.11', 'bwrap');
  const node = installRuntime('nodejs', dockerfile.nodeVersion, 'node');
  const postgres = installRuntime('postgresql', /:(\d+)/.exec(services.database.image)[1], 'postgres');
  const weed = installRuntime('seaweedfs', services.blobs.image.split(':')[1], 'weed');
  const bin = scratch();
  const programs = [node, weed, ...['postgres', 'initdb', 'pg_isready'].map((name) => join(dirname(postgres), name))];
  for (const program of programs) {
    symlinkSync(program, join(bin, basename(program)));
    system[dirname(dirname(program))] = dirname(dirname(program));
  }
  symlinkSync('/opt/covey/dist/cli/main.js', join(bin, 'covey'));
  system['/usr/local/bin'] = bin;
  system['/opt/covey'] = buildImage(node);
  system['/etc'] = scratch({
    hosts: '127.0.0.1 localhost database blobs\n',
    passwd: 'service:x:1000:1000::/nonexistent:/bin/sh\n',
  });
}

function startSandboxed(machine, [program, ...args], { env = {}, readable = {}, writable = {}, cwd = '/' } = {}) {
  const bind = (flag, folders) => Object.entries(folders).flatMap(([path, source]) => [flag, source, path]);
  const variables = { PATH: '/usr/local/bin:/usr/bin', HOME: '/nonexistent', ...env };
  const runtime = [
    bwrap,
    ...'--unshare-user --uid 1000 --gid 1000 --unshare-pid --as-pid-1 --die-with-parent --clearenv'.split(' '),
    ...'--proc /proc --dev /dev --tmpfs /tmp'.split(' '),
    ...['/usr', '/bin', '/lib', '/lib64', '/sys'].flatMap((path) => ['--ro-bind-try', path, path]),
    ...bind('--ro-bind', { ...system, ...readable }),
    ...bind('--bind', writable),
    ...Object.entries(variables).flatMap((variable) => ['--setenv', ...variable]),
    ...['--remount-ro', '/', '--chdir', cwd],
  ];
  const started = start(args, { inside: machine.inside, runtime, main: program });
  return {
    ...started,
    /** Sends SIGTERM to the first process alone. */
    stop() {
      const [first] = readFileSync(`/proc/${started.pid}/task/${started.pid}/children`, 'utf8').split(' ');
      process.kill(Number(first), 'SIGTERM');
      return started.exited;
    },
  };
}

async function expectSuccess(started) {
  const result = await started.exited;
  expect(result.status, result.stderr).toBe(0);
  return result;
}

async function waitUntilHealthy(service, startCheck) {
  let ended: { stderr: string } | undefined;
  service.exited.then((result) => {
    ended = result;
  });
  while ((await startCheck().exited).status !== 0) {
    expect(ended?.stderr).toBeUndefined();
    await delay(1000);
  }
}

/** Starts the Compose file's two storage services, and gives the folder of secrets once both are healthy. */
async function startStorage(machine) {
  const secrets = scratch({ 'database-password': 'for-the-database\n', 'blobs-key': 'for-the-blobs\n' });
  const optionsOf = (name) => ({
    env: services[name].environment,
    readable: { '/run/secrets': secrets },
    writable: { [services[name].volumes[0].split(':')[1]]: scratch() },
  });
  // A stand-in for the entry point of PostgreSQL's image.
  const initialize = `cd /var/lib/postgresql
    initdb data --username "$POSTGRES_USER" --pwfile "$POSTGRES_PASSWORD_FILE" --auth scram-sha-256 --no-sync -E UTF8
    echo "CREATE DATABASE $POSTGRES_USER" | postgres --single -D data postgres
    exec postgres -D data -k /tmp`;
  const database = startSandboxed(machine, ['sh', '-ec', initialize], optionsOf('database'));
  const blobs = startSandboxed(machine, services.blobs.entrypoint, { ...optionsOf('blobs'), cwd: '/data' });
  await waitUntilHealthy(database, () => startSandboxed(machine, services.database.healthcheck.test.slice(1)));
  await waitUntilHealthy(blobs, () => startSandboxed(machine, ['sh', '-c', services.blobs.healthcheck.test[1]]));
  return secrets;
}

/** The system calls of one of systemd's groups, such as `@system-service`. */
const listSystemCalls = (group) =>
  execFileSync('systemd-analyze', ['syscall-filter', group], { encoding: 'utf8', stdio: 'pipe' })
    .match(/(?<=^ +)[@\w-]+$/gm)
    .flatMap((name) => (name.startsWith('@') ? listSystemCalls(name) : name));

/** Makes a service's folders, and gives a function that starts a unit in them. strace refuses the filtered calls. */
function createService(machine, name, readable = {}) {
  const unit = readUnit(name);
  const state = scratch();
  const writable = { [`/var/lib/${unit.StateDirectory}`]: state, [`/var/cache/${unit.CacheDirectory}`]: scratch() };
  const refused = `!${listSystemCalls(unit.SystemCallFilter).map((call) => `?${call}`)}`;
  const filter = ['strace', '-D', '-f', '--seccomp-bpf', '-o', '/dev/null', `--trace=${refused}`];
  filter.push(`--inject=${refused}:error=${unit.SystemCallErrorNumber}`);
  const options = { readable, writable, cwd: unit.WorkingDirectory };
  return {
    state,
    startUnit(settings, unitName = name) {
      const { command, env } = expandUnitCommand(readUnit(unitName), settings);
      return startSandboxed(machine, [...filter, ...command], { ...options, env });
    },
    covey: (...args) => expectSuccess(startSandboxed(machine, ['covey', ...args], options)),
  };
}

describe.runIf(hasNamespaces && !process.env.CI)('the service files', () => {
  beforeAll(prepareSystem);

  test('pass the checks of Compose and of systemd', async () => {
    const compose = installRuntime('docker-compose', '5');
    run(packagePath('deploy'), compose, 'config', '--quiet');

    const machine = await host();
    const analyze = (...args) =>
      startSandboxed(machine, ['systemd-analyze', ...args], {
        readable: { '/units': UNITS },
        writable: { '/run': scratch() },
      });
    const units = readdirSync(UNITS).flatMap((name) => (name.endsWith('.d') ? [] : `/units/${name}`));
    expect((await expectSuccess(analyze('verify', ...units))).stderr).toBe('');
    const serviceUnits = units.filter((name) => name.endsWith('.service'));
    await expectSuccess(analyze('security', '--offline=true', '--threshold=20', ...serviceUnits));
  });

  test("the image's default command serves, is healthy, and ends on SIGTERM", async () => {
    const machine = await host();
    const options = { env: dockerfile.env, writable: { [dockerfile.volume]: scratch() }, cwd: dockerfile.workdir };
    const server = startSandboxed(machine, dockerfile.command, options);
    await server.sees(/Listening on/);
    await expectSuccess(startSandboxed(machine, dockerfile.healthcheck, options));
    expect((await server.stop()).status).toBe(128 + 15);
    expect((await startSandboxed(machine, dockerfile.healthcheck, options).exited).status).toBe(1);
  });

  test("the Compose file's server runs a job, and still has it after a restart with an empty volume", async () => {
    const machine = await host();
    const readable = {
      '/run/secrets': await startStorage(machine),
      '/jobs': scratch({ 'job.yaml': JOB, 'north.csv': fruitCsv(120, 1) }),
    };
    const anonymous = machine.sh("curl --noproxy '*' -so /dev/null -w '%{http_code}' http://127.0.0.1:8333/covey/");
    expect(anonymous).toBe('403');
    const createContainer = () => {
      const writable = { [dockerfile.volume]: scratch() };
      const env = { ...dockerfile.env, ...services.server.environment };
      return (...command) => startSandboxed(machine, command, { env, readable, writable, cwd: dockerfile.workdir });
    };
    const serverCommand = [...services.server.entrypoint, ...services.server.command];

    const exec = createContainer();
    const server = exec(...serverCommand);
    await server.sees(/Listening on/);
    const invitation = (await expectSuccess(exec('covey', 'invite', '--address', '127.0.0.1:7433'))).stdout.trim();
    const site = createContainer()('covey', 'client', invitation, '--data', '/jobs/north.csv', '--once');
    await expectSuccess(exec('covey', 'submit', '/jobs/job.yaml', '--name', 'fruit', '--wait'));
    await expectSuccess(site);
    await server.stop();

    const execAgain = createContainer();
    await execAgain(...serverCommand).sees(/Listening on/);
    const { stdout } = await expectSuccess(execAgain(...dockerfile.healthcheck));
    expect(stdout).toMatch(/fruit +finished/);
  });

  test("the units' server and site run a job through a restart, and exit as their restart rules expect", async () => {
    const machine = await host();
    const credentials = scratch();
    const server = createService(machine, 'covey-server.service', { '/jobs': scratch({ 'job.yaml': JOB }) });
    const site = createService(machine, 'covey-site.service', {
      '/run/credentials': credentials,
      '/srv': scratch({ 'my data.csv': fruitCsv(120, 1) }),
    });
    const siteSettings = { CREDENTIALS_DIRECTORY: '/run/credentials', COVEY_DATA: '/srv/my data.csv' };
    const checkHealth = async () => (await server.startUnit({}, 'covey-server-health.service').exited).status;
    const finalStatus = Number(readUnit('covey-site.service').RestartPreventExitStatus);

    const first = server.startUnit();
    await first.sees(/Listening on/);
    expect(await checkHealth()).toBe(0);
    const invited = await server.covey('invite', '--name', 'north', '--address', '127.0.0.1:7433');
    writeFileSync(join(credentials, 'invitation'), invited.stdout);
    await first.stop();
    expect(await checkHealth()).toBe(1);

    const north = site.startUnit(siteSettings);
    await server.startUnit().sees(/Listening on/);
    await server.covey('submit', '/jobs/job.yaml', '--name', 'fruit', '--wait');
    expect(readdirSync(join(server.state, 'jobs', 'fruit'))).toContain('model.safetensors');

    await server.covey('revoke', 'north');
    expect((await north.exited).status).toBe(finalStatus);
    expect((await server.startUnit({ COVEY_FLAGS: '--lease 5s' }).exited).status).toBe(finalStatus);
  });
});
