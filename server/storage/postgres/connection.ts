import pg from 'pg';
import { Mutex } from '../../../shared/async/mutex.js';
import { CoveyError, getErrorMessage, inputError } from '../../../shared/errors.js';
import { getErrorCode } from '../../../shared/node/files.js';
import { SharedStorageUnavailableError } from '../store-interfaces.js';

export type SqlQuery = <Row extends object = never>(text: string, ...values: unknown[]) => Promise<Row[]>;

const CONNECT_TIMEOUT_MS = 5000;
/** A server that freezes in a transaction holds its locks no longer than this. */
const IDLE_IN_TRANSACTION_MS = 5000;
const QUERY_TIMEOUT_MS = 60_000;

/** Names a database in messages, without its user or password. */
export function describeDatabase(url: string): string {
  if (!/^postgres(ql)?:\/\//.test(url) || !URL.canParse(url))
    throw inputError('--database takes a URL such as postgres://user@host:5432/covey.');
  const { host, pathname } = new URL(url);
  return `the database ${host}${pathname}`;
}

/** The SQLSTATE codes of a refused login, a missing database or schema, and a missing privilege. Waiting mends none of those. */
const CONFIGURATION_ERROR_CODES = /^(28|3D000|3F000|42501)/;

/** One session. It does one thing at a time, and after any failure it is of no more use. */
export class PostgresConnection {
  readonly #mutex = new Mutex();

  private constructor(
    private readonly client: pg.Client,
    readonly place: string,
  ) {}

  /** `holder` names the sessions of one server, so that its successor can end them. */
  static async open(url: string, holder: string): Promise<PostgresConnection> {
    const place = describeDatabase(url);
    const client = new pg.Client({
      connectionString: url,
      connectionTimeoutMillis: CONNECT_TIMEOUT_MS,
      query_timeout: QUERY_TIMEOUT_MS,
      keepAlive: true,
    });
    // A lost connection shows in the next query.
    client.on('error', () => {});
    const connection = new PostgresConnection(client, place);
    try {
      await client.connect();
      await connection.#execute(
        `SELECT set_config('application_name', $1, false), set_config('idle_in_transaction_session_timeout', $2, false)`,
        holder,
        String(IDLE_IN_TRANSACTION_MS),
      );
      return connection;
    } catch (error) {
      connection.close();
      throw connection.#toCoveyError(error);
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

  /** Closes without waiting, since the database may be what has stopped. */
  close(): void {
    this.client.end().catch(() => {});
    (this.client as unknown as { connection: { stream: { destroy(): void } } }).connection.stream.destroy();
  }

  readonly #execute: SqlQuery = async (text, ...values) => {
    try {
      return (await this.client.query(text, values.length ? values : undefined)).rows;
    } catch (error) {
      throw this.#toCoveyError(error);
    }
  };

  #toCoveyError(error: unknown): CoveyError {
    if (error instanceof CoveyError) return error;
    const problem = `Cannot use ${this.place}: ${getErrorMessage(error) || getErrorCode(error)}.`;
    return CONFIGURATION_ERROR_CODES.test(getErrorCode(error) ?? '') || /SASL|SSL|certificate/.test(problem)
      ? inputError(problem)
      : new SharedStorageUnavailableError(problem);
  }
}
