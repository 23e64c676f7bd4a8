import type { DescMethodStreaming, DescMethodUnary } from '@bufbuild/protobuf';
import { ConnectError } from '@connectrpc/connect';
import { createGrpcWebTransport } from '@connectrpc/connect-web';
import type { ServerEndpoint } from '../../federation/invitation.js';
import { fromConnect, loadFederationDescriptor, toConnect } from '../../protos/connect-es-conversion.js';
import { formatAddress } from '../../shared/address.js';
import { inputError } from '../../shared/errors.js';
import { DisconnectedError, statusToError, type Transport } from '../transport/transport.js';

/** gRPC-Web over `fetch`. */
export function createWebTransport({ address, trust }: ServerEndpoint, key?: string): Transport {
  if (key || !['ca', 'plain'].includes(trust))
    throw inputError('A browser cannot use this invitation. Make one with "covey invite --browser".');
  const connect = createGrpcWebTransport({
    baseUrl: `${trust === 'ca' ? 'https' : 'http'}://${formatAddress(address)}`,
  });
  const { method } = loadFederationDescriptor();
  const headers = new Headers();
  const closed = new AbortController();

  const toClientError = (error: unknown): Error => {
    if (closed.signal.aborted) return closed.signal.reason;
    const { code, rawMessage, cause } = ConnectError.from(error);
    // A browser does not say why a request could not be made.
    if (cause instanceof TypeError)
      return new DisconnectedError(
        `${formatAddress(address)} cannot be reached, has a certificate that this browser does not trust, or does not allow this page's origin`,
      );
    return statusToError(code, rawMessage, formatAddress(address));
  };

  const unary =
    <Response>(name: string) =>
    async (request: object) => {
      const rpc = method[name] as DescMethodUnary;
      try {
        const { message } = await connect.unary(rpc, closed.signal, undefined, headers, toConnect(rpc.input, request));
        return fromConnect<Response>(rpc.output, message);
      } catch (error) {
        throw toClientError(error);
      }
    };

  const streaming = <Response>(name: string) =>
    async function* (request: object): AsyncGenerator<Response> {
      const rpc = method[name] as DescMethodStreaming;
      const streamAbort = new AbortController();
      const requestStream = (async function* () {
        yield toConnect(rpc.input, request);
      })();
      try {
        const { message } = await connect.stream(
          rpc,
          AbortSignal.any([closed.signal, streamAbort.signal]),
          undefined,
          headers,
          requestStream,
        );
        for await (const response of message) yield fromConnect<Response>(rpc.output, response);
      } catch (error) {
        throw toClientError(error);
      } finally {
        streamAbort.abort();
      }
    };

  return {
    challenge: unary('challenge'),
    signIn: unary('signIn'),
    authorise: (bearer) => headers.set('authorization', `Bearer ${bearer}`),
    getJob: unary('getJob'),
    decline: unary('decline'),
    join: streaming('join'),
    heartbeat: unary('heartbeat'),
    download: streaming('download'),
    getModel: streaming('getModel'),
    upload: unary('upload'),
    submit: unary('submit'),
    close: (reason) => closed.abort(new DisconnectedError(reason)),
  };
}
