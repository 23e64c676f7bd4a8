import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { gunzipSync } from 'node:zlib';
import { expect, test } from 'vitest';
import { packagePath } from '../../shared/node/files.js';
import { testAuthority } from '../support/browser.js';
import { start } from '../support/cli.js';
import { serve, tableOf } from '../support/federation.js';
import { idxFile, scratch } from '../support/files.js';
import { ORACLE, toCsv, writeIdentityModel } from '../support/known-outputs.js';
import { proxy } from '../support/proxy.js';
import { ensureClientPython, invite, run } from '../support/python.js';

const python = ensureClientPython();

test("the package's own tests pass", async () => {
  expect((await run(python, ['-m', 'pytest', '-q', '-p', 'no:cacheprovider', packagePath('python')])).stdout).toMatch(
    /\d+ passed/,
  );
});

const ROWS = 2000;

/** A folder with one site's share of Fashion-MNIST's test images. */
function writeSiteData(index) {
  const read = (kind, header, width) =>
    gunzipSync(
      readFileSync(join(process.env.FASHION_MNIST ?? '/usr/share/datasets/fashion-mnist', `t10k-${kind}-ubyte.gz`)),
    )
      .subarray(header + index * ROWS * width)
      .subarray(0, ROWS * width);
  return scratch({
    'train-images-idx3-ubyte': idxFile([ROWS, 28, 28], read('images-idx3', 16, 784)),
    'train-labels-idx1-ubyte': idxFile([ROWS], read('labels-idx1', 8, 1)),
  });
}

test('a PyTorch site and two Node clients train one LeNet over pinned TLS, through a cut connection', async () => {
  const train = { batchSize: 16, optimizer: { lr: 0.02 } };
  const server = await serve(
    { rounds: 8, model: 'lenet', train, clients: { count: 3, quorum: 3 } },
    { inviteOnly: true },
  );
  const wire = await proxy(server.address);
  const cwd = writeSiteData(0);
  const args = [
    await invite(server, { name: 'torch', address: wire.address }),
    'train-images-idx3-ubyte',
    'train-labels-idx1-ubyte',
  ];
  const site = run(python, [packagePath('examples', 'pytorch_site.py'), ...args], {
    cwd,
    env: { OMP_NUM_THREADS: '1' },
  });
  const invitation = await invite(server, { uses: 2 });
  for (const index of [1, 2])
    start(['client', invitation, '--data', '.', '--name', `node-${index}`, '--state', 'state', '--backend', 'cpu'], {
      cwd: writeSiteData(index),
    });

  await Promise.race([server.sees({ event: 'round', round: 2 }), site]);
  wire.cut();
  const [{ stdout }, { last }] = await Promise.all([site, server.finished]);
  expect(server.matching({ event: 'round', clients: 3 })).toHaveLength(8);
  expect(server.matching({ event: 'joined', clients: 'torch' })).toHaveLength(2);
  // Its score is of the shared model, in PyTorch, on its own images.
  expect(last.clientMetrics.torch.accuracy).toBeGreaterThan(0.65);
  expect(last.metrics.accuracyWorst).toBeGreaterThan(0.65);
  expect(stdout.match(/^round/gm)).toHaveLength(8);
  expect(existsSync(join(cwd, 'lenet.pt'))).toBe(true);
});

/** A site with no PyTorch, which adds 1 to every weight. */
const ADDER = `
import sys
from covey_client import CoveyError, Data, Trained, join
data = Data.table(["a", "b"], [[0, 1], [1, 0]], ["x", "y"])
try:
    train = lambda task: Trained({name: values + 1 for name, values in task.weights.items()}, rows=2, loss=0)
    print(round(float(join(sys.argv[1], data=data, train=train, state="state")["fc2.weight"].mean())))
except CoveyError as error:
    print(type(error).__name__, error)`;

const adder = async (invitation, env) =>
  (await run(python, ['-c', ADDER, invitation], { cwd: scratch(), env })).stdout.trim();

test("a site moves a model of many chunks under an authority's certificate, and refuses what it cannot do or trust", async () => {
  const tls = await testAuthority();
  const server = await serve({ rounds: 3, model: { name: 'mlp', hidden: [900, 900] }, clients: { count: 1 } }, { tls });
  const vouched = await invite(server, { byAuthority: true });
  expect(await adder(vouched)).toContain('is not trusted');
  expect(await adder(await invite(server))).toContain('--no-pin');
  expect(await adder(vouched, { SSL_CERT_FILE: tls.ca })).toBe('3');
  expect(await adder(vouched, { SSL_CERT_FILE: tls.ca })).toContain('already been used');

  const other = await serve({ method: 'scaffold', clients: { count: 3 } });
  expect(await adder(await invite(other, { address: server.address }))).toContain('another fingerprint');
  expect(await adder(await invite(other))).toMatch(/^Unsupported the Python client does not support .*"scaffold"/);
  expect(other.matching({ event: 'declined' })).toMatchObject([{ reason: expect.stringContaining('scaffold') }]);
});

/** A site whose logits and labels are the columns of rows.csv. */
const SCORER = `
import sys
import numpy as np
from covey_client import Data, Score, join
rows = np.loadtxt("rows.csv", delimiter=",", skiprows=1)
logits, labels = rows[:, :-1], rows[:, -1].astype(int)
data = Data.table([f"x{i}" for i in range(logits.shape[1])], logits, labels)
join(sys.argv[1], data=data, train=None, evaluate=lambda task: Score.from_logits(logits, labels), state="state")`;

test.each([
  ['the first class as positive, at a threshold', {}],
  ['the first class as positive, at a threshold', { secureAggregation: true }],
  ['five classes', {}],
])(
  "the sums of Python and Node sites add up to scikit-learn's metrics of %s, with privacy %j",
  async (name, privacy) => {
    const known = ORACLE.cases[name];
    const data = { label: 'y', task: 'classification', testFraction: 0 };
    const model = { from: writeIdentityModel(known) };
    const server = await serve({
      method: 'evaluate',
      model,
      data,
      evaluate: known.options,
      clients: { count: 4 },
      privacy,
    });
    for (const site of 'bc') server.client(site, { data: { train: tableOf(toCsv(known, site), data) } });
    const runScorer = async (site) =>
      run(python, ['-c', SCORER, await invite(server, { name: site })], {
        cwd: scratch({ 'rows.csv': toCsv(known, site) }),
      });
    const [{ last }] = await Promise.all([server.finished, runScorer('a'), runScorer('d')]);
    expect(last.tables.confusion.counts).toEqual(known.confusion);
    for (const [metric, expected] of Object.entries(known.metrics))
      expect(Math.abs(last.metrics[metric] - expected), metric).toBeLessThan(/auc/i.test(metric) ? 0.002 : 1e-6);
  },
);

test('grpcurl lists the services and checks health, in plain text and over TLS', async () => {
  const tls = await testAuthority();
  const { address } = await serve({}, { tls });
  for (const flags of [['-plaintext'], ['-cacert', tls.ca]]) {
    const grpcurl = async (...args) => (await run('grpcurl', [...flags, address, ...args])).stdout;
    expect((await grpcurl('list')).trim().split('\n')).toEqual([
      'covey.v1.AdminService',
      'covey.v1.FederationService',
      'grpc.health.v1.Health',
    ]);
    expect(JSON.parse(await grpcurl('grpc.health.v1.Health/Check'))).toEqual({ status: 'SERVING' });
    expect(await grpcurl('describe', 'covey.v1.FederationService')).toContain('rpc Join');
  }
});
