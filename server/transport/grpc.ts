import { readFileSync } from 'node:fs';
import type { Http2Server } from 'node:http2';
import { fromBinary, toBinary } from '@bufbuild/protobuf';
import { FileDescriptorProtoSchema, FileDescriptorSetSchema } from '@bufbuild/protobuf/wkt';
import * as grpc from '@grpc/grpc-js';
import type { PackageDefinition } from '@grpc/proto-loader';
import { ReflectionService } from '@grpc/reflection';
import { HealthImplementation } from 'grpc-health-check';
import type { AdminServiceHandlers } from '../../protos/generated/covey/v1/AdminService.js';
import { MAX_MESSAGE_BYTES } from '../../protos/limits.js';
import { adminService, channelOptions, federationService, SERVICE_NAME } from '../../protos/load.js';
import { CoveyError } from '../../shared/errors.js';
import { packagePath } from '../../shared/node/files.js';
import { freeMessage } from '../../shared/node/free-message.js';
import { mapValues } from '../../shared/objects.js';
import { type Authenticator, type CallCredentials, parseBearer } from '../access/authenticator.js';
import type { AdminHandlers } from '../rpc/admin-handlers.js';
import type { CallTable, StreamHandler } from './call-table.js';
import type { ConnectionLimiter } from './connection-limiter.js';
import { asStatusError, StatusError } from './status-error.js';

/** A client has one call of each kind open at a time. */
const MAX_CALLS_PER_CONNECTION = 64;

const readBearer = (metadata: grpc.Metadata) => parseBearer(String(metadata.get('authorization')[0]));

const readCredentials = (call: { metadata: grpc.Metadata; getPeer(): string }): CallCredentials => ({
  bearer: readBearer(call.metadata),
  from: call.getPeer().replace(/:\d+$/, ''),
});

const getChunk = (message: unknown) => (message as { chunk?: Uint8Array }).chunk;

const toStatus = (error: unknown) => {
  const { code, message } = asStatusError(error);
  return { code: grpc.status[code], details: message };
};

function wrapUnary<Request, Response>(
  handle: (request: Request, credentials: CallCredentials) => Response | Promise<Response>,
): grpc.handleUnaryCall<Request, Response> {
  return async (call, respond) => {
    try {
      respond(null, await handle(call.request, readCredentials(call)));
    } catch (error) {
      respond(toStatus(error));
    }
    freeMessage(getChunk(call.request));
  };
}

function wrapStreaming(open: StreamHandler): grpc.handleServerStreamingCall<never, unknown> {
  return async (call) => {
    try {
      const messages = open(call.request, readCredentials(call));
      call.on('close', () => messages.destroy());
      for await (const message of messages) {
        await new Promise((resolve) => call.write(message, resolve));
        freeMessage(getChunk(message));
      }
      call.end();
    } catch (error) {
      call.emit('error', toStatus(error));
    }
  };
}

function createAdminService(authenticator: Authenticator, admin: AdminHandlers): AdminServiceHandlers {
  const requireAdmin = <Request, Response>(handle: (request: Request) => Promise<Response>) =>
    wrapUnary((request: Request, credentials) => {
      authenticator.checkAdmin(credentials);
      // An admin may know what is wrong with a job.
      return handle(request).catch((error) => {
        throw error instanceof CoveyError && error.code === 'input'
          ? new StatusError('INVALID_ARGUMENT', error.message)
          : error;
      });
    });
  return {
    Invite: requireAdmin((request) => admin.invite(request)),
    Revoke: requireAdmin((request) => admin.revoke(request)),
    ListSites: requireAdmin(() => admin.listSites()),
    SubmitJob: requireAdmin((request) => admin.jobs.submit(request)),
    CancelJob: requireAdmin((request) => admin.jobs.cancel(request)),
    ListJobs: requireAdmin(() => admin.jobs.list()),
  };
}

/**
 * Loads the descriptors that buf compiled. Those that proto-loader makes name their map entries wrongly, and grpcurl
 * refuses them.
 */
function loadReflectionDefinition(): PackageDefinition {
  const { file } = fromBinary(FileDescriptorSetSchema, readFileSync(packagePath('dist', 'protos', 'services.binpb')));
  const fileDescriptorProtos = file.map((descriptor) => Buffer.from(toBinary(FileDescriptorProtoSchema, descriptor)));
  return { all: { fileDescriptorProtos } } as unknown as PackageDefinition;
}

/**
 * grpc-js 1.14 applies its flow-control option to clients only. With HTTP/2's default of 64 KiB, every chunk of an upload
 * takes 16 round trips. No public option reaches the HTTP/2 server, so this wraps the method that makes it.
 */
function widenWindows(server: grpc.Server): void {
  const inner = server as unknown as { createHttp2Server?(credentials: unknown): Http2Server };
  const create = inner.createHttp2Server?.bind(server);
  if (!create) return;
  inner.createHttp2Server = (credentials) => {
    const http2 = create(credentials);
    http2.updateSettings({ initialWindowSize: MAX_MESSAGE_BYTES });
    return http2.on('session', (session) => session.setLocalWindowSize(MAX_MESSAGE_BYTES));
  };
}

/** Shows the limiter the credential of each call on an unauthenticated connection. */
const createCredentialInterceptor =
  (connections: ConnectionLimiter): grpc.ServerInterceptor =>
  (_method, call) => {
    const peer = call.getPeer();
    if (!connections.isUnauthenticated(peer)) return call as grpc.ServerInterceptingCall;
    const listener: grpc.ServerListener = {
      onReceiveMetadata(metadata, next) {
        connections.checkCredential(peer, readBearer(metadata));
        next(metadata);
      },
    };
    return new grpc.ServerInterceptingCall(call, { start: (next) => next(listener) });
  };

/** The federation and its administration, with the standard health and reflection services. */
export function createGrpcServer(
  authenticator: Authenticator,
  connections: ConnectionLimiter,
  calls: CallTable,
  admin?: AdminHandlers,
): grpc.Server {
  const server = new grpc.Server({
    ...channelOptions,
    'grpc.max_concurrent_streams': MAX_CALLS_PER_CONNECTION,
    interceptors: [createCredentialInterceptor(connections)],
  });
  widenWindows(server);
  const { Download } = federationService;
  const responseSerialize: typeof Download.responseSerialize = (message) => {
    const bytes = Download.responseSerialize(message);
    // gRPC copies it into a frame at once.
    setImmediate(freeMessage, bytes);
    return bytes;
  };
  server.addService({ ...federationService, Download: { ...Download, responseSerialize } }, {
    ...mapValues(calls.unary, (handle) => wrapUnary(handle)),
    ...mapValues(calls.streaming, wrapStreaming),
  } as grpc.UntypedServiceImplementation);
  if (admin) server.addService(adminService, createAdminService(authenticator, admin));
  new HealthImplementation({ '': 'SERVING', [SERVICE_NAME]: 'SERVING' }).addToServer(server);
  new ReflectionService(loadReflectionDefinition()).addToServer(server);
  return server;
}
