import { once } from 'node:events';
import { type IncomingMessage, request } from 'node:http';
import { isIP, type Socket } from 'node:net';
import { connect } from 'node:tls';
import { type Address, formatAddress, toSocketHost } from '../address.js';
import { getErrorCode } from './files.js';
import { type HttpProxy, ProxyError, proxyStatusError } from './proxy.js';

/** Less than a client waits for its server, so that the message names the proxy. */
const CONNECT_TIMEOUT_MS = 15_000;

export function getProxyAddress({ origin }: HttpProxy): Address {
  const { hostname, port, protocol } = new URL(origin);
  return { host: hostname, port: Number(port || (protocol === 'https:' ? 443 : 80)) };
}

function secureIfHttps(socket: Socket, proxy: HttpProxy): Socket {
  if (!proxy.origin.startsWith('https:')) return socket;
  const address = getProxyAddress(proxy);
  const host = address.host === 'localhost' ? address.host : toSocketHost(address);
  return connect({ socket, host, servername: isIP(host) ? undefined : host });
}

/** Turns a connection to a proxy into one to `target`, with HTTP's CONNECT. The proxy resolves the target's name. */
export async function openTunnel(socket: Socket, proxy: HttpProxy, target: Address): Promise<Socket> {
  const authority = formatAddress(target);
  const signal = AbortSignal.timeout(CONNECT_TIMEOUT_MS);
  const connectRequest = request({
    method: 'CONNECT',
    path: authority,
    headers: {
      host: authority,
      connection: 'keep-alive',
      ...(proxy.authorization && { 'proxy-authorization': proxy.authorization }),
    },
    createConnection: () => secureIfHttps(socket, proxy),
  }).on('error', () => {});
  const [{ statusCode = 0 }, tunnel, head] = (await once(connectRequest.end(), 'connect', { signal }).catch((error) => {
    socket.destroy();
    const reason = signal.aborted ? `no answer in ${CONNECT_TIMEOUT_MS / 1000} s` : getErrorCode(error);
    throw new ProxyError(proxy, `gave no working connection to ${authority} (${reason})`);
  })) as [IncomingMessage, Socket, Buffer];
  if (statusCode < 200 || statusCode >= 300) {
    tunnel.destroy();
    throw proxyStatusError(proxy, statusCode, authority);
  }
  if (head.length > 0) tunnel.unshift(head);
  return tunnel;
}
