import type pg from 'pg';
import { Mutex } from '../../../shared/async/mutex.js';
import { closeClient, connectToDatabase, toCoveyError } from './connect.js';
import { parseDatabaseUrl } from './url.js';

export type SqlQuery = <Row extends object = never>(text: string, ...values: unknown[]) => Promise<Row[]>;

/** A server that freezes in a transaction holds its locks no longer than this. */
const IDLE_IN_TRANSACTION_MS = 5000;

/** A standby connects twice a second, and should say each of these once. */
const reportedUnused = new Set<string>();

function warnOfUnused(names: readonly string[]): void {
  for (const name of names) {
    if (!reportedUnused.has(name)) process.emitWarning(`--database: Covey does not use "${name}".`);
    reportedUnused.add(name);
  }
}

/** One session. It does one thing at a time, and after any failure it is of no more use. */
export class PostgresConnection {
  readonly #mutex = new Mutex();

  private constructor(
    private readonly client: pg.Client,
    readonly place: string,
  ) {}

  /** `holder` names the sessions of one server, so that its successor can end them. */
  static async open(url: string, holder: string): Promise<PostgresConnection> {
    const parsedUrl = parseDatabaseUrl(url);
    warnOfUnused(parsedUrl.unused);
    const connection = new PostgresConnection(await connectToDatabase(parsedUrl), parsedUrl.place);
    try {
      await connection.#execute(
        `SELECT set_config('application_name', $1, false), set_config('idle_in_transaction_session_timeout', $2, false)`,
        holder,
        String(IDLE_IN_TRANSACTION_MS),
      );
      return connection;
    } catch (error) {
      connection.close();
      throw error;
    }
  }

  readonly query: SqlQuery = (text, ...values) => this.#mutex.runExclusive(() => this.#execute(text, ...values));

  transaction<T>(work: (query: SqlQuery) => Promise<T>): Promise<T> {
    return this.#mutex.runExclusive(async () => {
      try {
        await this.#execute('BEGIN');
        const result = await work(this.#execute);
        await this.#execute('COMMIT');
        return result;
      } catch (error) {
        this.close();
        throw error;
      }
    });
  }

  close(): void {
    closeClient(this.client);
  }

  readonly #execute: SqlQuery = async (text, ...values) => {
    try {
      return (await this.client.query(text, values.length ? values : undefined)).rows;
    } catch (error) {
      throw toCoveyError(this.place, error);
    }
  };
}
