import { Readable } from 'node:stream';
import { Gone } from '../client/transport.js';
import type * as wire from '../protos/messages.js';
import type { Caller } from '../server/access/gate.js';
import {
  checkGroup,
  checkNames,
  checkOwner,
  checkProtocol,
  type Handling,
  type Neighbours,
} from '../server/handlers.js';
import { Rejection } from '../server/rejection.js';
import { secretHex } from '../shared/digest.js';
import { printable } from '../shared/printable.js';
import type { Post } from './post.js';

/** Whatever goes wrong above, the remedy for a client is to join again. */
const rejectionOf = (error: unknown) =>
  error instanceof Gone
    ? new Rejection('NOT_FOUND', error.message)
    : new Rejection('ABORTED', 'The relay has lost the server.');

const passedUp = <T>(call: Promise<T>) => call.catch((error) => Promise.reject(rejectionOf(error)));

const notThroughRelays = () => {
  throw new Rejection('FAILED_PRECONDITION', 'A relay must dial the server itself, and this is another relay.');
};

/** What each of one caller's calls means to a relay. */
export function relayHandlers(
  post: Post,
  offer: wire.GetJobResponse,
  caller: Caller,
  { directory, audit }: Neighbours,
): Handling {
  const { roster, inbox, cache } = post;
  const { transport } = post.options.uplink;
  return {
    job: () => offer,
    decline({ runId, reason: said }) {
      const site = caller.site?.name;
      const reason = printable(said);
      audit?.record('declined', { site, run: runId, reason });
      return passedUp(transport.decline({ runId, reason: `for ${site ?? 'a client'}, ${reason}` }).then(() => ({})));
    },
    join(request, outlet) {
      checkProtocol(request.protocolVersion);
      const clients = [...new Set(request.clientIds)];
      checkNames(clients, caller, directory);
      if (Object.keys(request.groups).length > 0) checkGroup(request, caller);
      const leave = post.join(request, {
        ...outlet,
        id: secretHex(16),
        clients,
        groups: new Map(),
        keyDigest: caller.owner,
      });
      roster.enrol();
      return leave;
    },
    heartbeat({ sessionId }) {
      if (!roster.heartbeat(sessionId)) throw new Rejection('NOT_FOUND', 'The session has ended.');
      return {};
    },
    download({ digest, offset }) {
      if (!Number.isSafeInteger(offset)) throw new Rejection('INVALID_ARGUMENT', 'The offset is out of range.');
      if (!post.allows(digest, caller.owner))
        throw new Rejection('NOT_FOUND', 'The round that needed this payload is over.');
      async function* chunks() {
        try {
          yield* cache.chunks(digest, offset);
        } catch (error) {
          throw rejectionOf(error);
        }
      }
      return Readable.from(chunks(), { highWaterMark: 1 });
    },
    upload(request) {
      checkOwner(roster, request.clientId, caller);
      return post.addsUp(request) ? inbox.upload(request) : passedUp(transport.upload({ ...request, summands: 0 }));
    },
    submit(request) {
      checkOwner(roster, request.clientId, caller);
      const own = { ...request, summands: [] };
      return post.addsUp(own) ? inbox.submit(own) : passedUp(transport.submit(own));
    },
    relay: notThroughRelays,
    forward: notThroughRelays,
  };
}
