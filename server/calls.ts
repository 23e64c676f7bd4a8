import { Readable } from 'node:stream';
import type * as wire from '../protos/messages.js';
import type { Credentials, Gate } from './access/gate.js';
import { checkProtocol } from './handlers.js';
import type { Reception } from './reception.js';
import type { Outlet } from './roster.js';

export type Unary = (request: never, credentials: Credentials) => object | Promise<object>;
/** Gives a stream of messages, which the transport destroys when the caller has gone. */
export type Stream = (request: never, credentials: Credentials) => Readable;

/** By the names of the service's methods. */
export interface Calls {
  readonly unary: Readonly<Record<string, Unary>>;
  readonly streaming: Readonly<Record<string, Stream>>;
}

/** `begin` returns the function to call when the stream has ended. */
function streamOf<Message = wire.JoinResponse>(begin: (outlet: Outlet<Message>) => () => void): Readable {
  const events = new Readable({ objectMode: true, read() {} });
  let open = true;
  const send = (event: unknown) => {
    if (open) events.push(event);
    open &&= event !== null;
  };
  return events.on('close', begin({ send, close: () => send(null), refuse: (why) => void events.destroy(why) }));
}

/** The federation's service, with its authentication, for gRPC and gRPC-Web alike. */
export function federationCalls(gate: Gate, reception: Reception): Calls {
  // The caller is known before anything is said of the run.
  const handlersFor = (credentials: Credentials) => reception.handlersFor(gate.caller(credentials));
  return {
    unary: {
      Challenge({ protocolVersion }: wire.ChallengeRequest, credentials) {
        checkProtocol(protocolVersion);
        return { challenge: gate.challenge(credentials) };
      },
      SignIn: (request, credentials) => gate.signIn(request, credentials),
      async GetJob(request: wire.GetJobRequest, credentials) {
        const caller = gate.caller(credentials);
        // The site may have been revoked while it waited.
        return reception.offerAfter(
          request.after,
          (await reception.waited(request)) ? gate.caller(credentials) : caller,
        );
      },
      Decline: (request, credentials) => handlersFor(credentials).decline(request),
      Forward: (request, credentials) => handlersFor(credentials).forward(request),
      Heartbeat: (request, credentials) => handlersFor(credentials).heartbeat(request),
      Upload: (request, credentials) => handlersFor(credentials).upload(request),
      Submit: (request, credentials) => handlersFor(credentials).submit(request),
    },
    streaming: {
      Join: (request, credentials) => streamOf((outlet) => handlersFor(credentials).join(request, outlet)),
      Relay: (request, credentials) =>
        streamOf<wire.RelayResponse>((outlet) => handlersFor(credentials).relay(request, outlet)),
      Download(request, credentials) {
        const chunks = handlersFor(credentials).download(request);
        // It reads no further ahead than the chunk that is being sent.
        const messages = (async function* () {
          for await (const chunk of chunks) yield { chunk };
        })();
        return Readable.from(messages, { highWaterMark: 1 }).on('close', () => chunks.destroy());
      },
    },
  };
}
