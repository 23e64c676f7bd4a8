import * as grpc from '@grpc/grpc-js';
import { channelOptions, federationService } from '../../protos/load.js';
import { inputError } from '../../shared/errors.js';
import { Disconnected, Gone, type Transport } from '../transport.js';

const {
  INVALID_ARGUMENT,
  FAILED_PRECONDITION,
  UNAUTHENTICATED,
  PERMISSION_DENIED,
  UNIMPLEMENTED,
  NOT_FOUND,
  UNAVAILABLE,
} = grpc.status;

type Rpc<Request, Response> = Pick<
  grpc.MethodDefinition<Request, Response>,
  'path' | 'requestSerialize' | 'responseDeserialize'
>;

/** A connection that has carried nothing for this long is closed, before a proxy or a NAT drops it without a word. */
const IDLE_MS = 10_000;

/** Two connections, so that a heartbeat never queues behind a slow transfer. */
export function grpcTransport(address: string, key: string): Transport {
  const options = {
    ...channelOptions,
    'grpc.use_local_subchannel_pool': 1,
    'grpc.client_idle_timeout_ms': IDLE_MS,
    'grpc.enable_http_proxy': 0,
    'grpc.enable_retries': 0,
    'grpc.enable_channelz': 0,
  };
  const [control, bulk] = [0, 1].map(() => new grpc.Client(address, grpc.credentials.createInsecure(), options));
  const metadata = new grpc.Metadata();
  metadata.set('authorization', `Bearer ${key}`);
  const calls = new Set<{ cancel(): void }>();
  let closed: Disconnected | undefined;

  const translate = ({ code, details }: grpc.ServiceError): Error => {
    if (closed) return closed;
    if ([INVALID_ARGUMENT, FAILED_PRECONDITION, UNAUTHENTICATED, PERMISSION_DENIED].includes(code))
      return inputError(details);
    if (code === UNIMPLEMENTED) return inputError(`${address} is not a Covey server.`);
    if (code === NOT_FOUND) return new Gone(details);
    return new Disconnected(code === UNAVAILABLE ? `${address} cannot be reached` : details);
  };

  const unary =
    <Request, Response>(client: grpc.Client, { path, requestSerialize, responseDeserialize }: Rpc<Request, Response>) =>
    (request: Request) =>
      new Promise<Response>((resolve, reject) => {
        if (closed) throw closed;
        const call = client.makeUnaryRequest(
          path,
          requestSerialize,
          responseDeserialize,
          request,
          metadata,
          (error, response) => {
            calls.delete(call);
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
    getJob: unary(control, federationService.GetJob),
    join: streaming(control, federationService.Join),
    heartbeat: unary(control, federationService.Heartbeat),
    download: streaming(bulk, federationService.Download),
    upload: unary(bulk, federationService.Upload),
    submit: unary(bulk, federationService.Submit),
    close(reason) {
      if (closed) return;
      closed = new Disconnected(reason);
      for (const call of calls) call.cancel();
      control.close();
      bulk.close();
    },
  };
}
