import { DisconnectedError, type Transport, withTimeout } from '../client/transport/transport.js';
import { PROTOCOL_VERSION } from '../federation/wire.js';
import type * as wire from '../protos/messages.js';
import { sleep } from '../shared/async/abort.js';
import { Mutex } from '../shared/async/mutex.js';

export type RelayTransport = Required<Transport>;

const CONNECT_TIMEOUT_MS = 20_000;
const TIMEOUT_HEARTBEATS = 4;
/** Well within a message's limit. */
const BATCH_BYTES = 2 ** 20;

/** A relay's one stream from the server, with the calls that say who has come and gone. */
export class Uplink {
  readonly #mutex = new Mutex();
  readonly #changes: wire.Sent<wire.ForwardRequest['changes'][number]>[] = [];
  readonly #linkEnded = new AbortController();
  #welcome!: wire.Welcome;

  constructor(readonly transport: RelayTransport) {}

  /** Calls `onOpen` once the link stands, and then hands on each session's events until it ends. */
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
          this.#welcome = message.event.welcome;
          void this.#keepAlive();
          onOpen(this.#welcome.heartbeatMs);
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
      let bytes = 0;
      const overflowIndex = this.#changes.findIndex((change) => {
        const isFull = bytes > BATCH_BYTES;
        bytes += JSON.stringify(change).length;
        return isFull;
      });
      const changes = this.#changes.splice(0, overflowIndex < 0 ? Infinity : overflowIndex);
      if (changes.length > 0) await this.#forward({ changes });
    });
  }

  async #keepAlive(): Promise<void> {
    const { heartbeatMs } = this.#welcome;
    const { signal } = this.#linkEnded;
    for (await sleep(heartbeatMs, signal); !signal.aborted; await sleep(heartbeatMs, signal))
      await this.#forward({ heartbeat: true });
  }

  async #forward(request: wire.Sent<wire.ForwardRequest>): Promise<void> {
    const { transport } = this;
    const { sessionId: linkId, heartbeatMs } = this.#welcome;
    await withTimeout(transport, TIMEOUT_HEARTBEATS * heartbeatMs, transport.forward({ ...request, linkId })).catch(
      ({ message }) => transport.close(message),
    );
  }
}
