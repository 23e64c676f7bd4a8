import { type DataLayout, findLayoutConflict } from '../../datasets/layouts.js';
import { total } from '../../shared/math.js';
import type { ClientRoster, ClientSession } from './client-roster.js';

/** `needsSameColumns` is set for a client that can sum its statistics securely only over exactly its own columns. */
export interface SiteLayout extends DataLayout {
  readonly needsSameColumns: boolean;
}

interface LayoutGroup {
  readonly layout: SiteLayout;
  readonly sessions: Set<ClientSession>;
}

const toKey = ({ kind, shape, columns, label, array, needsSameColumns }: SiteLayout) =>
  JSON.stringify([kind, shape, columns, label, array, needsSameColumns]);

const findConflict = (local: SiteLayout, other: SiteLayout) =>
  findLayoutConflict(local, other, { needsSameColumns: local.needsSameColumns || other.needsSameColumns });

/**
 * The layouts of the sites that wait for round 1, if nothing in the job says what to expect. Sites that share some
 * columns train on those. Among sites that cannot train together, those that first make up half of the job's clients
 * stay, so one wrong file does not decide by arriving early.
 */
export class SiteLayouts {
  /** A fleet has many sessions, and few layouts. */
  readonly #groups = new Map<string, LayoutGroup>();

  constructor(
    private readonly roster: ClientRoster,
    private readonly clientCount: number,
  ) {}

  /** Why these clients cannot join, if enough others are here whose data conflicts with theirs. */
  findRefusal(layout: SiteLayout, clients: readonly string[]): string | undefined {
    const rivals = this.#listRivals(layout);
    if (!this.#hasHalf(rivals, clients)) return undefined;
    return findConflict(layout, rivals[0].layout);
  }

  /** Ends the sessions that are now outnumbered. They join again by themselves, and are then told why they cannot. */
  add(layout: SiteLayout, session: ClientSession): void {
    const group = this.#groups.get(toKey(layout)) ?? { layout, sessions: new Set() };
    group.sessions.add(session);
    this.#groups.set(toKey(layout), group);
    for (const rival of this.#listRivals(layout)) {
      if (!this.#hasHalf(this.#listRivals(rival.layout))) continue;
      for (const outnumbered of rival.sessions) this.roster.detach(outnumbered);
      this.#groups.delete(toKey(rival.layout));
    }
  }

  remove(layout: SiteLayout, session: ClientSession): void {
    const group = this.#groups.get(toKey(layout));
    group?.sessions.delete(session);
    if (group?.sessions.size === 0) this.#groups.delete(toKey(layout));
  }

  /** The layout that most waiting sites have, and whether they are enough to keep out those that conflict with it. */
  findCommonest(): { layout: DataLayout; isSettled: boolean } | undefined {
    const countClients = (group: LayoutGroup) => this.#listClients(group).length;
    const [commonest] = [...this.#groups.values()]
      .filter(countClients)
      .sort((a, b) => countClients(b) - countClients(a));
    return commonest && { layout: commonest.layout, isSettled: this.#hasHalf([commonest]) };
  }

  /** Says which two of the sites that are here cannot train together, if any. */
  describeConflict(): string | undefined {
    for (const group of this.#groups.values()) {
      const [client] = this.#listClients(group);
      const [rival] = client ? this.#listRivals(group.layout) : [];
      if (rival)
        return `The data of ${client} does not fit that of ${this.#listClients(rival)[0]}: ${findConflict(group.layout, rival.layout)}.`;
    }
  }

  #listClients({ sessions }: LayoutGroup): string[] {
    return [...sessions].flatMap((session) =>
      session.clients.filter((client) => this.roster.getSession(client) === session),
    );
  }

  #listRivals(layout: SiteLayout): LayoutGroup[] {
    const key = toKey(layout);
    return [...this.#groups]
      .filter(([otherKey, group]) => otherKey !== key && findConflict(layout, group.layout))
      .map(([, group]) => group)
      .filter((group) => this.#listClients(group).length > 0);
  }

  /** A client that joins again with other data does not count against itself. */
  #hasHalf(groups: readonly LayoutGroup[], except: readonly string[] = []): boolean {
    const counts = groups.map((group) => this.#listClients(group).filter((client) => !except.includes(client)).length);
    return 2 * total(counts) >= this.clientCount;
  }
}
