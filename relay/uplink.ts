import { Disconnected, type Transport, within } from '../client/transport.js';
import type * as wire from '../protos/messages.js';
import { pause, Turns } from '../shared/turns.js';
import { PROTOCOL_VERSION } from '../shared/wire.js';

export type RelayTransport = Required<Transport>;

const FIRST_CONTACT_MS = 20_000;
const HEARTBEATS_OF_PATIENCE = 4;
/** Well within a message's limit. */
const BATCH_BYTES = 2 ** 20;

/** A relay's one stream from the server, with the calls that say who has come and gone. */
export class Uplink {
  readonly #turns = new Turns();
  readonly #changes: wire.Sent<wire.ForwardRequest['changes'][number]>[] = [];
  readonly #over = new AbortController();
  #welcome!: wire.Welcome;

  constructor(readonly transport: RelayTransport) {}

  /** Calls `onOpen` once the link stands, and then hands on each session's events until it ends. */
  async follow(
    runId: string,
    onOpen: (heartbeatMs: number) => void,
    onEvent: (event: wire.RelayResponse) => void,
  ): Promise<void> {
    const unwelcomed = setTimeout(() => this.transport.close('the server did not answer'), FIRST_CONTACT_MS);
    try {
      for await (const message of this.transport.relay({ protocolVersion: PROTOCOL_VERSION, runId })) {
        if (message.session) onEvent(message);
        else if (message.event?.welcome) {
          clearTimeout(unwelcomed);
          this.#welcome = message.event.welcome;
          void this.#keepAlive();
          onOpen(this.#welcome.heartbeatMs);
        }
      }
      throw new Disconnected('the server ended the link');
    } finally {
      clearTimeout(unwelcomed);
      this.#over.abort();
    }
  }

  /** With no `join`, the session has ended. Changes that come while a call is under way go together in the next. */
  change(session: string, join?: wire.JoinRequest): void {
    this.#changes.push({ session, join });
    void this.#turns.take(async () => {
      let bytes = 0;
      const beyond = this.#changes.findIndex((each) => {
        const isFull = bytes > BATCH_BYTES;
        bytes += JSON.stringify(each).length;
        return isFull;
      });
      const changes = this.#changes.splice(0, beyond < 0 ? Infinity : beyond);
      if (changes.length > 0) await this.#forward({ changes });
    });
  }

  async #keepAlive(): Promise<void> {
    const { heartbeatMs } = this.#welcome;
    const { signal } = this.#over;
    for (await pause(heartbeatMs, signal); !signal.aborted; await pause(heartbeatMs, signal))
      await this.#forward({ heartbeat: true });
  }

  async #forward(request: wire.Sent<wire.ForwardRequest>): Promise<void> {
    const { transport } = this;
    const { sessionId: linkId, heartbeatMs } = this.#welcome;
    await within(transport, HEARTBEATS_OF_PATIENCE * heartbeatMs, transport.forward({ ...request, linkId })).catch(
      ({ message }) => transport.close(message),
    );
  }
}
