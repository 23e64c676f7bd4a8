import { Readable } from 'node:stream';
import { NotFoundError } from '../client/transport/transport.js';
import type * as wire from '../protos/messages.js';
import type { Caller } from '../server/access/authenticator.js';
import type { AccessServices, FederationRpc } from '../server/rpc/federation-rpc.js';
import { checkGroup, checkNames, checkOwner, checkProtocol } from '../server/rpc/request-checks.js';
import { StatusError } from '../server/transport/status-error.js';
import { secureRandomHex } from '../shared/digest.js';
import { toPrintable } from '../shared/printable.js';
import type { RelayRunState } from './run-state.js';

/** Whatever goes wrong upstream, the remedy for a client is to join again. */
const toStatusError = (error: unknown) =>
  error instanceof NotFoundError
    ? new StatusError('NOT_FOUND', error.message)
    : new StatusError('ABORTED', 'The relay has lost the server.');

const mapUpstreamErrors = <T>(call: Promise<T>) => call.catch((error) => Promise.reject(toStatusError(error)));

async function* mapUpstreamStreamErrors<T>(stream: AsyncIterable<T>): AsyncGenerator<T> {
  try {
    yield* stream;
  } catch (error) {
    throw toStatusError(error);
  }
}

const rejectNestedRelay = () => {
  throw new StatusError('FAILED_PRECONDITION', 'A relay must dial the server itself, and this is another relay.');
};

/** The federation service of a relay, for one authenticated caller. */
export function createRelayHandlers(
  relaySession: RelayRunState,
  offer: wire.GetJobResponse,
  caller: Caller,
  { siteRegistry, audit }: AccessServices,
): FederationRpc {
  const { roster, receiver, cache } = relaySession;
  const { uplink } = relaySession.options;
  const { transport } = uplink;
  return {
    getJob: () => offer,
    decline({ runId, reason: rawReason }) {
      const site = caller.site?.name;
      const reason = toPrintable(rawReason);
      audit?.record('declined', { site, run: runId, reason });
      return mapUpstreamErrors(
        transport.decline({ runId, reason: `for ${site ?? 'a client'}, ${reason}` }).then(() => ({})),
      );
    },
    join(request, writer) {
      checkProtocol(request.protocolVersion);
      const clients = [...new Set(request.clientIds)];
      checkNames(clients, caller, siteRegistry);
      if (Object.keys(request.groups).length > 0) checkGroup(request, caller);
      const leave = relaySession.join(request, {
        ...writer,
        id: secureRandomHex(16),
        clients,
        groups: new Map(),
        keyDigest: caller.owner,
      });
      roster.enrol();
      return leave;
    },
    async heartbeat({ sessionId, report }) {
      const session = roster.heartbeat(sessionId);
      if (!session) throw new StatusError('NOT_FOUND', 'The session has ended.');
      if (!report) return {};
      relaySession.reports.update(session.clients[0], report);
      await uplink.forwardReport(sessionId, report);
      return {};
    },
    getModel: (request) => mapUpstreamStreamErrors(transport.getModel(request)),
    download({ digest, offset }) {
      if (!Number.isSafeInteger(offset)) throw new StatusError('INVALID_ARGUMENT', 'The offset is out of range.');
      if (!relaySession.mayDownload(digest, caller.owner))
        throw new StatusError('NOT_FOUND', 'The round that needed this payload is over.');
      return Readable.from(mapUpstreamStreamErrors(cache.chunks(digest, offset)), { highWaterMark: 1 });
    },
    upload(request) {
      checkOwner(roster, request.clientId, caller);
      return relaySession.sumsLocally(request)
        ? receiver.upload(request)
        : mapUpstreamErrors(transport.upload({ ...request, summands: 0 }));
    },
    submit(request) {
      checkOwner(roster, request.clientId, caller);
      const singleReply = { ...request, summands: [] };
      return relaySession.sumsLocally(singleReply)
        ? receiver.submit(singleReply)
        : mapUpstreamErrors(transport.submit(singleReply));
    },
    relay: rejectNestedRelay,
    forward: rejectNestedRelay,
  };
}
