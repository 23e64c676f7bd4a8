import type { DataDescription } from '../../datasets/statistics.js';
import type { JoinResponse, Sent } from '../../protos/messages.js';
import { onAbort } from '../../shared/async/abort.js';
import { compareNames } from '../../shared/objects.js';
import type { TensorSpecs } from '../../shared/tensor/tensor.js';
import type { Clock } from '../clock.js';
import type { ServerEvent } from '../events.js';
import type { RunMember } from '../storage/store-interfaces.js';
import { StatusError } from '../transport/status-error.js';

/** The server's end of a stream. */
export interface StreamWriter<Message = JoinResponse> {
  send(event: Sent<Message>): void;
  close(): void;
  /** Ends the stream with an error, after it has begun. */
  refuse?(error: StatusError): void;
}

/** The open Join stream of one process, which may speak for several clients. */
export interface ClientSession extends StreamWriter {
  readonly id: string;
  readonly clients: readonly string[];
  /** Each client's group, if the job has groups. */
  readonly groups: ReadonlyMap<string, string>;
  /** Says whose the session is: see `Caller.owner`. */
  readonly keyDigest: string;
  readonly description?: DataDescription;
  /** Those of the site's own model, if the job's is external. */
  readonly tensors?: TensorSpecs;
}

/** By client, the fields of its record that change. */
export type MemberChanges = ReadonlyMap<string, Partial<RunMember>>;

/** Counted in the server's own ticks, so that a pause of the server does not expire every client. */
const MAX_MISSED_HEARTBEATS = 4;

export const keyInUseError = (name: string) =>
  new StatusError(
    'FAILED_PRECONDITION',
    `The key of ${name} is in use: another process has just joined with it. Each client needs a state folder of its own, not a copy.`,
  );

/** Who belongs to the run, and who is here now. A name belongs to a key, never to a connection. */
export class ClientRoster {
  /** Clients that will not answer again, with why. */
  readonly evicted = new Map<string, string>();
  readonly #members: Map<string, RunMember>;
  /** New members that no commit has stored yet. */
  readonly #unsaved = new Set<string>();
  /** Clients that are present, and are not members yet. */
  readonly #newcomers = new Set<string>();
  readonly #sessions = new Map<string, { session: ClientSession; missedHeartbeats: number }>();
  readonly #present = new Map<string, ClientSession>();
  readonly #byOwner = new Map<string, Set<ClientSession>>();
  readonly #changeListeners = new Set<() => void>();
  /** When each absent member left, if that was since this server started. */
  readonly #leftAtMs = new Map<string, number>();
  #sortedPresent: string[] | undefined;
  #firstJoinAtMs: number | undefined;

  constructor(
    members: readonly RunMember[],
    private readonly clock: Clock,
    private readonly emit: (event: ServerEvent) => void,
  ) {
    this.#members = new Map(members.map((member) => [member.id, member]));
  }

  /** The clients that were present when some round opened. */
  get members(): ReadonlyMap<string, RunMember> {
    return this.#members;
  }

  /** The clients that are connected, in id order. */
  get present(): readonly string[] {
    this.#sortedPresent ??= [...this.#present.keys()].sort(compareNames);
    return this.#sortedPresent;
  }

  get presentCount(): number {
    return this.#present.size;
  }

