import * as grpc from '@grpc/grpc-js';
import { channelOptions, federationService } from '../../protos/load.js';
import { showAddress } from '../../shared/address.js';
import type { Endpoint } from '../../shared/invitation.js';
import { digestInTurns } from '../../shared/node/hash.js';
import { freeMessage } from '../../shared/node/messages.js';
import { openChannel } from '../../shared/node/tls.js';
import { Disconnected, errorFor, type Transport, Untrusted } from '../transport.js';

type Rpc<Request, Response> = Pick<
  grpc.MethodDefinition<Request, Response>,
  'path' | 'requestSerialize' | 'responseDeserialize'
>;

/** A connection that has carried nothing for this long is closed, before a proxy or a NAT drops it without a word. */
const IDLE_MS = 10_000;

/** Two connections, so that a heartbeat never queues behind a slow transfer. */
export function grpcTransport(endpoint: Endpoint, key?: string): Required<Transport> {
  const address = showAddress(endpoint.address);
  let distrust: string | undefined;
  const [control, bulk] = [0, 1].map(() =>
    openChannel(endpoint, { ...channelOptions, 'grpc.client_idle_timeout_ms': IDLE_MS }, (why) => {
      distrust = why;
    }),
  );
  const metadata = new grpc.Metadata();
  const authorise = (bearer: string) => metadata.set('authorization', `Bearer ${bearer}`);
  if (key) authorise(key);
  const calls = new Set<{ cancel(): void }>();
  let closed: Disconnected | undefined;

  const translate = ({ code, details }: grpc.ServiceError): Error =>
    closed ?? (distrust ? new Untrusted(distrust) : errorFor(code, details ?? '', address));

  const unary =
    <Request, Response>(client: grpc.Client, { path, requestSerialize, responseDeserialize }: Rpc<Request, Response>) =>
    (request: Request) =>
      new Promise<Response>((resolve, reject) => {
        if (closed) throw closed;
        const bytes = requestSerialize(request);
        const call = client.makeUnaryRequest(
          path,
          () => bytes,
          responseDeserialize,
          request,
          metadata,
          (error, response) => {
            calls.delete(call);
            if (!error) freeMessage(bytes);
            if (error) reject(translate(error));
            else resolve(response as Response);
          },
        );
        calls.add(call);
      });

  const streaming = <Request, Response>(
    client: grpc.Client,
    { path, requestSerialize, responseDeserialize }: Rpc<Request, Response>,
  ) =>
    async function* (request: Request): AsyncGenerator<Response> {
      if (closed) throw closed;
      const call = client.makeServerStreamRequest(path, requestSerialize, responseDeserialize, request, metadata);
      // Cancelling raises an error on the stream, also after its reader has left.
      calls.add(call.on('error', () => {}));
      try {
        yield* call;
      } catch (error) {
        throw translate(error as grpc.ServiceError);
      } finally {
        calls.delete(call);
        call.cancel();
      }
    };

  return {
    challenge: unary(control, federationService.Challenge),
    signIn: unary(control, federationService.SignIn),
    authorise,
    getJob: unary(control, federationService.GetJob),
    decline: unary(control, federationService.Decline),
    join: streaming(control, federationService.Join),
    heartbeat: unary(control, federationService.Heartbeat),
    download: streaming(bulk, federationService.Download),
    upload: unary(bulk, federationService.Upload),
    submit: unary(bulk, federationService.Submit),
    relay: streaming(control, federationService.Relay),
    forward: unary(control, federationService.Forward),
    sha256: digestInTurns,
    release: freeMessage,
    close(reason) {
      if (closed) return;
      closed = new Disconnected(reason);
      for (const call of calls) call.cancel();
      control.close();
      bulk.close();
    },
  };
}
