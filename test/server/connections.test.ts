import { EventEmitter, once } from 'node:events';
import { connect as connectHttp2 } from 'node:http2';
import { connect } from 'node:net';
import { connect as connectTls } from 'node:tls';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { createGrpcTransport } from '../../client/node/grpc-transport.js';
import { parseInvitation } from '../../federation/invitation.js';
import { callAdmin } from '../../server/access/admin-client.js';
import { ConnectionLimiter } from '../../server/transport/connection-limiter.js';
import { range } from '../../shared/math.js';
import { serve, signInAs, tally, totalOf } from '../support/federation.js';

function fakeIntervals() {
  vi.useFakeTimers({ toFake: ['setInterval', 'clearInterval'] });
  onTestFinished(() => vi.useRealTimers());
}

describe('the limiter, with stand-ins for sockets', () => {
  function createLimiter(openFileLimit) {
    fakeIntervals();
    const refusedFrom = [];
    const limiter = new ConnectionLimiter({
      openFileLimit,
      isValidCredential: (bearer) => bearer === 'valid',
      onFull: (from) => refusedFrom.push(from),
    });
    let remotePort = 0;
    const open = (remoteAddress, bearer) => {
      const socket = Object.assign(new EventEmitter(), { remoteAddress, remotePort: ++remotePort, bytesRead: 0 });
      socket.destroy = () => Object.assign(socket, { destroyed: true }).emit('close');
      limiter.add(socket);
      limiter.checkCredential(`${remoteAddress}:${remotePort}`, bearer);
      return socket;
    };
    return { limiter, open, refusedFrom };
  }
  const countOpen = (sockets) => sockets.filter(({ destroyed }) => !destroyed).length;

  test('takes 10,000 clients from one address, while it holds a flood from there to its cap', () => {
    const { open } = createLimiter(Infinity);
    const pairs = range(10_000).map(() => [open('nat', 'valid'), open('nat', 'wrong')]);
    expect(countOpen(pairs.map(([client]) => client))).toBe(10_000);
    expect(countOpen(pairs.map(([, stranger]) => stranger))).toBe(2048);
  });

  test('lets no flood push out a client from elsewhere that is still signing in', () => {
    const { open } = createLimiter(256);
    const slow = open('site');
    const flood = range(1000).map(() => open('flood'));
    expect(countOpen([slow])).toBe(1);
    expect(countOpen(flood)).toBe(63);
  });

  test('keeps files for the run, and gives the last room to clients', () => {
    const { open, refusedFrom } = createLimiter(256);
    const strangers = range(50).map(() => open('flood'));
    const clients = range(129).map(() => open('site', 'valid'));
    expect(countOpen(strangers)).toBe(0);
    expect(countOpen(clients)).toBe(128);
    expect(refusedFrom).toEqual(['site']);
    clients[0].destroy();
    expect(countOpen([open('site', 'valid')])).toBe(1);
  });

  test("gives a page's download ten minutes", () => {
    const { limiter, open } = createLimiter(256);
    const browser = open('browser');
    limiter.allowDownload('browser:1');
    vi.advanceTimersByTime(600_000);
    expect(countOpen([browser])).toBe(1);
    vi.advanceTimersByTime(1000);
    expect(countOpen([browser])).toBe(0);
  });
});

describe('a server', () => {
  async function serveInvited() {
    fakeIntervals();
    const server = await serve({ rounds: 1, clients: { count: 2 } }, { method: tally(), inviteOnly: true });
    const { invitation } = await callAdmin(server.out, 'Invite', { uses: 3, validSeconds: 600 });
    const [host, port] = server.address.split(':');
    return { server, invitation, at: { host, port: Number(port), rejectUnauthorized: false } };
  }
  const closed = (socket) => new Promise((resolve) => socket.on('error', () => {}).on('close', resolve));

  /** Starts a gRPC call, and leaves its request unfinished. Resolves once the server has read the headers. */
  async function startCall({ server }, bearer) {
    const session = connectHttp2(`http://${server.address}`).on('error', () => {});
    onTestFinished(() => session.destroy());
    const headers = { ':method': 'POST', 'content-type': 'application/grpc', authorization: `Bearer ${bearer}` };
    const stream = session.request({ ...headers, ':path': '/covey.v1.FederationService/Upload' }).on('error', () => {});
    const ping = () => new Promise((resolve) => session.ping((error) => resolve(!error)));
    await once(session, 'remoteSettings');
    await ping();
    return { session, stream, ping };
  }

  test('closes every kind of unauthenticated connection after 30 s, and keeps its sites', async () => {
    const served = await serveInvited();
    const { server, invitation, at } = served;
    const site = server.client('a', { address: invitation });
    await site.sees({ event: 'connected' });
    const sockets = [
      connect(at),
      connect(at).on('connect', function () {
        this.write('POST /join HTTP/1.1\r\n');
      }),
      connectTls({ ...at, ALPNProtocols: ['h2'] }),
      connectTls({ ...at, ALPNProtocols: ['http/1.1'] }),
    ].map((socket) => socket.resume());
    await Promise.all(sockets.slice(2).map((socket) => once(socket, 'secureConnect')));
    const { session, ping } = await startCall(served, 'ticket.forged');
    const allClosed = Promise.all([...sockets, session].map(closed));

    vi.advanceTimersByTime(30_000);
    expect(await ping()).toBe(true);
    vi.advanceTimersByTime(1000);
    await allClosed;
    server.client('b', { address: invitation });
    expect(await totalOf(server)).toBe(11);
    expect(site.matching({ event: 'disconnected' })).toEqual([]);
  });

  test("waits for a site's slow upload on a new connection, and not for a stranger's large one", async () => {
    const served = await serveInvited();
    const transport = createGrpcTransport(parseInvitation(served.invitation));
    onTestFinished(() => transport.close('the test is over'));
    const authorise = vi.spyOn(transport, 'authorise');
    await signInAs('a', transport, served.invitation);
    const calls = [await startCall(served, authorise.mock.calls[0][0]), await startCall(served, 'wrong')];
    // The start of a message of 1 MiB.
    const partial = Buffer.concat([Buffer.from([0, 0, 16, 0, 0]), Buffer.alloc(2 ** 19)]);
    for (const { stream, ping } of calls) {
      await new Promise((resolve) => stream.write(partial, resolve));
      await ping();
    }
    const strangerClosed = closed(calls[1].session);
    vi.advanceTimersByTime(1000);
    await strangerClosed;
    vi.advanceTimersByTime(60_000);
    expect(await calls[0].ping()).toBe(true);
  });

  test('refuses TLS 1.2', async () => {
    const { at } = await serveInvited();
    const [error] = await once(connectTls({ ...at, maxVersion: 'TLSv1.2' }), 'error');
    expect(error.code).toBe('ERR_SSL_TLSV1_ALERT_PROTOCOL_VERSION');
  });
});