  /** The members that are not present, in id order. */
  get absent(): string[] {
    return [...this.#members.keys()].filter((id) => !this.#present.has(id)).sort(compareNames);
  }

  /** In the order of their clients' ids. */
  get sessions(): ClientSession[] {
    return [...this.#sessions.values()]
      .map(({ session }) => session)
      .sort((a, b) => compareNames(a.clients[0], b.clients[0]));
  }

  getSession(client: string): ClientSession | undefined {
    return this.#present.get(client);
  }

  /**
   * How long a member has been away, or nothing if it is here. The clients of a server that was frozen take a while to
   * give it up and then come together, so for those that this server has not seen, the time runs from the first arrival.
   */
  getAbsenceMs(client: string): number | undefined {
    if (this.#present.has(client)) return undefined;
    const nowMs = this.clock.nowMs();
    return nowMs - (this.#leftAtMs.get(client) ?? this.#firstJoinAtMs ?? nowMs);
  }

  /** Whether an absent member has been here since this server started. */
  hasLeft(client: string): boolean {
    return this.#leftAtMs.has(client);
  }

  /** The clients of one owner that are present. */
  getClients(keyDigest: string): string[] {
    return [...(this.#byOwner.get(keyDigest) ?? [])].flatMap(({ clients }) => clients);
  }

  /** Groups clients by their sessions, and leaves out the absent. */
  groupBySession(clients: Iterable<string>): Map<ClientSession, string[]> {
    const grouped = new Map<ClientSession, string[]>();
    for (const client of clients) {
      const session = this.#present.get(client);
      if (!session) continue;
      const sessionClients = grouped.get(session) ?? [];
      sessionClients.push(client);
      grouped.set(session, sessionClients);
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

  /**
   * Replaces any earlier session of the same clients, whose connection may be dead without anyone knowing. If it is alive,
   * two processes have one key. With `exclusive` the earlier one is then told to stop, or they would take turns for ever.
   */
  attach(session: ClientSession, { exclusive = true } = {}): void {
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
      if (previous && exclusive) previous.refuse?.(keyInUseError(client));
      if (previous) this.detach(previous);
      this.#leftAtMs.delete(client);
      this.#present.set(client, session);
      if (!this.#members.has(client)) this.#newcomers.add(client);
      this.evicted.delete(client);
    }
    this.#sessions.set(session.id, { session, missedHeartbeats: 0 });
    const ownedSessions = this.#byOwner.get(session.keyDigest) ?? new Set<ClientSession>();
    this.#byOwner.set(session.keyDigest, ownedSessions.add(session));
    this.#firstJoinAtMs ??= this.clock.nowMs();
    this.#notifyChange('joined', session);
  }

  detach(session: ClientSession): void {
    if (!this.#sessions.delete(session.id)) return;
    for (const client of session.clients) {
      this.#present.delete(client);
      if (!this.#newcomers.delete(client)) this.#leftAtMs.set(client, this.clock.nowMs());
    }
    const ownedSessions = this.#byOwner.get(session.keyDigest);
    ownedSessions?.delete(session);
    if (ownedSessions?.size === 0) this.#byOwner.delete(session.keyDigest);
    session.close();
    this.#notifyChange('left', session);
  }

  /** Returns the session, if it is still known. */
  heartbeat(sessionId: string): ClientSession | undefined {
    const entry = this.#sessions.get(sessionId);
    if (entry) entry.missedHeartbeats = 0;
    return entry?.session;
  }

  /** Call once in every heartbeat interval. It also ends every `waitForChange`. */
  expireSilentSessions(): void {
    for (const entry of this.#sessions.values()) {
      entry.missedHeartbeats++;
      if (entry.missedHeartbeats > MAX_MISSED_HEARTBEATS) this.detach(entry.session);
    }
    this.wake();
  }

  /** Makes members of all who are present. */
  enrol(): void {
    for (const id of this.#newcomers) {
      this.#members.set(id, { id, keyDigest: this.getOwner(id) as string, stateId: '' });
      this.#unsaved.add(id);
    }
    this.#newcomers.clear();
  }

  /** Calls `save` with the members that are new or have changed, and adopts the changes only if it succeeds. */
  async commit(changes: MemberChanges, save: (changed: RunMember[]) => Promise<void>): Promise<void> {
    const changed = [...new Set([...this.#unsaved, ...changes.keys()])].map((id) => ({
      ...(this.#members.get(id) as RunMember),
      ...changes.get(id),
    }));
    await save(changed);
    for (const member of changed) this.#members.set(member.id, member);
    this.#unsaved.clear();
  }

  /** Ends a membership. If the client is here, or comes back, it is a newcomer. */
  forget(client: string): void {
    this.#members.delete(client);
    this.#leftAtMs.delete(client);
    this.evicted.delete(client);
    if (this.#present.has(client)) this.#newcomers.add(client);
  }

  /** Resolves when someone joins or leaves, at the next heartbeat, after `ms`, or when `signal` aborts. */
  waitForChange(signal: AbortSignal, ms = Infinity): Promise<void> {
    return new Promise((resolve) => {
      let stopListening = () => {};
      const wake = () => {
        cancelTimer?.();
        stopListening();
        this.#changeListeners.delete(wake);
        resolve();
      };
      const cancelTimer = Number.isFinite(ms) ? this.clock.setTimer(ms, wake) : undefined;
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
