import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { setTimeout as delay } from 'node:timers/promises';
import { onTestFinished, vi } from 'vitest';
import { startHttpProxy } from './http-proxy.mjs';

/** A TCP proxy on loopback that can be slow, drop idle connections, cut all of them, or freeze them. */
export async function proxy(address, { idleMs, bytesPerMs, onTraffic = () => {} } = {}) {
  const [host, port] = address.split(':');
  const sockets = new Set();
  const frozen = new Set();
  const state = {
    up: 0,
    down: 0,
    droppedIdle: 0,
    cut() {
      for (const socket of sockets) socket.destroy();
    },
    /** The open connections stay open, and carry nothing more: not even their closing. */
    freeze() {
      for (const socket of sockets) frozen.add(socket);
    },
  };
  const forward = (from, to, direction) => {
    sockets.add(from);
    from.on('error', () => {}).on('close', () => frozen.has(from) || to.destroy());
    from.on('data', async (bytes) => {
      if (frozen.has(from)) return;
      state[direction] += bytes.length;
      to.write(bytes);
      onTraffic(state, bytes);
      if (!bytesPerMs) return;
      from.pause();
      await delay(bytes.length / bytesPerMs);
      from.resume();
    });
  };
  const server = createServer((near) => {
    const far = connect(Number(port), host);
    forward(near, far, 'up');
    forward(far, near, 'down');
    if (idleMs) {
      near.setTimeout(idleMs, () => {
        state.droppedIdle++;
        near.destroy();
      });
    }
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => {
    server.close();
    state.cut();
  });
  return Object.assign(state, { address: `127.0.0.1:${server.address().port}` });
}

/** Spread into an environment to turn the machine's own proxy settings off. An empty variable counts as unset. */
export const NO_PROXY_SETTINGS = Object.fromEntries(
  ['http_proxy', 'https_proxy', 'all_proxy', 'no_proxy'].flatMap((name) => [
    [name, ''],
    [name.toUpperCase(), ''],
  ]),
);

/** Sets these proxy variables, and no others, until the test ends. */
export function stubProxyVariables(variables) {
  for (const [name, value] of Object.entries({ ...NO_PROXY_SETTINGS, ...variables })) vi.stubEnv(name, value);
  onTestFinished(() => vi.unstubAllEnvs());
}

/**
 * An HTTP proxy on loopback that wants a password. It alone can resolve `covey.test`, to this machine. `url` has the
 * credentials, and `origin` does not.
 */
export async function httpProxy(options) {
  const requests = [];
  const { address, close } = await startHttpProxy({
    credentials: 'ann:s3cret@/:#',
    hosts: { 'covey.test': '127.0.0.1' },
    onRequest: (line) => requests.push(line),
    ...options,
  });
  onTestFinished(close);
  const scheme = options?.tls ? 'https' : 'http';
  return { requests, close, origin: `${scheme}://${address}`, url: `${scheme}://ann:s3cret%40%2F%3A%23@${address}` };
}
