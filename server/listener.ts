import { once } from 'node:events';
import { type AddressInfo, createServer, type Socket } from 'node:net';
import * as grpc from '@grpc/grpc-js';
import { type Address, bareHost, isLoopback, showAddress } from '../shared/address.js';
import { inputError, messageOf } from '../shared/errors.js';
import { codeOf } from '../shared/node/files.js';
import type { Certificate } from './access/certificate.js';

export interface Listener {
  readonly address: Address;
  close(): void;
}

/** The first byte of every TLS connection. */
const HANDSHAKE = 0x16;
/** How long a connection may take to say anything. */
const FIRST_BYTE_MS = 30_000;

/** With a certificate it speaks TLS, and plain text only to this machine. With none it speaks plain text to anyone. */
export async function listen(server: grpc.Server, address: Address, certificate?: Certificate): Promise<Listener> {
  const plain = server.createConnectionInjector(grpc.ServerCredentials.createInsecure());
  const secure =
    certificate &&
    server.createConnectionInjector(
      grpc.ServerCredentials.createSsl(null, [{ cert_chain: certificate.cert, private_key: certificate.key }]),
    );

  // With a socket of our own, one port serves both, and a failure to listen is an error to explain rather than a line that gRPC logs.
  const sockets = new Set<Socket>();
  const socketServer = createServer({ noDelay: true, keepAlive: true, keepAliveInitialDelay: 60_000 }, (socket) => {
    sockets.add(socket.on('close', () => sockets.delete(socket)).on('error', () => {}));
    if (!secure) return plain.injectConnection(socket);
    const silent = setTimeout(() => socket.destroy(), FIRST_BYTE_MS).unref();
    socket.once('readable', () => {
      clearTimeout(silent);
      const first: Buffer | null = socket.read();
      if (first) socket.unshift(first);
      if (first?.[0] === HANDSHAKE) secure.injectConnection(socket);
      else if (first && isLoopback(socket.remoteAddress ?? '')) plain.injectConnection(socket);
      else socket.destroy();
    });
  });
  try {
    await once(socketServer.listen(address.port, bareHost(address)), 'listening');
  } catch (error) {
    const why = codeOf(error) === 'EADDRINUSE' ? 'the port is in use' : messageOf(error);
    throw inputError(`Cannot listen on ${showAddress(address)}: ${why}. Choose another with --listen.`);
  }
  const { address: bound, port } = socketServer.address() as AddressInfo;
  return {
    address: { host: address.host === 'localhost' ? bound : address.host, port },
    close() {
      socketServer.close();
      server.forceShutdown();
      for (const socket of sockets) socket.destroy();
    },
  };
}
