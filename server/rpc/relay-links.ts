import type * as wire from '../../protos/messages.js';
import { secureRandomHex } from '../../shared/digest.js';
import { type ClientRoster, keyInUseError, type StreamWriter } from '../run/client-roster.js';
import { StatusError } from '../transport/status-error.js';
import type { FederationRpc } from './federation-rpc.js';

interface RelayLink {
  readonly owner: string;
  readonly writer: StreamWriter<wire.RelayResponse>;
  /** The sessions that it carries, by the relay's own ids for them. `id` is the roster's. */
  readonly sessions: Map<string, { leave(): void; id: string }>;
  close(): void;
}

/** The streams of relays. Each carries the sessions of many clients, so a server has one connection for them all. */
export class RelayLinks {
  readonly #links = new Map<string, RelayLink>();

  constructor(
    private readonly roster: ClientRoster,
    private readonly heartbeatMs: number,
  ) {}

  /** Replaces any earlier link of the same relay. Returns the function to call when the stream has ended. */
  open(owner: string, writer: RelayLink['writer']): () => void {
    for (const link of this.#links.values())
      if (link.owner === owner) link.writer.refuse?.(keyInUseError('this relay'));
    this.close(owner);
    const id = secureRandomHex(16);
    const sessions = new Map() as RelayLink['sessions'];
    const close = () => {
      if (!this.#links.delete(id)) return;
      writer.close();
      for (const { leave } of [...sessions.values()]) leave();
    };
    this.#links.set(id, { owner, writer, sessions, close });
    writer.send({ event: { welcome: { sessionId: id, heartbeatMs: this.heartbeatMs } } });
    return close;
  }

  /** Closes one relay's link, or all links. */
  close(owner?: string): void {
    for (const link of this.#links.values()) if (owner === undefined || link.owner === owner) link.close();
  }

  /** Applies the joins and leaves that a relay forwards. Its heartbeat counts for all its sessions, since it watches those itself. */
  forward(
    { linkId, changes, heartbeat, reports }: wire.ForwardRequest,
    owner: string,
    handlers: FederationRpc,
  ): object {
    const link = this.#links.get(linkId);
    if (link?.owner !== owner) throw new StatusError('NOT_FOUND', 'The link has ended.');
    const { writer, sessions } = link;
    if (heartbeat) {
      for (const { id } of sessions.values()) this.roster.heartbeat(id);
    }
    for (const { session, join } of changes) {
      sessions.get(session)?.leave();
      if (!join) continue;
      const close = () => {
        sessions.delete(session);
        writer.send({ session, ended: true });
      };
      try {
        const leave = handlers.join(join, { send: (event) => writer.send({ session, event }), close });
        sessions.set(session, { leave, id: this.roster.getSession(join.clientIds[0])?.id as string });
      } catch (error) {
        if (!(error instanceof StatusError)) throw error;
        writer.send({ session, ended: true, refusal: { code: error.code, message: error.message } });
      }
    }
    for (const [session, report] of Object.entries(reports)) {
      const sessionId = sessions.get(session)?.id;
      if (sessionId) handlers.heartbeat({ sessionId, report, progress: [] });
    }
    return {};
  }
}
