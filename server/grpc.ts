import * as grpc from '@grpc/grpc-js';
import { ReflectionService } from '@grpc/reflection';
import { HealthImplementation } from 'grpc-health-check';
import type { AdminServiceHandlers } from '../protos/generated/covey/v1/AdminService.js';
import type { FederationServiceHandlers } from '../protos/generated/covey/v1/FederationService.js';
import { adminService, channelOptions, federationService, packageDefinition, SERVICE_NAME } from '../protos/load.js';
import { CoveyError, isDiskFull } from '../shared/errors.js';
import type { Credentials, Gate } from './access/gate.js';
import type { Admin } from './admin.js';
import { checkProtocol } from './handlers.js';
import type { Reception } from './reception.js';
import { Rejection } from './rejection.js';

/** A client has one call of each kind open at a time. */
const MAX_CALLS_PER_CONNECTION = 64;

const credentialsOf = (call: { metadata: grpc.Metadata; getPeer(): string }): Credentials => ({
  bearer: /^Bearer (.+)$/.exec(String(call.metadata.get('authorization')[0]))?.[1],
  from: call.getPeer().replace(/:\d+$/, ''),
});

const toStatus = (error: unknown) =>
  error instanceof Rejection
    ? { code: grpc.status[error.code], details: error.message }
    : { code: grpc.status.INTERNAL, details: isDiskFull(error) ? "The server's disk is full." : 'The server failed.' };

function unary<Request, Response>(
  handle: (request: Request, credentials: Credentials) => Response | Promise<Response>,
): grpc.handleUnaryCall<Request, Response> {
  return async (call, respond) => {
    try {
      respond(null, await handle(call.request, credentialsOf(call)));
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

function federation(gate: Gate, reception: Reception): FederationServiceHandlers {
  // The caller is known before anything is said of the run.
  const handlersFor = (credentials: Credentials) => reception.handlersFor(gate.caller(credentials));
  return {
    Challenge: unary(({ protocolVersion }, credentials) => {
      checkProtocol(protocolVersion);
      return { challenge: gate.challenge(credentials) };
    }),
    SignIn: unary((request, credentials) => gate.signIn(request, credentials)),
    GetJob: unary(async (request, credentials) => {
      const caller = gate.caller(credentials);
      // The site may have been revoked while it waited.
      return reception.offerAfter(request.after, (await reception.waited(request)) ? gate.caller(credentials) : caller);
    }),
    Decline: unary((request, credentials) => handlersFor(credentials).decline(request)),
    Heartbeat: unary((request, credentials) => handlersFor(credentials).heartbeat(request)),
    Upload: unary((request, credentials) => handlersFor(credentials).upload(request)),
    Submit: unary((request, credentials) => handlersFor(credentials).submit(request)),
    Join: streaming((call) => {
      const leave = handlersFor(credentialsOf(call)).join(call.request, {
        send: (event) => void call.write(event as object),
        close: () => void call.end(),
      });
      call.on('close', leave);
    }),
    Download: streaming(async (call) => {
      const chunks = handlersFor(credentialsOf(call)).download(call.request);
      call.on('close', () => chunks.destroy());
      for await (const chunk of chunks) await new Promise((sent) => call.write({ chunk }, sent));
      call.end();
    }),
  };
}

function administration(gate: Gate, admin: Admin): AdminServiceHandlers {
  const guarded = <Request, Response>(handle: (request: Request) => Promise<Response>) =>
    unary((request: Request, credentials) => {
      gate.checkAdmin(credentials);
      // An admin may know what is wrong with a job.
      return handle(request).catch((error) => {
        throw error instanceof CoveyError && error.code === 'input'
          ? new Rejection('INVALID_ARGUMENT', error.message)
          : error;
      });
    });
  return {
    Invite: guarded((request) => admin.invite(request)),
    Revoke: guarded((request) => admin.revoke(request)),
    ListSites: guarded(() => admin.listSites()),
    SubmitJob: guarded((request) => admin.jobs.submit(request)),
    CancelJob: guarded((request) => admin.jobs.cancel(request)),
    ListJobs: guarded(() => admin.jobs.list()),
  };
}

/** The federation and its administration, with the standard health and reflection services. */
export function grpcServer(gate: Gate, reception: Reception, admin?: Admin): grpc.Server {
  const server = new grpc.Server({ ...channelOptions, 'grpc.max_concurrent_streams': MAX_CALLS_PER_CONNECTION });
  server.addService(federationService, federation(gate, reception));
  if (admin) server.addService(adminService, administration(gate, admin));
  new HealthImplementation({ '': 'SERVING', [SERVICE_NAME]: 'SERVING' }).addToServer(server);
  new ReflectionService(packageDefinition).addToServer(server);
  return server;
}
