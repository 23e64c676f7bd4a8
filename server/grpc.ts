import { once } from 'node:events';
import { type AddressInfo, createServer, type Socket } from 'node:net';
import * as grpc from '@grpc/grpc-js';
import { ReflectionService } from '@grpc/reflection';
import { HealthImplementation } from 'grpc-health-check';
import type { FederationServiceHandlers } from '../protos/generated/covey/v1/FederationService.js';
import { channelOptions, federationService, packageDefinition, SERVICE_NAME } from '../protos/load.js';
import { type Address, showAddress } from '../shared/address.js';
import { inputError, messageOf } from '../shared/errors.js';
import { codeOf } from '../shared/node/files.js';
import type { Handlers } from './handlers.js';
import { Rejection } from './rejection.js';

const keyOf = ({ metadata }: { metadata: grpc.Metadata }) =>
  /^Bearer (.+)$/.exec(String(metadata.get('authorization')[0]))?.[1];

const toStatus = (error: unknown) =>
  error instanceof Rejection
    ? { code: grpc.status[error.code], details: error.message }
    : { code: grpc.status.INTERNAL, details: 'The server failed.' };

function unary<Request, Response>(
  handle: (request: Request, key?: string) => Response | Promise<Response>,
): grpc.handleUnaryCall<Request, Response> {
  return async (call, respond) => {
    try {
      respond(null, await handle(call.request, keyOf(call)));
    } catch (error) {
      respond(toStatus(error));
    }
  };
}

function streaming<Request, Response>(
  handle: (call: grpc.ServerWritableStream<Request, Response>) => unknown,
): grpc.handleServerStreamingCall<Request, Response> {
  return async (call) => {
    try {
      await handle(call);
    } catch (error) {
      call.emit('error', toStatus(error));
    }
  };
}

const implement = (handlers: Handlers): FederationServiceHandlers => ({
  GetJob: unary((request) => handlers.getJob(request)),
  Heartbeat: unary((request) => handlers.heartbeat(request)),
  Upload: unary((request, key) => handlers.upload(request, key)),
  Submit: unary((request, key) => handlers.submit(request, key)),
  Join: streaming((call) => {
    const leave = handlers.join(call.request, keyOf(call), {
      send: (event) => void call.write(event as object),
      close: () => void call.end(),
    });
    call.on('close', leave);
  }),
  Download: streaming(async (call) => {
    const chunks = handlers.download(call.request, keyOf(call));
    call.on('close', () => chunks.destroy());
    for await (const chunk of chunks) await new Promise((sent) => call.write({ chunk }, sent));
    call.end();
  }),
});

export interface Listener {
  readonly address: Address;
  close(): void;
}

/** Serves the federation, with the standard health and reflection services. */
export async function listen(handlers: Handlers, { host, port }: Address): Promise<Listener> {
  const server = new grpc.Server({ ...channelOptions, 'grpc.enable_channelz': 0 });
  server.addService(federationService, implement(handlers));
  new HealthImplementation({ '': 'SERVING', [SERVICE_NAME]: 'SERVING' }).addToServer(server);
  new ReflectionService(packageDefinition).addToServer(server);

  // With a socket of our own, a failure to listen is an error to explain rather than a line that gRPC logs.
  const injector = server.createConnectionInjector(grpc.ServerCredentials.createInsecure());
  const sockets = new Set<Socket>();
  const socketServer = createServer({ noDelay: true, keepAlive: true, keepAliveInitialDelay: 60_000 }, (socket) => {
    sockets.add(socket.on('close', () => sockets.delete(socket)));
    injector.injectConnection(socket);
  });
  try {
    await once(socketServer.listen(port, host.replace(/[[\]]/g, '')), 'listening');
  } catch (error) {
    const why = codeOf(error) === 'EADDRINUSE' ? 'the port is in use' : messageOf(error);
    throw inputError(`Cannot listen on ${showAddress({ host, port })}: ${why}. Choose another with --listen.`);
  }
  return {
    address: { host, port: (socketServer.address() as AddressInfo).port },
    close() {
      socketServer.close();
      server.forceShutdown();
      for (const socket of sockets) socket.destroy();
    },
  };
}
