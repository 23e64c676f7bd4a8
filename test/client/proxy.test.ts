import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { hostname, networkInterfaces } from 'node:os';
import { join } from 'node:path';
import { describe, expect, onTestFinished, test } from 'vitest';
import { createGrpcTransport } from '../../client/node/grpc-transport.js';
import { parseInvitation } from '../../federation/invitation.js';
import { PROTOCOL_VERSION } from '../../federation/wire.js';
import { startRelay } from '../../relay/index.js';
import { callAdmin } from '../../server/access/admin-client.js';
import { packagePath } from '../../shared/node/files.js';
import { findProxy } from '../../shared/node/proxy.js';
import { proxyFetch } from '../../shared/node/proxy-fetch.js';
import { serve, tally, totalOf } from '../support/federation.js';
import { scratch } from '../support/files.js';
import { httpProxy, stubProxyVariables } from '../support/proxy.js';

describe('the proxy variables', () => {
  // The Python client's tests read these too.
  const rules = JSON.parse(readFileSync(packagePath('test', 'fixtures', 'proxy-rules.json'), 'utf8'));

  test.each(rules)('$env lead to $url through $proxy', ({ url, env, proxy }) => {
    expect(findProxy(new URL(url), env)?.origin ?? null).toBe(proxy);
  });

  test("do not apply to this machine's own name and addresses", () => {
    const addresses = Object.values(networkInterfaces()).flatMap((list) =>
      list.filter(({ family }) => family === 'IPv4'),
    );
    for (const host of [hostname(), ...addresses.map(({ address }) => address)])
      expect(findProxy(new URL(`https://${host}`), { HTTPS_PROXY: 'p:1' }), host).toBeUndefined();
  });

  test.each(['http://ann:s3cret/x@p:1', 'http://ann:123#s3cret@p:1', 'socks5://ann:s3cret@p:1'])(
    'refuse %s by name, and do not quote it',
    (value) => {
      const find = () => findProxy(new URL('https://a.example'), { HTTPS_PROXY: value });
      expect(find).toThrow(/^HTTPS_PROXY /);
      expect(find).not.toThrow(/s3cret|123/);
    },
  );
});

/** A server that `covey.test` leads to, which only the proxy can resolve. */
async function serveBehindProxy(options) {
  const server = await serve({ rounds: 1, clients: { count: 2 } }, { method: tally(), inviteOnly: true, ...options });
  const address = server.address.replace('127.0.0.1', 'covey.test');
  const invite = async (terms) =>
    (await callAdmin(server.out, 'Invite', { uses: 1, validSeconds: 60, address, ...terms })).invitation;
  const proxy = await httpProxy();
  stubProxyVariables({ [options?.plaintext ? 'HTTP_PROXY' : 'HTTPS_PROXY']: proxy.url });
  return { server, address, invite, proxy };
}

