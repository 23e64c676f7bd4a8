import { sleep } from '../../../shared/async/abort.js';
import { SharedStorageUnavailableError } from '../store-interfaces.js';
import { PostgresConnection, type SqlQuery } from './connection.js';
import { checkVersion, createLeaseTable, MIGRATIONS, migrate } from './migrations.js';

export interface LeaseOptions {
  readonly url: string;
  /** Names this process. */
  readonly holder: string;
  /** How long a lease lasts unless it is renewed, by the database's clock. */
  readonly leaseMs: number;
  readonly migrations?: readonly string[];
}

const RENEWALS_PER_LEASE = 8;
const EXPIRY_SQL = "clock_timestamp() + $1 * interval '1 millisecond'";

/** Resolves with nothing if another server holds the lease. */
async function tryAcquire(connection: PostgresConnection, { holder, leaseMs, migrations = MIGRATIONS }: LeaseOptions) {
  await connection.transaction(createLeaseTable);
  const readLease = (query: SqlQuery, lock = '') =>
    query<{ id: string; version: number; holder: string; free: boolean }>(
      `SELECT id, version, holder, expires < clock_timestamp() OR holder = $1 AS free FROM covey_lease ${lock}`,
      holder,
    );
  const [current] = await readLease(connection.query);
  checkVersion(current.version, connection.place, migrations);
  if (!current.free) return undefined;
  // The last holder may have frozen with the row locked.
  await connection.query(
    'SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = $1 AND usename = session_user AND pid <> pg_backend_pid()',
    current.holder || holder,
  );
  return connection.transaction(async (query) => {
    const [{ id, version, free }] = await readLease(query, 'FOR UPDATE');
    if (!free) return undefined;
    checkVersion(version, connection.place, migrations);
    await migrate(query, version, migrations);
    const [{ epoch }] = await query<{ epoch: number }>(
      `UPDATE covey_lease SET epoch = epoch + 1, holder = $2, expires = ${EXPIRY_SQL} RETURNING epoch`,
      leaseMs,
      holder,
    );
    return { id, epoch };
  });
}

/**
 * The right to be the active server. Each holder has a higher `epoch`, and every write checks in its own transaction that the
 * epoch is still the writer's. So safety rests on no clock: a server that wakes from a freeze can store nothing.
 */
export class LeaderLease {
  readonly #abortController = new AbortController();

  private constructor(
    readonly id: string,
    readonly epoch: number,
    /** Renewals have a connection of their own, so that none waits behind a long write. */
    private readonly connections: { work: PostgresConnection; renewal: PostgresConnection },
  ) {}

  /** Resolves with nothing if another server holds it. Throws a `SharedStorageUnavailableError` if the database cannot be reached. */
  static async acquire(options: LeaseOptions): Promise<LeaderLease | undefined> {
    const renewal = await PostgresConnection.open(options.url, options.holder);
    try {
      const acquired = await tryAcquire(renewal, options);
      if (!acquired) return void renewal.close();
      const lease = new LeaderLease(acquired.id, acquired.epoch, {
        renewal,
        work: await PostgresConnection.open(options.url, options.holder),
      });
      void lease.#renewLoop(options.leaseMs);
      return lease;
    } catch (error) {
      renewal.close();
      throw error;
    }
  }

  /** Aborts, with a `SharedStorageUnavailableError`, when the lease is lost or given up. Nothing can be read or written after that. */
  get signal(): AbortSignal {
    return this.#abortController.signal;
  }

  get place(): string {
    return this.connections.work.place;
  }

  /** Runs `work`, and ends the lease if storage is unavailable, since a write that was cut off may or may not have been made. */
  async guard<T>(work: () => Promise<T>): Promise<T> {
    this.signal.throwIfAborted();
    try {
      return await work();
    } catch (error) {
      if (error instanceof SharedStorageUnavailableError) this.#end(error);
      throw error;
    }
  }

  readonly read: SqlQuery = (text, ...values) => this.guard(() => this.connections.work.query(text, ...values));

  write(work: (query: SqlQuery) => Promise<unknown>): Promise<void> {
    return this.guard(() =>
      this.connections.work.transaction(async (query) => {
        // This lock blocks a takeover, but not a renewal.
        const held = await query('SELECT FROM covey_lease WHERE epoch = $1 FOR KEY SHARE', this.epoch);
        if (held.length === 0) throw leaseLostError();
        await work(query);
      }),
    );
  }

  /** Lets a standby take over at once. */
  async release(): Promise<void> {
    if (!this.signal.aborted)
      await this.connections.renewal
        .query("UPDATE covey_lease SET expires = 'epoch', epoch = epoch + 1 WHERE epoch = $1", this.epoch)
        .catch(() => {});
    this.#end(new SharedStorageUnavailableError('The lease was given up.'));
  }

  async #renewLoop(leaseMs: number): Promise<void> {
    while (true) {
      await sleep(leaseMs / RENEWALS_PER_LEASE, this.signal);
      if (this.signal.aborted) return;
      await this.#renew(leaseMs);
    }
  }

  async #renew(leaseMs: number): Promise<void> {
    const onTimeout = () =>
      this.#end(new SharedStorageUnavailableError(`No answer came from ${this.place} within the lease.`));
    const timer = setTimeout(onTimeout, leaseMs);
    try {
      const renewSql = `UPDATE covey_lease SET expires = ${EXPIRY_SQL} WHERE epoch = $2 RETURNING epoch`;
      const renewed = await this.connections.renewal.query(renewSql, leaseMs, this.epoch);
      if (renewed.length === 0) this.#end(leaseLostError());
    } catch (error) {
      this.#end(error);
    } finally {
      clearTimeout(timer);
    }
  }

  #end(cause: unknown): void {
    this.#abortController.abort(cause);
    for (const connection of Object.values(this.connections)) connection.close();
  }
}

const leaseLostError = () => new SharedStorageUnavailableError('Another server has taken over.');
