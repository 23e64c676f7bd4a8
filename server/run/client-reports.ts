import { parseDescription } from '../../datasets/statistics.js';
import type { TaskSpec } from '../../federation/contract.js';
import type { Reply } from '../../federation/wire.js';
import type { ClientReport, JoinRequest } from '../../protos/messages.js';
import { pluralize } from '../../shared/format.js';
import { sha256Sync } from '../../shared/node/hash.js';
import { toPrintable } from '../../shared/printable.js';
import type { DeclaredData } from '../storage/store-interfaces.js';
import type { ClientRoster } from './client-roster.js';

/** The most warnings about one client, so that it cannot flood the log. */
const MAX_WARNINGS = 8;
/** Enough of a hash to tell two versions of a client's data apart. */
const ID_LENGTH = 16;

const differ = <T>(a: T | undefined, b: T | undefined) => a !== undefined && b !== undefined && a !== b;

const shortDigest = (text: string | undefined) => (text ? sha256Sync(text).slice(0, ID_LENGTH) : undefined);

/** A client's ids for its data depend on its key, so they can be compared only while that is the same. */
function isDifferentData(earlier: DeclaredData, current: DeclaredData): boolean {
  const hasComparableIds = earlier.id && current.id && earlier.keyDigest === current.keyDigest;
  return hasComparableIds ? earlier.id !== current.id : differ(earlier.descriptionDigest, current.descriptionDigest);
}

/** What each client has declared about its data. The operator is told when that changes, or when a reply contradicts it. */
export class ClientReports {
  readonly #declared = new Map<string, DeclaredData>();
  /** The clients that do not know the pooled evaluation task. */
  readonly #withoutPooling = new Set<string>();
  /** By client, what has been said about it. */
  readonly #warnings = new Map<string, Set<string>>();

  constructor(
    private readonly roster: ClientRoster,
    private readonly warn: (message: string) => void,
  ) {}

  getDeclaredData(client: string): DeclaredData | undefined {
    return this.#declared.get(client) ?? this.roster.members.get(client)?.data;
  }

  /** A simulated client, or one that has yet to join this server, is taken to be up to date. */
  poolsScores(client: string): boolean {
    return !this.#withoutPooling.has(client);
  }

  /** A client that sends no report is judged by its description alone. `publicKey` is that of an enrolled site. */
  recordJoin(client: string, { report, descriptionJson, poolsScores }: JoinRequest, publicKey?: string): void {
    if (poolsScores) this.#withoutPooling.delete(client);
    else this.#withoutPooling.add(client);
    const earlier = this.getDeclaredData(client);
    this.#declared.set(client, {
      rows: parseDescription(descriptionJson)?.statistics?.rows,
      descriptionDigest: shortDigest(descriptionJson),
      keyDigest: shortDigest(publicKey),
    });
    if (report) this.update(client, report);
    const current = this.#declared.get(client) as DeclaredData;
    if (!earlier || report?.dataGrows || !isDifferentData(earlier, current)) return;
    const rows = differ(earlier.rows, current.rows) ? ` It had ${earlier.rows} rows, and now has ${current.rows}.` : '';
    this.warn(`${client} has come back with different data.${rows}`);
  }

  update(client: string, { dataId, rows, notices }: ClientReport): void {
    const earlier = this.#declared.get(client);
    this.#declared.set(client, {
      ...earlier,
      id: dataId.slice(0, ID_LENGTH) || undefined,
      rows: rows || earlier?.rows,
    });
    for (const notice of notices) this.warnOnce(client, `${client} says: ${toPrintable(notice)}`);
    this.roster.wake();
  }

  /** Whether the client has other data than when it last contributed. */
  hasNewData(client: string): boolean {
    const trained = this.roster.members.get(client)?.data;
    const current = this.#declared.get(client);
    return !trained || (current?.id ?? current?.descriptionDigest) !== (trained.id ?? trained.descriptionDigest);
  }

  /** Holds a weight that stands for a number of rows to the rows that the client has declared. */
  limitWeight(task: TaskSpec, client: string, reply: Reply): Reply {
    const rows = task.weightedByRows ? this.getDeclaredData(client)?.rows : undefined;
    if (!rows || reply.weight <= rows) return reply;
    this.warnOnce(
      client,
      `${client} claims a weight of ${reply.weight}, and declared ${pluralize(rows, 'row')}. Its weight is held to ${rows}.`,
    );
    return { ...reply, weight: rows };
  }

  warnOnce(client: string, message: string): void {
    const warnings = this.#warnings.get(client) ?? new Set();
    if (warnings.has(message) || warnings.size === MAX_WARNINGS) return;
    this.#warnings.set(client, warnings.add(message));
    this.warn(message);
  }

  /** Forgets the clients that are neither members nor here. */
  prune(): void {
    for (const client of this.#declared.keys()) {
      if (this.roster.members.has(client) || this.roster.getSession(client)) continue;
      this.#declared.delete(client);
      this.#warnings.delete(client);
      this.#withoutPooling.delete(client);
    }
  }
}
