import type { Description } from '../datasets/statistics.js';
import type { JoinResponse, Sent } from '../protos/messages.js';
import { byName } from '../shared/records.js';
import { onAbort } from '../shared/turns.js';
import type { ServerEvent } from './events.js';
import { Rejection } from './rejection.js';
import type { Member } from './storage/storage.js';

/** The server's end of a stream. */
export interface Outlet<Message = JoinResponse> {
  send(event: Sent<Message>): void;
  close(): void;
  /** Ends it with an error, though it has begun. */
  refuse?(why: Rejection): void;
}

/** The open Join stream of one process. */
export interface Session extends Outlet {
  readonly id: string;
  readonly clients: readonly string[];
  /** By client. */
  readonly groups: ReadonlyMap<string, string>;
  /** Says whose the session is: see `Caller.owner`. */
  readonly keyDigest: string;
  readonly description?: Description;
}

/** Counted in the server's own ticks, so that a pause of the server does not expire every client. */
const MAX_MISSED_HEARTBEATS = 4;

/** Who belongs to the run, and who is here now. A name belongs to a key, never to a connection. */
export class Roster {
  /** Clients that will not answer again, with why. */
  readonly barred = new Map<string, string>();
  readonly #members: Map<string, Member>;
  readonly #unsaved = new Set<string>();
  /** Those that are present and no members yet. */
  readonly #newcomers = new Set<string>();
  readonly #sessions = new Map<string, { session: Session; missed: number }>();
  readonly #present = new Map<string, Session>();
  readonly #byOwner = new Map<string, Set<Session>>();
  readonly #watchers = new Set<() => void>();
  #sorted: string[] | undefined;

  constructor(
    members: readonly Member[],
    private readonly emit: (event: ServerEvent) => void,
  ) {
    this.#members = new Map(members.map((member) => [member.id, member]));
  }

  /** The clients that were present when some round opened. */
  get members(): ReadonlyMap<string, Member> {
    return this.#members;
  }

  /** In id order. */
  get present(): readonly string[] {
    this.#sorted ??= [...this.#present.keys()].sort(byName);
    return this.#sorted;
  }

  get presentCount(): number {
    return this.#present.size;
  }

  get absent(): string[] {
    return [...this.#members.keys()].filter((id) => !this.#present.has(id)).sort(byName);
  }

  /** In the order of their clients' ids. */
  get sessions(): Session[] {
    return [...this.#sessions.values()]
      .map(({ session }) => session)
      .sort((a, b) => byName(a.clients[0], b.clients[0]));
  }

  /** Any that has none of these clients. */
  sessionBeside(clients: readonly string[]): Session | undefined {
    for (const { session } of this.#sessions.values()) if (!clients.includes(session.clients[0])) return session;
  }

  sessionOf(client: string): Session | undefined {
    return this.#present.get(client);
  }

  /** Those that are present. */
  clientsOf(keyDigest: string): string[] {
    return [...(this.#byOwner.get(keyDigest) ?? [])].flatMap(({ clients }) => clients);
  }

  /** Those of the clients that are present, by their sessions. */
  bySession(clients: Iterable<string>): Map<Session, string[]> {
    const grouped = new Map<Session, string[]>();
    for (const client of clients) {
      const session = this.#present.get(client);
      if (session && !grouped.get(session)?.push(client)) grouped.set(session, [client]);
    }
    return grouped;
  }

  groupOf(client: string): string | undefined {
    return this.#present.get(client)?.groups.get(client);
  }

  keyOf(client: string): string | undefined {
    return (this.#members.get(client) ?? this.#present.get(client))?.keyDigest;
  }

  stateIdOf(client: string): string {
    return this.#members.get(client)?.stateId ?? '';
  }

  /** Replaces any earlier session of the same clients, whose connection may be dead without anyone knowing. */
  attach(session: Session): void {
    const taken = session.clients.find((client) => (this.keyOf(client) ?? session.keyDigest) !== session.keyDigest);
    if (taken)
      throw new Rejection(
        'PERMISSION_DENIED',
        `The name "${taken}" belongs to another key. Use that client's --state folder, or another --name.`,
      );
    for (const client of session.clients) {
      const earlier = this.#present.get(client);
      if (earlier) this.detach(earlier);
      this.#present.set(client, session);
      if (!this.#members.has(client)) this.#newcomers.add(client);
      this.barred.delete(client);
    }
    this.#sessions.set(session.id, { session, missed: 0 });
    this.#byOwner.set(session.keyDigest, (this.#byOwner.get(session.keyDigest) ?? new Set<Session>()).add(session));
    this.#changed('joined', session);
  }

  detach(session: Session): void {
    if (!this.#sessions.delete(session.id)) return;
    for (const client of session.clients) {
      this.#present.delete(client);
      this.#newcomers.delete(client);
    }
    const owned = this.#byOwner.get(session.keyDigest);
    if (owned?.delete(session) && owned.size === 0) this.#byOwner.delete(session.keyDigest);
    session.close();
    this.#changed('left', session);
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
      this.#members.set(id, { id, keyDigest: this.keyOf(id) as string, stateId: '' });
      this.#unsaved.add(id);
    }
    this.#newcomers.clear();
  }

  /** Has `save` store the members that are new or have a new state, and takes the new states on only if it succeeds. */
  async commit(stateIds: ReadonlyMap<string, string>, save: (changed: Member[]) => Promise<void>): Promise<void> {
    const changed = [...new Set([...this.#unsaved, ...stateIds.keys()])].map((id) => ({
      ...(this.#members.get(id) as Member),
      stateId: stateIds.get(id) ?? this.stateIdOf(id),
    }));
    await save(changed);
    for (const member of changed) this.#members.set(member.id, member);
    this.#unsaved.clear();
  }

  /** Resolves when someone joins or leaves, after `ms`, or when `signal` aborts. */
  nextChange(signal: AbortSignal, ms: number): Promise<void> {
    return new Promise((resolve) => {
      let stopListening = () => {};
      const wake = () => {
        clearTimeout(timer);
        stopListening();
        this.#watchers.delete(wake);
        resolve();
      };
      const timer = setTimeout(wake, ms);
      this.#watchers.add(wake);
      stopListening = onAbort(signal, wake);
    });
  }

  /** Has `nextChange` resolve now. */
  wake(): void {
    for (const wake of this.#watchers) wake();
  }

  #changed(event: 'joined' | 'left', { clients }: Session): void {
    this.#sorted = undefined;
    this.emit({ event, clients, present: this.#present.size });
    this.wake();
  }
}
