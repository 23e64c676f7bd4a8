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
import { fromConnect, loadFederationDescriptor, toConnect } from '../../protos/connect-es-conversion.js';
import { MAX_MESSAGE_BYTES } from '../../protos/limits.js';
import { onAbort } from '../../shared/async/abort.js';
import { type CallCredentials, parseBearer } from '../access/authenticator.js';
import type { CallTable } from './call-table.js';
import { asStatusError } from './status-error.js';

const REMOTE_ADDRESS = createContextKey('');

const readCredentials = ({ requestHeader, values }: HandlerContext): CallCredentials => ({
  bearer: parseBearer(requestHeader.get('authorization')),
  from: values.get(REMOTE_ADDRESS),
  fromWeb: true,
});

function toConnectError(error: unknown): ConnectError {
  const { code, message } = asStatusError(error);
  return new ConnectError(message, status[code] as number as Code);
}

function createMethodHandler({ name, input, output }: DescMethod, { unary, streaming }: CallTable) {
  if (name in unary) {
    return async (request: object, context: HandlerContext) => {
      try {
        return toConnect(output, await unary[name](fromConnect(input, request) as never, readCredentials(context)));
      } catch (error) {
        throw toConnectError(error);
      }
    };
  }
  return async function* (request: object, context: HandlerContext) {
    try {
      const messages = streaming[name](fromConnect(input, request) as never, readCredentials(context));
      onAbort(context.signal, () => messages.destroy());
      for await (const message of messages) yield toConnect(output, message);
    } catch (error) {
      throw toConnectError(error);
    }
  };
}

export function createGrpcWebHandler(calls: CallTable): RequestListener {
  const service = loadFederationDescriptor();
  const handlers = service.methods.map((method) => [method.localName, createMethodHandler(method, calls)]);
  return connectNodeAdapter({
    grpc: false,
    connect: false,
    readMaxBytes: MAX_MESSAGE_BYTES,
    acceptCompression: [],
    contextValues: ({ socket }) => createContextValues().set(REMOTE_ADDRESS, socket.remoteAddress ?? ''),
    routes: (router) => void router.service(service, Object.fromEntries(handlers) as never),
  });
}