describe('a site', () => {
  test.each([{}, { plaintext: true }])(
    'joins a server with %j through a proxy, and on loopback without',
    async (options) => {
      const { server, address, invite, proxy } = await serveBehindProxy(options);
      await server.client('a', { address: await invite({ address: server.address }) }).sees({ event: 'connected' });
      expect(proxy.requests).toEqual([]);
      server.client('b', { address: await invite() });
      expect(await totalOf(server)).toBe(11);
      expect(new Set(proxy.requests)).toEqual(new Set([`CONNECT ${address} allowed`]));
    },
  );

  test('still pins the certificate', async () => {
    const { server, invite, proxy } = await serveBehindProxy();
    const invitation = (await invite()).replace(/\/[\w-]{43}\//, `/${'A'.repeat(43)}/`);
    await expect(server.client('a', { address: invitation }).done).rejects.toThrow(
      `another fingerprint. If the proxy ${proxy.origin} (HTTPS_PROXY) inspects TLS`,
    );
  });

  test('stops at once if the proxy does not accept its password', async () => {
    const { server, invite, proxy } = await serveBehindProxy();
    stubProxyVariables({ HTTPS_PROXY: proxy.url.replace('s3cret', 'wrong') });
    await expect(server.client('a', { address: await invite() }).done).rejects.toMatchObject({
      code: 'input',
      message: `Cannot reach the server: the proxy ${proxy.origin} (HTTPS_PROXY) did not accept the user name and password (status 407).`,
    });
    expect(proxy.requests).toHaveLength(1);
  });

  test('says that the proxy is down, and joins once it is back', async () => {
    const { server, invite, proxy } = await serveBehindProxy();
    proxy.close();
    const client = server.client('a', { address: await invite() });
    const { reason } = await client.sees({ event: 'disconnected' });
    expect(reason).toBe(`the proxy ${proxy.origin} (HTTPS_PROXY) cannot be reached`);
    await httpProxy({ port: Number(new URL(proxy.origin).port) });
    await client.sees({ event: 'connected' });
  });
});

test('a relay reaches its server through a proxy', async () => {
  const { server, address, invite, proxy } = await serveBehindProxy();
  const out = scratch();
  const invitation = parseInvitation(await invite({ forRelay: true }));
  const relay = await startRelay({ invitation, out, listen: '127.0.0.1:0', plugins: [] });
  onTestFinished(() => relay.close());
  for (const id of 'ab') server.client(id, { address: relay.address });
  expect(await totalOf(server)).toBe(11);
  expect(proxy.requests).toContain(`CONNECT ${address} allowed`);
});

test('an admin command reaches a server on another machine through a proxy', async () => {
  const { server, address, proxy } = await serveBehindProxy();
  const copy = join(scratch(), 'admin.json');
  writeFileSync(copy, readFileSync(join(server.out, 'admin.json'), 'utf8').replace('127.0.0.1', 'covey.test'));
  expect(await callAdmin(copy, 'ListSites', {})).toMatchObject({ sites: [] });
  expect(proxy.requests).toEqual([`CONNECT ${address} allowed`]);
  stubProxyVariables({ HTTPS_PROXY: proxy.origin });
  await expect(callAdmin(copy, 'ListSites', {})).rejects.toThrow(`${proxy.origin} (HTTPS_PROXY) wants credentials`);
});

async function listenOnLoopback(onConnection) {
  const server = createServer(onConnection).listen(0, '127.0.0.1');
  await once(server, 'listening');
  onTestFinished(() => server.close());
  return { port: server.address().port, close: () => server.close() };
}

describe.each([
  [
    'a gRPC call',
    async (address) => {
      const transport = createGrpcTransport(parseInvitation(`covey://${address}/ca/${'0'.repeat(48)}`));
      onTestFinished(() => transport.close('the test is over'));
      await transport.challenge({ protocolVersion: PROTOCOL_VERSION });
    },
  ],
  ['an HTTPS request', (address) => proxyFetch(new URL(`https://${address}`), { redirect: 'manual' })],
])('%s names the proxy, and not its password, when the proxy', (_, call) => {
  async function expectFailure(url, address, problem) {
    stubProxyVariables({ https_proxy: url });
    const { message } = await call(address).catch((error) => error);
    expect(message).toContain(`the proxy ${new URL(url).origin} (https_proxy) ${problem}`);
    expect(message).not.toContain('s3cret');
  }

  test('wants credentials', async () => {
    await expectFailure((await httpProxy()).origin, 'covey.test:7433', 'wants credentials (status 407)');
  });

  test('refuses the host', async () => {
    await expectFailure(
      (await httpProxy()).url,
      'other.test:7433',
      'refused to connect to other.test:7433 (status 403)',
    );
  });

  test('cannot reach the host', async () => {
    const { url } = await httpProxy();
    const { port, close } = await listenOnLoopback();
    close();
    await expectFailure(url, `covey.test:${port}`, `could not reach covey.test:${port} (status 502)`);
  });

  test('is down', async () => {
    const { url, close } = await httpProxy();
    close();
    await expectFailure(url, 'covey.test:7433', 'cannot be reached');
  });

  test('hangs up', async () => {
    const { port } = await listenOnLoopback((socket) => socket.once('data', () => socket.destroy()));
    await expectFailure(`http://ann:s3cret@127.0.0.1:${port}`, 'covey.test:7433', 'gave no working connection');
  });
});
