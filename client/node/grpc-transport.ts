import * as grpc from '@grpc/grpc-js';
import type { ServerEndpoint } from '../../federation/invitation.js';
import { findServerProxy, ServerChannel } from '../../federation/node/channel.js';
import { UntrustedCertificateError } from '../../federation/node/tls.js';
import { channelOptions, federationService } from '../../protos/load.js';
import { formatAddress } from '../../shared/address.js';
import { freeMessage } from '../../shared/node/free-message.js';
import { sha256Incremental } from '../../shared/node/hash.js';
import { describeProxy } from '../../shared/node/proxy.js';
import {
  DisconnectedError,
  ProxyCredentialsError,
  statusToError,
  type Transport,
  UntrustedServerError,
} from '../transport/transport.js';

type RpcDefinition<Request, Response> = Pick<
  grpc.MethodDefinition<Request, Response>,
  'path' | 'requestSerialize' | 'responseDeserialize'
>;

/** An idle connection is closed after this long, before a proxy or a NAT drops it silently. */
const IDLE_TIMEOUT_MS = 10_000;

/**
 * Native gRPC. It uses two connections, so that a heartbeat never queues behind a slow transfer. They go through the
 * proxy that the environment names, unless `direct` is set.
 */
export function createGrpcTransport(
  endpoint: ServerEndpoint,
  key?: string,
  { direct = false } = {},
): Required<Transport> {
  const proxy = direct ? undefined : findServerProxy(endpoint);
  const route = proxy ? `, through ${describeProxy(proxy)},` : '';
  const address = formatAddress(endpoint.address) + route;
  const connect = () =>
    new ServerChannel(endpoint, { ...channelOptions, 'grpc.client_idle_timeout_ms': IDLE_TIMEOUT_MS }, proxy);
  const control = connect();
  const bulk = connect();
  const metadata = new grpc.Metadata();
  const authorise = (bearer: string) => metadata.set('authorization', `Bearer ${bearer}`);
  if (key) authorise(key);
  const activeCalls = new Set<{ cancel(): void }>();
  let closedError: DisconnectedError | undefined;

  function toClientError({ failure }: ServerChannel, { code, details }: grpc.ServiceError): Error {
    if (closedError) return closedError;
    if (!failure) return statusToError(code, details ?? '', address);
    if (failure instanceof UntrustedCertificateError) return new UntrustedServerError(failure.message);
    return new (failure.needsCredentials ? ProxyCredentialsError : DisconnectedError)(failure.message);
  }

  const unary =
    <Request, Response>(
      channel: ServerChannel,
      { path, requestSerialize, responseDeserialize }: RpcDefinition<Request, Response>,
    ) =>
    (request: Request) =>
      new Promise<Response>((resolve, reject) => {
        if (closedError) throw closedError;
        const bytes = requestSerialize(request);
        const call = channel.client.makeUnaryRequest(
          path,
          () => bytes,
          responseDeserialize,
          request,
          metadata,
          (error, response) => {
            activeCalls.delete(call);
            if (error) return reject(toClientError(channel, error));
            freeMessage(bytes);
            resolve(response as Response);
          },
        );
        activeCalls.add(call);
      });

  const streaming = <Request, Response>(
    channel: ServerChannel,
    { path, requestSerialize, responseDeserialize }: RpcDefinition<Request, Response>,
  ) =>
    async function* (request: Request): AsyncGenerator<Response> {
      if (closedError) throw closedError;
      const call = channel.client.makeServerStreamRequest(
        path,
        requestSerialize,
        responseDeserialize,
        request,
        metadata,
      );
      // Cancelling raises an error on the stream, also after its reader has left.
      activeCalls.add(call.on('error', () => {}));
      try {
        yield* call;
      } catch (error) {
        throw toClientError(channel, error as grpc.ServiceError);
      } finally {
        activeCalls.delete(call);
        call.cancel();
      }
    };

  return {
    route,
    challenge: unary(control, federationService.Challenge),
    signIn: unary(control, federationService.SignIn),
    authorise,
    getJob: unary(control, federationService.GetJob),
    decline: unary(control, federationService.Decline),
    join: streaming(control, federationService.Join),
    heartbeat: unary(control, federationService.Heartbeat),
    download: streaming(bulk, federationService.Download),
    getModel: streaming(bulk, federationService.GetModel),
    upload: unary(bulk, federationService.Upload),
    submit: unary(bulk, federationService.Submit),
    relay: streaming(control, federationService.Relay),
    forward: unary(control, federationService.Forward),
    sha256: sha256Incremental,
    release: freeMessage,
    close(reason) {
      if (closedError) return;
      closedError = new DisconnectedError(reason);
      for (const call of activeCalls) call.cancel();
      control.client.close();
      bulk.client.close();
    },
  };
}
