import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:https';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { expect, onTestFinished, test } from 'vitest';
import { packagePath } from '../../shared/node/files.js';
import { testAuthority } from '../support/browser.js';
import { covey, start } from '../support/cli.js';
import { serve } from '../support/federation.js';
import { fruitCsv, scratch } from '../support/files.js';
import { hasNamespaces, host } from '../support/namespaces.js';
import { httpProxy, NO_PROXY_SETTINGS } from '../support/proxy.js';
import { ensureClientPython } from '../support/python.js';

const PROXY_URL = 'http://ann:p%40ss@10.88.0.1:3128';

/**
 * Three networks in a row: the centre, a gateway that routes nothing and runs the proxy, and a hospital. The server and
 * two sites are running at the centre, and wait for a third.
 */
async function startFederation() {
  const centre = await host();
  const gateway = await host(centre);
  const hospital = await host(centre);
  centre.sh(`ip link add name wan type veth peer name outside netns ${gateway.pid}
    ip address add 10.77.0.1/24 dev wan; ip link set wan up`);
  gateway.sh(`ip link add name inside type veth peer name lan netns ${hospital.pid}
    ip address add 10.77.0.2/24 dev outside; ip link set outside up
    ip address add 10.88.0.1/24 dev inside; ip link set inside up`);
  hospital.sh('ip address add 10.88.0.2/24 dev lan; ip link set lan up');

  const cwd = scratch({
    'job.yaml': 'rounds: 3\ndata: { label: fruit }\nclients: { count: 3, quorum: 3 }',
    ...Object.fromEntries(['north', 'south', 'west'].map((name) => [`${name}.csv`, fruitCsv(100, name)])),
  });
  const on = ({ inside }, env) => ({ cwd, inside, env: { XDG_STATE_HOME: join(cwd, 'state'), ...env } });
  const proxy = start(['10.88.0.1', '3128', 'ann:p@ss', '10.77.0.1=10.77.0.1'], {
    ...on(gateway),
    main: packagePath('test', 'support', 'http-proxy.mjs'),
  });
  const server = start(
    ['server', 'job.yaml', '--out', 'run', '--listen', '10.77.0.1:7433', '--backend', 'cpu', '--json'],
    on(centre),
  );
  await Promise.all([proxy.sees(/Listening/), server.sees(/Listening/)]);
  // The centre has no route to the proxy, and needs none for its own address.
  const invitation = (await covey(['invite', '--uses', '3'], on(centre, { HTTPS_PROXY: PROXY_URL }))).stdout.trim();
  expect(invitation).toMatch(/^covey:\/\/10\.77\.0\.1:7433\/[\w-]{43}\//);
  const client = (name, machine, env) =>
    start(['client', invitation, '--data', `${name}.csv`, '--backend', 'cpu', '--json'], on(machine, env));
  client('north', centre);
  client('south', centre);

  async function expectFinished() {
    const { status, events } = await server.exited;
    expect(status).toBe(0);
    expect(events.filter(({ clients }) => clients === 3)).toHaveLength(3);
    expect(proxy.output.stdout).toContain('CONNECT 10.77.0.1:7433 allowed');
  }
  return { cwd, hospital, invitation, client, expectFinished };
}

test.runIf(hasNamespaces)('a three-site TLS run finishes with one site behind an authenticating proxy', async () => {
  const { cwd, hospital, client, expectFinished } = await startFederation();

  const direct = client('west', hospital, { HTTPS_PROXY: PROXY_URL, NO_PROXY: '10.77.0.0/16' });
  await direct.sees(/No connection: 10\.77\.0\.1:7433 cannot be reached/);
  direct.signalAll('SIGKILL');
  await direct.exited;

  const refused = await client('west', hospital, { HTTPS_PROXY: PROXY_URL.replace('p%40ss', 'guess') }).exited;
  expect(refused.status).toBe(2);
  expect(refused.stderr).toContain('the proxy http://10.88.0.1:3128 (HTTPS_PROXY) did not accept');
  expect(refused.stderr).not.toContain('guess');

  const { done } = await client('west', hospital, { HTTPS_PROXY: PROXY_URL }).exited;
  expect(readFileSync(done.modelPath)).toEqual(readFileSync(join(cwd, 'run', 'model.safetensors')));
  await expectFinished();
});

/** It changes no weight, and prints how many tensors the final model has. */
const PYTHON_SITE = `
import sys
from covey_client import Data, Trained, join
data = Data.table(["grams", "acid", "noise"], [[90, 1, 0], [60, 2, 1]], ["apple", "lime"])
print(len(join(sys.argv[1], data=data, train=lambda task: Trained(task.weights, rows=2, loss=0), state=sys.argv[2])))`;

async function runPythonSite(invitation, { inside = [], env }) {
  const python = ensureClientPython();
  const [program, ...args] = [...inside, python, '-B', '-c', PYTHON_SITE, invitation, scratch()];
  const child = spawn(program, args, {
    env: { ...process.env, ...NO_PROXY_SETTINGS, PYTHONPATH: packagePath('python'), ...env },
  });
  onTestFinished(() => child.kill('SIGKILL'));
  const [stdout, stderr] = await Promise.all([text(child.stdout), text(child.stderr)]);
  expect(Number(stdout), stderr).toBeGreaterThan(0);
}

test.runIf(hasNamespaces)('so does one in which that site is in Python', async () => {
  const { hospital, invitation, expectFinished } = await startFederation();
  await runPythonSite(invitation, { inside: hospital.inside, env: { HTTPS_PROXY: PROXY_URL } });
  await expectFinished();
});

test.each(['ca', 'plain'])('a Python site joins through a proxy with the trust "%s"', async (trust) => {
  const tls = await testAuthority();
  const server = await serve({ rounds: 1, clients: { count: 1 } }, trust === 'ca' ? { tls } : { plaintext: true });
  const proxy = await httpProxy();
  const address = server.address.replace('127.0.0.1', 'covey.test');
  const flags = ['--server', server.out, '--address', address, ...(trust === 'ca' ? ['--no-pin'] : [])];
  const invitation = (await covey(['invite', ...flags])).stdout.trim();
  expect(invitation).toContain(`/${trust}/`);
  await runPythonSite(invitation, { env: { ALL_PROXY: proxy.url, SSL_CERT_FILE: tls.ca } });
});

test('gRPC calls and HTTPS requests go through a proxy that itself speaks TLS', async () => {
  const paths = await testAuthority();
  const tls = { cert: readFileSync(paths.cert), key: readFileSync(paths.key) };
  const proxy = await httpProxy({ tls });
  const env = { ...NO_PROXY_SETTINGS, HTTPS_PROXY: proxy.url, NODE_EXTRA_CA_CERTS: paths.ca };

  const server = await serve({});
  const copy = join(scratch(), 'admin.json');
  writeFileSync(copy, readFileSync(join(server.out, 'admin.json'), 'utf8').replace('127.0.0.1', 'covey.test'));
  expect((await covey(['sites', '--server', copy], { env })).stdout).toContain('No site has enrolled');
  const untrusted = await covey(['sites', '--server', copy], { env: { ...env, NODE_EXTRA_CA_CERTS: '' } });
  expect(untrusted.stderr).toContain('gave no working connection');

  const endpoint = createServer(tls, (_, response) => response.writeHead(404).end()).listen(0, '127.0.0.1');
  onTestFinished(() => endpoint.close().closeAllConnections());
  await once(endpoint, 'listening');
  const llm = JSON.stringify({ url: `https://covey.test:${endpoint.address().port}/v1`, model: 'm', remote: true });
  const { stderr } = await covey(['anonymize', '--llm', llm, 'I am 40.', '--no-entities'], { env });
  expect(stderr).toContain('answered with status 404');
});

test("a simulation's workers ignore the proxy", async () => {
  const proxy = await httpProxy();
  const cwd = scratch({
    'job.yaml': 'rounds: 1\ndata: { path: rows.csv }\nclients: { count: 2 }',
    'rows.csv': fruitCsv(60, 1),
  });
  const env = { ...NO_PROXY_SETTINGS, ALL_PROXY: proxy.url };
  const { status, stderr } = await covey(['simulate', 'job.yaml', '--workers', '2', '--backend', 'cpu'], { cwd, env });
  expect(status, stderr).toBe(0);
  expect(proxy.requests).toEqual([]);
});
