import { execFileSync, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { copyFileSync, cpSync, existsSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { extname, join } from 'node:path';
import { gzipSync } from 'node:zlib';
import * as esbuild from 'esbuild';
import * as vite from 'vite';
import { expect, onTestFinished, test } from 'vitest';
import { parse } from 'yaml';
import { callAdmin } from '../../server/access/admin-client.js';
import { total } from '../../shared/math.js';
import { packagePath } from '../../shared/node/files.js';
import { launch } from '../support/browser.js';
import { covey } from '../support/cli.js';
import { serve } from '../support/federation.js';
import { fruitCsv, scratch } from '../support/files.js';

// The Vite example, as an app of its own that has installed the packed release.
const app = scratch({ 'package.json': '{"private": true, "type": "module"}' });
const env = Object.fromEntries(Object.entries(process.env).filter(([name]) => !name.startsWith('npm_')));
const npm = (cwd, ...args) =>
  execFileSync('npm', [...args, '--ignore-scripts', '--silent'], { cwd, env, encoding: 'utf8' }).trim();
npm(app, 'install', join(app, npm(packagePath(), 'pack', '--pack-destination', app)));
// What works without the pruned files also works with them.
execFileSync(join(app, 'node_modules', '.bin', 'covey'), ['prune']);
for (const name of ['index.html', 'main.js', 'vite.config.js'])
  copyFileSync(packagePath('examples', 'vite', name), join(app, name));

/** A smaller size means that the measurement missed some scripts. */
const MIN_BYTES = 50_000;
const MAX_BYTES = 250_000;

/** The gzipped size of some scripts, and of all that they import before they can run. */
function measureInitialBytes(folder, entries) {
  const needed = new Set(entries);
  for (const name of needed)
    for (const [, imported] of readFileSync(join(folder, name), 'utf8').matchAll(
      /(?:from|import)\s*["'`]\.\/([\w.-]+\.js)["'`]/g,
    ))
      needed.add(imported);
  return total([...needed].map((name) => gzipSync(readFileSync(join(folder, name))).length));
}

async function serveFolder(folder) {
  const types = { '.html': 'text/html', '.js': 'text/javascript', '.wasm': 'application/wasm' };
  const server = createServer(({ url }, response) => {
    const path = join(folder, url === '/' ? 'index.html' : url);
    if (existsSync(path)) response.writeHead(200, { 'content-type': types[extname(path)] }).end(readFileSync(path));
    else response.writeHead(404).end();
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  return `http://127.0.0.1:${server.address().port}`;
}

/** The page trains with a server of another origin, and then predicts after a reload with that server gone. */
async function expectToWork(origin) {
  const job = parse(readFileSync(packagePath('examples', 'edge.yaml'), 'utf8'));
  const server = await serve({ ...job, rounds: 4, clients: { count: 1 } }, { allowOrigins: [origin] });
  const page = await (await launch()).open(origin);
  await page.fill(
    '[name=invitation]',
    (await callAdmin(server.out, 'Invite', { uses: 1, validSeconds: 600, forBrowser: true })).invitation,
  );
  await page.click('[type=submit]');
  await page.getByText(/Finished|Error/).waitFor();
  await server.close();
  expect(await page.textContent('#log')).toContain('Finished');
  await page.reload();
  await page.click('#predict');
  await page.getByText(/The machine is|Error/).waitFor();
  expect(await page.textContent('#log')).toContain('The machine is worn.');
  expect(page.errors).toEqual([]);
}

test('with Vite it builds with no warning of Node, is small, and works', async () => {
  const warnings = [];
  const customLogger = {
    ...vite.createLogger('silent'),
    warn: (text) => warnings.push(text),
    warnOnce: (text) => warnings.push(text),
  };
  await vite.build({ root: app, customLogger, logLevel: 'warn' });
  expect(warnings.filter((text) => /externali[sz]ed|node:/.test(text))).toEqual([]);
  const assets = join(app, 'dist', 'assets');
  const entries = readdirSync(assets).filter((name) => /^(index|worker)-.*\.js$/.test(name));
  const bytes = measureInitialBytes(assets, entries);
  console.info(`Vite: ${bytes} bytes up front`);
  expect(entries).toHaveLength(2);
  expect(readdirSync(assets).filter((name) => name.endsWith('.wasm'))).toHaveLength(1);
  expect(bytes).toBeGreaterThan(MIN_BYTES);
  expect(bytes).toBeLessThan(MAX_BYTES);
  await expectToWork(await serveFolder(join(app, 'dist')));
});

test("it works under Vite's development server too", async () => {
  const server = await vite.createServer({ root: app, logLevel: 'error', server: { host: '127.0.0.1', port: 0 } });
  onTestFinished(() => server.close());
  await expectToWork((await server.listen()).resolvedUrls.local[0].slice(0, -1));
});

/** Bundles a script as `main.js`, with the worker and its WebAssembly beside it. Gives esbuild's warnings. */
async function buildWithEsbuild(main, outdir) {
  const { warnings } = await esbuild.build({
    absWorkingDir: app,
    entryPoints: { main, worker: 'covey-fl/client/worker' },
    outdir,
    bundle: true,
    splitting: true,
    minify: true,
    format: 'esm',
    platform: 'browser',
  });
  copyFileSync(
    join(app, 'node_modules', 'onnxruntime-web', 'dist', 'ort-wasm-simd-threaded.wasm'),
    join(outdir, 'ort-wasm-simd-threaded.wasm'),
  );
  return warnings;
}

test('with esbuild it builds with no shim, is small, and works', async () => {
  const outdir = join(app, 'built');
  const warnings = await buildWithEsbuild('main.js', outdir);
  copyFileSync(join(app, 'index.html'), join(outdir, 'index.html'));
  const bytes = measureInitialBytes(outdir, ['main.js', 'worker.js']);
  console.info(`esbuild: ${bytes} bytes up front`);
  expect(warnings).toEqual([]);
  expect(bytes).toBeGreaterThan(MIN_BYTES);
  expect(bytes).toBeLessThan(MAX_BYTES);
  await expectToWork(await serveFolder(outdir));
});

test('a page trains on the examples that it stored before a reload, and can clear them', async () => {
  const outdir = join(app, 'storing');
  writeFileSync(
    join(app, 'expose.js'),
    "import { createClient } from 'covey-fl/client'; window.createClient = createClient;",
  );
  await buildWithEsbuild('expose.js', outdir);
  writeFileSync(join(outdir, 'index.html'), '<script type="module" src="main.js"></script>');
  const origin = await serveFolder(outdir);
  const job = { rounds: 1, clients: { count: 1 }, data: { testFraction: 0 } };
  const server = await serve(job, { allowOrigins: [origin] });
  const { invitation } = await callAdmin(server.out, 'Invite', { uses: 1, validSeconds: 600, forBrowser: true });
  const page = await (await launch()).open(origin);
  const options = { state: 'app', backend: 'cpu', maxStoredExamples: 100 };

  await page.evaluate(async (options) => {
    const client = window.createClient(options);
    for (let i = 0; i < 150; i++) client.add([{ features: Float32Array.of(i), label: i % 2 ? 'odd' : 'even' }]);
    await client.close();
  }, options);
  await page.reload();
  const trainedOn = await page.evaluate(
    async ([options, invitation]) => {
      const client = window.createClient(options);
      const counts = [];
      await client.join(invitation, { approve: ({ examples }) => counts.push(examples) > 0 });
      await client.clearExamples();
      return counts;
    },
    [options, invitation],
  );
  expect(trainedOn).toEqual([100]);

  await page.reload();
  const warning = await page.evaluate(
    ([options, invitation]) =>
      new Promise((resolve) => {
        const client = window.createClient(options);
        client.on('warning', resolve);
        client.join(invitation);
      }),
    [options, invitation],
  );
  expect(warning.message).toContain('The client has no data');
  expect(page.errors).toEqual([]);
});

test.each([
  ['a browser', { module: 'esnext', moduleResolution: 'bundler', customConditions: ['browser'] }],
  ['Node', { module: 'nodenext' }],
])('its types pass a strict project for %s, and catch mistakes', (_, options) => {
  const strict = {
    strict: true,
    exactOptionalPropertyTypes: true,
    noUncheckedIndexedAccess: true,
    skipLibCheck: false,
  };
  const compilerOptions = { ...strict, ...options, target: 'es2022', lib: ['es2022', 'dom'], types: [], noEmit: true };
  writeFileSync(join(app, 'tsconfig.json'), JSON.stringify({ compilerOptions, files: ['typed.ts'] }));
  writeFileSync(
    join(app, 'typed.ts'),
    `import { CoveyError, createClient } from 'covey-fl/client';
    const client = createClient({ state: 'a', data: new File([], 'a.csv') });
    client.on('accepted', ({ round, seconds }) => round + seconds);
    // @ts-expect-error There is no such event.
    client.on('acepted', () => {});
    // @ts-expect-error This event has no round.
    client.on('disconnected', ({ round }) => round);
    await client.join('', { signal: AbortSignal.abort(), approve: ({ fields }) => fields.every(({ seen }) => seen !== 'own') }).catch((error) => error instanceof CoveyError && error.code);
    export const label: string | undefined = (await client.predict([[1, 2], { a: 1 }]))[0]?.label;`,
  );
  expect(
    spawnSync(process.execPath, [packagePath('node_modules', 'typescript', 'bin', 'tsc')], {
      cwd: app,
      encoding: 'utf8',
    }),
  ).toMatchObject({ stdout: '', status: 0 });
});

test('a Node app that has left out WebGPU and WebAssembly still trains', async () => {
  for (const name of ['webgpu', 'onnxruntime-web']) rmSync(join(app, 'node_modules', name), { recursive: true });
  const { address } = await serve({ rounds: 1, clients: { count: 1 } });
  cpSync(
    scratch({
      'rows.csv': fruitCsv(30, 1),
      'app.js': `
    import { createClient } from 'covey-fl/client';
    const client = createClient({ state: 'state', data: 'rows.csv' });
    client.on('engine', ({ device }) => console.log(device));
    await client.join('${address}');`,
    }),
    app,
    { recursive: true },
  );
  expect(await covey([], { main: 'app.js', cwd: app })).toMatchObject({
    status: 0,
    stdout: expect.stringMatching(/^ONNX Runtime [\d.]+\n$/),
  });
});
