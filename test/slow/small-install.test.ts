// The installs that leave the optional packages out.
import { copyFileSync, existsSync, lstatSync, readdirSync, readFileSync, renameSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { total } from '../../shared/math.js';
import { packagePath } from '../../shared/node/files.js';
import { covey, sets, start } from '../support/cli.js';
import { fruitCsv, scratch } from '../support/files.js';
import { createApp, getTarball, run } from '../support/installed-package.js';
import { hasNamespaces, host } from '../support/namespaces.js';

const SQLITE_BINARY = `@libsql/linux-${process.arch}-gnu`;
const MAX_BYTES = 120e6;

const getCommand = (app) => join(app, 'node_modules', 'covey-fl', 'dist', 'cli', 'main.js');

function install(engine) {
  const app = createApp();
  run(app, 'npm', 'install', '--omit=optional', '--ignore-scripts', getTarball(), engine, SQLITE_BINARY);
  run(app, process.execPath, getCommand(app), 'prune');
  return app;
}

function measureBytes(app) {
  const folder = join(app, 'node_modules');
  const entries = readdirSync(folder, { recursive: true }).map((name) => lstatSync(join(folder, name)));
  const bytes = total(entries.filter((entry) => entry.isFile()).map(({ size }) => size));
  console.info(`${bytes} bytes in files, and ${512 * total(entries.map(({ blocks }) => blocks))} on disk`);
  return bytes;
}

/** Runs the edge example in the app, against a full install's server and over TLS. Gives the server's last event. */
async function trainEdgeApp(app) {
  copyFileSync(packagePath('examples', 'edge-app.mjs'), join(app, 'app.mjs'));
  const options = { cwd: scratch(), inside: (await host()).inside };
  const flags = ['--out', 'run', '--invite-only', '--backend', 'cpu', '--json', ...sets({ 'clients.count': 1 })];
  const server = start(['server', packagePath('examples', 'edge.yaml'), ...flags], options);
  await server.sees(/Listening on/);
  const invitation = (await covey(['invite', '--server', 'run'], options)).stdout.trim();

  const site = await covey([invitation, 'pump'], { ...options, cwd: app, main: 'app.mjs' });
  expect(site).toMatchObject({ status: 0, stderr: '' });
  expect(site.stdout).toContain('trained in round 30');
  expect(site.stdout).toContain('the machine is worn');
  return (await server.exited).done;
}

describe.runIf(hasNamespaces)('the install for a CPU-only edge app', () => {
  let app: string;
  beforeAll(() => {
    app = install('onnxruntime-node');
    writeFileSync(join(app, 'fruit.csv'), fruitCsv(30, 1));
    writeFileSync(join(app, 'job.yaml'), 'rounds: 1');
  });
  const runCommand = async (...args) => covey(args, { cwd: app, main: getCommand(app), inside: (await host()).inside });

  function hidePackage(name) {
    const folder = join(app, 'node_modules', name);
    renameSync(folder, `${folder}-hidden`);
    onTestFinished(() => renameSync(`${folder}-hidden`, folder));
  }

  test('is small', () => {
    expect(measureBytes(app)).toBeLessThan(MAX_BYTES);
  });

  test('trains and predicts', async () => {
    expect((await trainEdgeApp(app)).metrics.accuracy).toBeGreaterThan(0.8);
  });

  test('has the native engine, and lacks every other optional package', async () => {
    const { optionalDependencies } = JSON.parse(readFileSync(packagePath('package.json'), 'utf8'));
    const others = Object.keys(optionalDependencies).filter((name) => name !== 'onnxruntime-node');
    const { status, events } = await runCommand('doctor', '--json');
    expect(status).toBe(0);
    expect(events.slice(-3)).toMatchObject([
      { check: 'packages', status: 'note', detail: expect.stringContaining(others.join(', ')) },
      { check: 'cpu', status: 'ok', detail: expect.stringMatching(/^ONNX Runtime [\d.]+$/) },
      { check: 'webgpu', status: 'note', detail: expect.stringContaining('npm install "webgpu@') },
    ]);
  });

  const SERVER = ['server', '--out', 'hub'];
  const CLIENT = ['client', '127.0.0.1:7433', '--data', 'fruit.csv', '--state', 'site'];

  test.each([
    ['selfsigned', SERVER],
    ['pino', [...SERVER, '--plaintext', '--log', 'log.jsonl']],
    ['pg', [...SERVER, '--database', 'postgres://127.0.0.1/covey', '--blobs', 's3://covey/a']],
    ['webgpu', [...CLIENT, '--backend', 'webgpu']],
    ['sharp', ['stats', 'photos']],
  ])('names %s when a command needs it', async (name, args) => {
    const webp = 'RIFF\0\0\0\0WEBPVP8 ';
    if (name === 'sharp') renameSync(scratch({ 'a/1.webp': webp, 'b/1.webp': webp }), join(app, 'photos'));
    const { status, stderr } = await runCommand(...args);
    expect(stderr).toContain(`npm install "${name}@`);
    expect(status).toBe(2);
  });

  test.each([SQLITE_BINARY, 'onnxruntime-node'])('names %s if that was left out too', async (name) => {
    hidePackage(name);
    const { status, stderr } = await runCommand(...CLIENT, '--backend', 'cpu');
    expect(stderr).toContain(`npm install "${name}@`);
    expect(status).toBe(2);
  });

  test('as a server, names the packages for browsers and for Prometheus', async () => {
    const { inside } = await host();
    const options = { cwd: app, main: getCommand(app), inside };
    await start([...SERVER, '--plaintext'], options).sees(/Listening on/);
    const invited = await covey(['invite', '--browser', '--server', 'hub'], options);
    expect(invited.stderr).toMatch(/npm install .*"@connectrpc\/connect-node@.*"onnxruntime-web@/);

    const [{ metricsUrl, token }] = (await covey(['dashboard', '--server', 'hub', '--json'], options)).events;
    const scrape = `fetch('${metricsUrl}', { headers: { authorization: 'Bearer ${token}' } }).then((r) => r.text()).then(console.log)`;
    const scraped = await covey([scrape], { ...options, main: '--eval' });
    expect(scraped.stdout).toContain('npm install "prom-client@');
  });
});

test.runIf(hasNamespaces && !process.env.CI)('with WebAssembly as its only engine it trains too', async () => {
  const app = install('onnxruntime-web');
  expect(existsSync(join(app, 'node_modules', 'onnxruntime-node'))).toBe(false);
  expect(measureBytes(app)).toBeLessThan(MAX_BYTES);
  expect((await trainEdgeApp(app)).metrics.accuracy).toBeGreaterThan(0.8);
});
