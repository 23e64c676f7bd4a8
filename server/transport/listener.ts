import { once } from 'node:events';
import { createServer as createHttpServer, type RequestListener } from 'node:http';
import { type AddressInfo, createServer, type Socket } from 'node:net';
import { createServer as createTlsServer } from 'node:tls';
import * as grpc from '@grpc/grpc-js';
import { type Address, formatAddress, isLoopback, toSocketHost } from '../../shared/address.js';
import { getErrorMessage, inputError } from '../../shared/errors.js';
import { getErrorCode } from '../../shared/node/files.js';
import type { Certificate } from '../access/certificate.js';
import type { ConnectionLimiter } from './connection-limiter.js';

export interface Listener {
  readonly address: Address;
  close(): void;
}

/** The first byte of every TLS connection, and the first two of every one that speaks HTTP/2 in plain text. */
const TLS_HANDSHAKE_BYTE = 0x16;
const HTTP2_PREFACE = 'PR';

/** Calls `onBytes` with a connection's first two bytes, and leaves them to be read. */
function peek(socket: Socket, onBytes: (firstBytes: Buffer) => void): void {
  const tryRead = () => {
    const firstBytes: Buffer | null = socket.read(HTTP2_PREFACE.length);
    if (!firstBytes) return void socket.once('readable', tryRead);
    if (firstBytes.length < HTTP2_PREFACE.length) return void socket.destroy();
    socket.unshift(firstBytes);
    onBytes(firstBytes);
  };
  socket.once('readable', tryRead);
}

/**
 * One port for gRPC, over HTTP/2, and for browsers, over HTTP/1.1. With a certificate it speaks TLS, and plain text
 * only to this machine. With none it speaks plain text to anyone.
 */
export async function listen(
  servers: { grpc: grpc.Server; web?: RequestListener },
  connections: ConnectionLimiter,
  address: Address,
  certificate?: Certificate,
): Promise<Listener> {
  const injector = servers.grpc.createConnectionInjector(grpc.ServerCredentials.createInsecure());
  const http = servers.web && createHttpServer(servers.web);
  // Node enforces its limits on slow requests only for a server that has listened.
  http?.emit('listening');
  const dispatchSocket = (socket: Socket, isGrpc: boolean) =>
    isGrpc || !http ? injector.injectConnection(socket) : http.emit('connection', socket);
  // A browser offers both protocols, and gets the first. gRPC offers only the second.
  const tls =
    certificate &&
    createTlsServer(
      {
        cert: certificate.cert,
        key: certificate.key,
        ALPNProtocols: ['http/1.1', 'h2'],
        minVersion: 'TLSv1.3',
      },
      (socket) => {
        socket.on('error', () => {});
        dispatchSocket(socket, socket.alpnProtocol === 'h2');
      },
    ).on('tlsClientError', (_, socket) => socket.destroy());

  const socketServer = createServer({ noDelay: true, keepAlive: true, keepAliveInitialDelay: 60_000 }, (socket) => {
    socket.on('error', () => {});
    connections.add(socket);
    peek(socket, (firstBytes) => {
      if (tls && firstBytes[0] === TLS_HANDSHAKE_BYTE) tls.emit('connection', socket);
      else if (!tls || isLoopback(socket.remoteAddress ?? ''))
        dispatchSocket(socket, String(firstBytes) === HTTP2_PREFACE);
      else socket.destroy();
    });
  });
  const close = () => {
    socketServer.close();
    http?.close();
    servers.grpc.forceShutdown();
    connections.closeAll();
  };
  try {
    await once(socketServer.listen(address.port, toSocketHost(address)), 'listening');
  } catch (error) {
    close();
    const reason = getErrorCode(error) === 'EADDRINUSE' ? 'the port is in use' : getErrorMessage(error);
    throw inputError(`Cannot listen on ${formatAddress(address)}: ${reason}. Choose another with --listen.`);
  }
  // A connection that cannot be accepted, as when the system is out of file descriptors, must not end the process.
  socketServer.on('error', () => {});
  const { address: bound, port } = socketServer.address() as AddressInfo;
  return { address: { host: address.host === 'localhost' ? bound : address.host, port }, close };
}
