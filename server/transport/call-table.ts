import { Readable } from 'node:stream';
import type * as wire from '../../protos/messages.js';
import type { Authenticator, CallCredentials } from '../access/authenticator.js';
import { checkProtocol } from '../rpc/request-checks.js';
import type { RunRouter } from '../rpc/run-router.js';
import type { StreamWriter } from '../run/client-roster.js';

export type UnaryHandler = (request: never, credentials: CallCredentials) => object | Promise<object>;
/** Gives a stream of messages, which the transport destroys when the caller has gone. */
export type StreamHandler = (request: never, credentials: CallCredentials) => Readable;

/** The handlers of a service, by the names of its RPCs. */
export interface CallTable {
  readonly unary: Readonly<Record<string, UnaryHandler>>;
  readonly streaming: Readonly<Record<string, StreamHandler>>;
}

/** `begin` returns the function to call when the stream has ended. */
function createEventStream<Message = wire.JoinResponse>(
  begin: (writer: StreamWriter<Message>) => () => void,
): Readable {
  const events = new Readable({ objectMode: true, read() {} });
  let isOpen = true;
  const onEnded = begin({
    send(event) {
      if (isOpen) events.push(event);
    },
    close() {
      if (isOpen) events.push(null);
      isOpen = false;
    },
    refuse: (error) => void events.destroy(error),
  });
  return events.on('close', onEnded);
}

/** The federation's service, with its authentication, for gRPC and gRPC-Web alike. */
export function createFederationCalls(authenticator: Authenticator, router: RunRouter): CallTable {
  // Authentication comes first, so that a stranger learns nothing about the run.
  const createHandlers = (credentials: CallCredentials) =>
    router.createHandlers(authenticator.authenticate(credentials));
  return {
    unary: {
      Challenge({ protocolVersion }: wire.ChallengeRequest, credentials) {
        checkProtocol(protocolVersion);
        return { challenge: authenticator.issueChallenge(credentials) };
      },
      SignIn: (request, credentials) => authenticator.signIn(request, credentials),
      async GetJob(request: wire.GetJobRequest, credentials) {
        const caller = authenticator.authenticate(credentials);
        const hasWaited = await router.waitForJob(request, caller);
        // The site may have been revoked while it waited.
        return router.getJobOffer(request, hasWaited ? authenticator.authenticate(credentials) : caller);
      },
      Decline: (request, credentials) => createHandlers(credentials).decline(request),
      Forward: (request, credentials) => createHandlers(credentials).forward(request),
      Heartbeat: (request, credentials) => createHandlers(credentials).heartbeat(request),
      Upload: (request, credentials) => createHandlers(credentials).upload(request),
      Submit: (request, credentials) => createHandlers(credentials).submit(request),
    },
    streaming: {
      Join: (request, credentials) => createEventStream((writer) => createHandlers(credentials).join(request, writer)),
      Relay: (request, credentials) =>
        createEventStream<wire.RelayResponse>((writer) => createHandlers(credentials).relay(request, writer)),
      GetModel: (request, credentials) =>
        Readable.from(router.getModel(request, authenticator.authenticate(credentials)), { highWaterMark: 1 }),
      Download(request, credentials) {
        const chunks = createHandlers(credentials).download(request);
        // It reads no further ahead than the chunk that is being sent.
        const messages = (async function* () {
          for await (const chunk of chunks) yield { chunk };
        })();
        return Readable.from(messages, { highWaterMark: 1 }).on('close', () => chunks.destroy());
      },
    },
  };
}
