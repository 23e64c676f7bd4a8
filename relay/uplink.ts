import { CONNECT_TIMEOUT_MS, DisconnectedError, type Transport, withTimeout } from '../client/transport/transport.js';
import { PROTOCOL_VERSION } from '../federation/wire.js';
import type * as wire from '../protos/messages.js';
import { sleep } from '../shared/async/abort.js';
import { Mutex } from '../shared/async/mutex.js';

export type RelayTransport = Required<Transport>;

const TIMEOUT_HEARTBEATS = 4;
/** The size of one Forward call, well within a message's limit. */
const BATCH_BYTES = 2 ** 20;

/** A relay's one stream from the server, with the calls that say who has come and gone. */
export class Uplink {
  readonly #mutex = new Mutex();
  readonly #changes: wire.Sent<wire.ForwardRequest['changes'][number]>[] = [];
  readonly #linkEnded = new AbortController();
  /** The server's answer to the opening of the link. */
  #welcome: wire.Welcome | undefined;

  constructor(readonly transport: RelayTransport) {}

  /** Calls `onOpen` once the server has accepted the link, and then passes on each session's events until it ends. */
  async follow(
    runId: string,
    onOpen: (heartbeatMs: number) => void,
    onEvent: (event: wire.RelayResponse) => void,
  ): Promise<void> {
    const welcomeTimer = setTimeout(() => this.transport.close('the server did not answer'), CONNECT_TIMEOUT_MS);
    try {
      for await (const message of this.transport.relay({ protocolVersion: PROTOCOL_VERSION, runId })) {
        if (message.session) onEvent(message);
        else if (message.event?.welcome) {
          clearTimeout(welcomeTimer);
          const { welcome } = message.event;
          this.#welcome = welcome;
          void this.#keepAlive(welcome.heartbeatMs);
          onOpen(welcome.heartbeatMs);
        }
      }
      throw new DisconnectedError('the server ended the link');
    } finally {
      clearTimeout(welcomeTimer);
      this.#linkEnded.abort();
    }
  }

  /** With no `join`, the session has ended. Changes that come while a call is under way go together in the next. */
  queueSessionChange(session: string, join?: wire.JoinRequest): void {
    this.#changes.push({ session, join });
    void this.#mutex.runExclusive(async () => {
      const changes = this.#takeBatch();
      if (changes.length > 0) await this.#forward({ changes });
    });
  }

  /** Resolves once the server has the report, so that it is there before the client's next reply. */
  forwardReport(session: string, report: wire.ClientReport): Promise<void> {
    return this.#mutex.runExclusive(() => this.#forward({ reports: { [session]: report } }));
  }

  #takeBatch() {
    let count = 0;
    let bytes = 0;
    while (count < this.#changes.length && bytes <= BATCH_BYTES) {
      bytes += JSON.stringify(this.#changes[count]).length;
      count++;
    }
    return this.#changes.splice(0, count);
  }

  async #keepAlive(heartbeatMs: number): Promise<void> {
    const { signal } = this.#linkEnded;
    while (true) {
      await sleep(heartbeatMs, signal);
      if (signal.aborted) return;
      await this.#forward({ heartbeat: true });
    }
  }

  /** Any failure closes the transport, which ends `follow`. */
  async #forward(request: wire.Sent<wire.ForwardRequest>): Promise<void> {
    const { transport } = this;
    if (!this.#welcome) throw new RangeError('The link to the server is not open');
    const { sessionId: linkId, heartbeatMs } = this.#welcome;
    await withTimeout(transport, TIMEOUT_HEARTBEATS * heartbeatMs, transport.forward({ ...request, linkId })).catch(
      ({ message }) => transport.close(message),
    );
  }
}
