import { mkdirSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { packagePath } from '../../shared/node/files.js';
import { start } from '../support/cli.js';
import { fruitCsv, scratch } from '../support/files.js';
import { hasNamespaces, host } from '../support/namespaces.js';
import { installDeno, installRuntime, QUIET_RUNTIMES } from '../support/runtimes.js';

const RUNTIMES = [
  { name: 'Node 20', reports: /^node 20\./, command: () => [installRuntime('nodejs', '20', 'node')] },
  { name: 'Node 24', reports: /^node 24\./, command: () => [installRuntime('nodejs', '24', 'node')] },
  { name: 'Deno', reports: /^deno 2\./, command: () => [installDeno(), 'run', '--allow-all'] },
  { name: 'Bun', reports: /^bun 1\./, command: () => [installRuntime('bun', '1.3'), '--no-install'] },
];

/** It never closes its last client, so it exits only if an idle worker lets it. */
const APP = `
import { readFileSync } from 'node:fs';
import { CoveyError, createClient } from 'covey-fl/client';

const [invitation] = process.argv.slice(2);
const rows = readFileSync('fruit.csv', 'utf8').trim().split('\\n').slice(1).map((line) => line.split(','));
const options = { state: 'state', backend: 'cpu', maxStoredExamples: 100 };
const seen = { runtime: ['bun', 'deno', 'node'].filter((name) => process.versions[name]).map((name) => name + ' ' + process.versions[name])[0] };

// Deno and Bun do not say that an app is idle while its top level awaits.
async function main() {
  const empty = createClient(options);
  seen.withNoData = await empty.join(invitation).catch((error) => error instanceof CoveyError && error.message);
  empty.add(rows.map((cells) => ({ features: Float32Array.from(cells.slice(0, 3), Number), label: cells[3] })));
  await empty.close();

  const client = createClient(options);
  client.on('engine', ({ device }) => { seen.device = device; });
  await client.join(invitation);
  seen.labels = (await client.predict([[180, 0.004, 0], Float32Array.of(60, 0.05, 0)])).map(({ label }) => label);
  console.log(JSON.stringify(seen));
}
main();
`;

const JOB =
  'rounds: 2\nmodel: linear\nclients: { count: 1 }\ntrain: { epochs: 3, batchSize: 8, optimizer: { lr: 0.05 } }';

describe.runIf(hasNamespaces)('an app that uses the SDK', () => {
  test.each(RUNTIMES)('trains over TLS, predicts and exits under $name', async ({ command, reports }) => {
    const cwd = scratch({
      'package.json': '{"type": "module", "dependencies": {"covey-fl": "*"}}',
      'app.js': APP,
      'job.yaml': JOB,
      'fruit.csv': fruitCsv(120, 1),
    });
    mkdirSync(join(cwd, 'node_modules'));
    symlinkSync(packagePath(), join(cwd, 'node_modules', 'covey-fl'));
    const runtime = command();
    const { inside } = await host();
    const flags = ['--out', 'run', '--listen', '0.0.0.0:7433', '--backend', 'cpu'];
    const server = start(['server', 'job.yaml', ...flags], { cwd, inside });
    await server.sees(/Listening on/);
    const invited = await start(['invite', '--server', 'run', '--address', '127.0.0.1:7433'], { cwd, inside }).exited;
    const [invitation] = /covey:\/\/\S+/.exec(invited.stdout);

    const app = await start([invitation], {
      cwd,
      inside,
      runtime,
      main: 'app.js',
      env: { ...QUIET_RUNTIMES, HOME: cwd },
    }).exited;

    expect(app.stderr).toBe('');
    expect(app.status).toBe(0);
    expect(JSON.parse(app.stdout)).toEqual({
      runtime: expect.stringMatching(reports),
      withNoData: expect.stringContaining('The client has no data'),
      device: expect.stringMatching(/^ONNX Runtime [\d.]+$/),
      labels: ['apple', 'lime'],
    });
    expect((await server.exited).status).toBe(0);
  });
});
