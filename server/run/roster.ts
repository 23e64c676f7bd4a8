import type { DataDescription } from '../../datasets/statistics.js';
import type { JoinResponse, Sent } from '../../protos/messages.js';
import { onAbort } from '../../shared/async/abort.js';
import { compareNames } from '../../shared/objects.js';
import type { ServerEvent } from '../events.js';
import type { RunMember } from '../storage/storage.js';
import { StatusError } from '../transport/status-error.js';

/** The server's end of a stream. */
export interface StreamWriter<Message = JoinResponse> {
  send(event: Sent<Message>): void;
  close(): void;
  /** Ends it with an error, though it has begun. */
  refuse?(error: StatusError): void;
}

/** The open Join stream of one process. */
export interface ClientSession extends StreamWriter {
  readonly id: string;
  readonly clients: readonly string[];
  /** By client. */
  readonly groups: ReadonlyMap<string, string>;
  /** Says whose the session is: see `Caller.owner`. */
  readonly keyDigest: string;
  readonly description?: DataDescription;
}

/** Counted in the server's own ticks, so that a pause of the server does not expire every client. */
const MAX_MISSED_HEARTBEATS = 4;

/** Who belongs to the run, and who is here now. A name belongs to a key, never to a connection. */
export class Roster {
  /** Clients that will not answer again, with why. */
  readonly evicted = new Map<string, string>();
  readonly #members: Map<string, RunMember>;
  readonly #unsaved = new Set<string>();
  /** Those that are present and no members yet. */
  readonly #newcomers = new Set<string>();
  readonly #sessions = new Map<string, { session: ClientSession; missed: number }>();
  readonly #present = new Map<string, ClientSession>();
  readonly #byOwner = new Map<string, Set<ClientSession>>();
  readonly #changeListeners = new Set<() => void>();
  #sortedPresent: string[] | undefined;

  constructor(
    members: readonly RunMember[],
    private readonly emit: (event: ServerEvent) => void,
  ) {
    this.#members = new Map(members.map((member) => [member.id, member]));
  }

  /** The clients that were present when some round opened. */
  get members(): ReadonlyMap<string, RunMember> {
    return this.#members;
  }

  /** In id order. */
  get present(): readonly string[] {
    this.#sortedPresent ??= [...this.#present.keys()].sort(compareNames);
    return this.#sortedPresent;
  }

  get presentCount(): number {
    return this.#present.size;
  }

  get absent(): string[] {
    return [...this.#members.keys()].filter((id) => !this.#present.has(id)).sort(compareNames);
  }

  /** In the order of their clients' ids. */
  get sessions(): ClientSession[] {
    return [...this.#sessions.values()]
      .map(({ session }) => session)
      .sort((a, b) => compareNames(a.clients[0], b.clients[0]));
  }

  /** Any that has none of these clients. */
  findOtherSession(clients: readonly string[]): ClientSession | undefined {
    for (const { session } of this.#sessions.values()) if (!clients.includes(session.clients[0])) return session;
  }

  getSession(client: string): ClientSession | undefined {
    return this.#present.get(client);
  }

  /** Those that are present. */
  getClients(keyDigest: string): string[] {
    return [...(this.#byOwner.get(keyDigest) ?? [])].flatMap(({ clients }) => clients);
  }

  /** Those of the clients that are present, by their sessions. */
  groupBySession(clients: Iterable<string>): Map<ClientSession, string[]> {
    const grouped = new Map<ClientSession, string[]>();
    for (const client of clients) {
      const session = this.#present.get(client);
      if (session && !grouped.get(session)?.push(client)) grouped.set(session, [client]);
    }
    return grouped;
  }

  getGroup(client: string): string | undefined {
    return this.#present.get(client)?.groups.get(client);
  }

  getOwner(client: string): string | undefined {
    return (this.#members.get(client) ?? this.#present.get(client))?.keyDigest;
  }

  getStateId(client: string): string {
    return this.#members.get(client)?.stateId ?? '';
  }

  /** Replaces any earlier session of the same clients, whose connection may be dead without anyone knowing. */
  attach(session: ClientSession): void {
    const takenName = session.clients.find(
      (client) => (this.getOwner(client) ?? session.keyDigest) !== session.keyDigest,
    );
    if (takenName)
      throw new StatusError(
        'PERMISSION_DENIED',
        `The name "${takenName}" belongs to another key. Use that client's --state folder, or another --name.`,
      );
    for (const client of session.clients) {
      const previous = this.#present.get(client);
      if (previous) this.detach(previous);
      this.#present.set(client, session);
      if (!this.#members.has(client)) this.#newcomers.add(client);
      this.evicted.delete(client);
    }
    this.#sessions.set(session.id, { session, missed: 0 });
    this.#byOwner.set(
      session.keyDigest,
      (this.#byOwner.get(session.keyDigest) ?? new Set<ClientSession>()).add(session),
    );
    this.#notifyChange('joined', session);
  }

  detach(session: ClientSession): void {
    if (!this.#sessions.delete(session.id)) return;
    for (const client of session.clients) {
      this.#present.delete(client);
      this.#newcomers.delete(client);
    }
    const owned = this.#byOwner.get(session.keyDigest);
    if (owned?.delete(session) && owned.size === 0) this.#byOwner.delete(session.keyDigest);
    session.close();
    this.#notifyChange('left', session);
  }

  /** Returns whether the session is still known. */
  heartbeat(sessionId: string): boolean {
    const entry = this.#sessions.get(sessionId);
    if (entry) entry.missed = 0;
    return entry !== undefined;
  }

  /** Call once in every heartbeat interval. */
  tick(): void {
    for (const entry of this.#sessions.values()) if (++entry.missed > MAX_MISSED_HEARTBEATS) this.detach(entry.session);
  }

  /** Makes members of all who are present. */
  enrol(): void {
    for (const id of this.#newcomers) {
      this.#members.set(id, { id, keyDigest: this.getOwner(id) as string, stateId: '' });
      this.#unsaved.add(id);
    }
    this.#newcomers.clear();
  }

  /** Has `save` store the members that are new or have a new state, and takes the new states on only if it succeeds. */
  async commit(stateIds: ReadonlyMap<string, string>, save: (changed: RunMember[]) => Promise<void>): Promise<void> {
    const changed = [...new Set([...this.#unsaved, ...stateIds.keys()])].map((id) => ({
      ...(this.#members.get(id) as RunMember),
      stateId: stateIds.get(id) ?? this.getStateId(id),
    }));
    await save(changed);
    for (const member of changed) this.#members.set(member.id, member);
    this.#unsaved.clear();
  }

  /** Resolves when someone joins or leaves, after `ms`, or when `signal` aborts. */
  waitForChange(signal: AbortSignal, ms: number): Promise<void> {
    return new Promise((resolve) => {
      let stopListening = () => {};
      const wake = () => {
        clearTimeout(timer);
        stopListening();
        this.#changeListeners.delete(wake);
        resolve();
      };
      const timer = setTimeout(wake, ms);
      this.#changeListeners.add(wake);
      stopListening = onAbort(signal, wake);
    });
  }

  /** Has `waitForChange` resolve now. */
  wake(): void {
    for (const wake of this.#changeListeners) wake();
  }

  #notifyChange(event: 'joined' | 'left', { clients }: ClientSession): void {
    this.#sortedPresent = undefined;
    this.emit({ event, clients, present: this.#present.size });
    this.wake();
  }
}
