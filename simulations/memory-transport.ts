import { setMaxListeners } from 'node:events';
import { setImmediate } from 'node:timers/promises';
import { type MethodDefinition, status } from '@grpc/grpc-js';
import { DisconnectedError, statusToError, type Transport } from '../client/transport/transport.js';
import { federationService } from '../protos/load.js';
import type { CallCredentials } from '../server/access/authenticator.js';
import type { CallTable } from '../server/transport/call-table.js';
import { asStatusError } from '../server/transport/status-error.js';
import { onAbort } from '../shared/async/abort.js';
import { sha256Incremental } from '../shared/node/hash.js';

/** Stands for the server's address in error messages. */
const ADDRESS = 'the server in this process';

const getRpcName = ({ path }: { path: string }) => path.slice(path.lastIndexOf('/') + 1);

/**
 * A client's connection to a server in the same process, with no socket. Every message is still encoded and decoded as
 * protobuf, so the two sides share no memory and see the same default values as over gRPC.
 *
 * `serverClosed` aborts when the server has gone. Calls then fail as they do on a broken connection.
 */
export function createMemoryTransport(calls: CallTable, serverClosed: AbortSignal, key?: string): Required<Transport> {
  const closed = new AbortController();
  const disconnected = closed.signal;
  // Every connection listens to the one, and every open call to the other.
  setMaxListeners(0, serverClosed, disconnected);
  const stopWatchingServer = onAbort(serverClosed, () => closed.abort(statusToError(status.UNAVAILABLE, '', ADDRESS)));
  let credentials: CallCredentials = { bearer: key, from: '127.0.0.1' };

  function toClientError(error: unknown): Error {
    if (disconnected.aborted) return disconnected.reason;
    const { code, message } = asStatusError(error);
    return statusToError(status[code], message, ADDRESS);
  }

  /** Waits for a turn of the event loop, as a socket does, so that a busy client cannot starve timers. */
  async function deliverRequest<Request>(rpc: MethodDefinition<Request, never>, request: Request): Promise<never> {
    const bytes = rpc.requestSerialize(request);
    await setImmediate();
    disconnected.throwIfAborted();
    return rpc.requestDeserialize(bytes) as never;
  }

  function createUnaryCall<Request, Response>(method: { path: string }) {
    const rpc = method as MethodDefinition<Request, never>;
    return async (request: Request): Promise<Response> => {
      let stopListening = () => {};
      try {
        const response = await new Promise((resolve, reject) => {
          stopListening = onAbort(disconnected, reject);
          deliverRequest(rpc, request)
            .then((received) => calls.unary[getRpcName(rpc)](received, credentials))
            .then(resolve, reject);
        });
        return rpc.responseDeserialize(rpc.responseSerialize(response as never));
      } catch (error) {
        throw toClientError(error);
      } finally {
        stopListening();
      }
    };
  }

  function createStreamingCall<Request, Response>(method: { path: string }) {
    const rpc = method as MethodDefinition<Request, never>;
    return async function* (request: Request): AsyncGenerator<Response> {
      let stopListening = () => {};
      try {
        const messages = calls.streaming[getRpcName(rpc)](await deliverRequest(rpc, request), credentials);
        stopListening = onAbort(disconnected, () => messages.destroy());
        for await (const message of messages) yield rpc.responseDeserialize(rpc.responseSerialize(message as never));
      } catch (error) {
        throw toClientError(error);
      } finally {
        stopListening();
      }
    };
  }

  return {
    route: '',
    challenge: createUnaryCall(federationService.Challenge),
    signIn: createUnaryCall(federationService.SignIn),
    getJob: createUnaryCall(federationService.GetJob),
    decline: createUnaryCall(federationService.Decline),
    join: createStreamingCall(federationService.Join),
    heartbeat: createUnaryCall(federationService.Heartbeat),
    download: createStreamingCall(federationService.Download),
    getModel: createStreamingCall(federationService.GetModel),
    upload: createUnaryCall(federationService.Upload),
    submit: createUnaryCall(federationService.Submit),
    relay: createStreamingCall(federationService.Relay),
    forward: createUnaryCall(federationService.Forward),
    sha256: sha256Incremental,
    authorise(bearer) {
      credentials = { ...credentials, bearer };
    },
    release() {},
    close(reason) {
      stopWatchingServer();
      closed.abort(new DisconnectedError(reason));
    },
  };
}
