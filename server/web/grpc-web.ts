import type { RequestListener } from 'node:http';
import type { DescMethod } from '@bufbuild/protobuf';
import {
  type Code,
  ConnectError,
  createContextKey,
  createContextValues,
  type HandlerContext,
} from '@connectrpc/connect';
import { connectNodeAdapter } from '@connectrpc/connect-node';
import { status } from '@grpc/grpc-js';
import { MAX_MESSAGE_BYTES } from '../../protos/limits.js';
import { describeFederation, fromConnect, toConnect } from '../../protos/shapes.js';
import { onAbort } from '../../shared/turns.js';
import { bearerIn, type Credentials } from '../access/gate.js';
import type { Calls } from '../calls.js';
import { asRejection } from '../rejection.js';

const FROM = createContextKey('');

const credentialsOf = ({ requestHeader, values }: HandlerContext): Credentials => ({
  bearer: bearerIn(requestHeader.get('authorization')),
  from: values.get(FROM),
  fromWeb: true,
});

function toError(error: unknown): ConnectError {
  const { code, message } = asRejection(error);
  return new ConnectError(message, status[code] as number as Code);
}

function implement({ name, input, output }: DescMethod, { unary, streaming }: Calls) {
  if (name in unary) {
    return async (request: object, context: HandlerContext) => {
      try {
        return toConnect(output, await unary[name](fromConnect(input, request) as never, credentialsOf(context)));
      } catch (error) {
        throw toError(error);
      }
    };
  }
  return async function* (request: object, context: HandlerContext) {
    try {
      const messages = streaming[name](fromConnect(input, request) as never, credentialsOf(context));
      onAbort(context.signal, () => messages.destroy());
      for await (const message of messages) yield toConnect(output, message);
    } catch (error) {
      throw toError(error);
    }
  };
}

export function grpcWebHandler(calls: Calls): RequestListener {
  const service = describeFederation();
  return connectNodeAdapter({
    grpc: false,
    connect: false,
    readMaxBytes: MAX_MESSAGE_BYTES,
    acceptCompression: [],
    contextValues: ({ socket }) => createContextValues().set(FROM, socket.remoteAddress ?? ''),
    routes: (router) =>
      void router.service(
        service,
        Object.fromEntries(service.methods.map((method) => [method.localName, implement(method, calls)])) as never,
      ),
  });
}
