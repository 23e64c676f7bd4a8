import pg from 'pg';
import { CoveyError, getErrorMessage, inputError } from '../../../shared/errors.js';
import { getErrorCode } from '../../../shared/node/files.js';
import { SharedStorageUnavailableError } from '../store-interfaces.js';
import { buildTlsOptions } from './tls-options.js';
import { type ConnectionParameters, type DatabaseHost, type DatabaseUrl, describeHost } from './url.js';

const CONNECT_TIMEOUT_SECONDS = 5;
const QUERY_TIMEOUT_MS = 60_000;

const describeError = (error: unknown) => getErrorMessage(error) || String(getErrorCode(error));

/** A refused login, whose SQLSTATE class is 28, or a failure to agree on TLS. */
const isRefusal = (error: unknown) =>
  /^28/.test(getErrorCode(error) ?? '') || /SASL|SSL|certificate|CRL/.test(getErrorMessage(error));

/** Also a missing database or schema, and a missing privilege. Waiting mends none of those. */
const isConfigurationError = (error: unknown) =>
  isRefusal(error) || /^(3D000|3F000|42501)/.test(getErrorCode(error) ?? '');

export function toCoveyError(place: string, error: unknown, problem = describeError(error)): CoveyError {
  if (error instanceof CoveyError) return error;
  const message = `Cannot use ${place}: ${problem}.`;
  return isConfigurationError(error) ? inputError(message) : new SharedStorageUnavailableError(message);
}

/** Closes without waiting, since the database may be what has stopped. */
export function closeClient(client: pg.Client): void {
  client.end().catch(() => {});
  client.connection.stream.destroy();
}

/** node-postgres binds the login to the TLS channel if the server offers that, but cannot insist. This sends no password otherwise. */
function requireChannelBinding({ connection }: pg.Client, usesTls: boolean): void {
  const refuse = () => connection.stream.destroy(new Error('channel_binding=require needs a SASL login over SSL'));
  connection.prependListener('authenticationCleartextPassword', refuse);
  connection.prependListener('authenticationMD5Password', refuse);
  connection.prependListener('authenticationSASL', ({ mechanisms }: { mechanisms: string[] }) => {
    if (!usesTls || !mechanisms.includes('SCRAM-SHA-256-PLUS')) refuse();
  });
  connection.prependListener('authenticationOk', refuse);
  connection.once('authenticationSASLFinal', () => connection.off('authenticationOk', refuse));
}

/** Resolves with nothing if the host is not of the kind that `wanted` names. */
async function openSession(
  parameters: ConnectionParameters,
  host: DatabaseHost,
  usesTls: boolean,
  wanted: string,
): Promise<pg.Client | undefined> {
  const client = new pg.Client({
    host: host.address,
    port: host.port,
    database: parameters.dbname,
    user: parameters.user,
    password: parameters.password,
    options: parameters.options,
    ssl: usesTls && (await buildTlsOptions(parameters, host)),
    sslnegotiation: usesTls ? parameters.sslnegotiation : 'postgres',
    enableChannelBinding: usesTls && parameters.channel_binding !== 'disable',
    connectionTimeoutMillis: 1000 * (parameters.connect_timeout ?? CONNECT_TIMEOUT_SECONDS),
    query_timeout: QUERY_TIMEOUT_MS,
    statement_timeout: parameters.statement_timeout,
    lock_timeout: parameters.lock_timeout,
    keepAlive: parameters.keepalives === '1',
    keepAliveInitialDelayMillis: 1000 * (parameters.keepalives_idle ?? 0),
  });
  // A lost connection shows in the next query.
  let connectionError: unknown;
  client.on('error', (error) => {
    connectionError ??= error;
  });
  if (parameters.channel_binding === 'require') requireChannelBinding(client, usesTls);
  try {
    await client.connect();
    const { rows } = await client.query(
      "SELECT pg_is_in_recovery() AS standby, current_setting('transaction_read_only') = 'on' AS read_only",
    );
    const kinds = ['any', rows[0].standby ? 'standby' : 'primary', rows[0].read_only ? 'read-only' : 'read-write'];
    if (kinds.includes(wanted)) return client;
    return void closeClient(client);
  } catch (error) {
    closeClient(client);
    throw connectionError ?? error;
  }
}

/** Whether each attempt at a host uses TLS. The second is made only if the first is refused. */
function listTlsAttempts({ sslmode }: ConnectionParameters, { address }: DatabaseHost): boolean[] {
  if (sslmode === 'disable' || address.startsWith('/')) return [false];
  if (sslmode === 'allow') return [false, true];
  return sslmode === 'prefer' ? [true, false] : [true];
}

function orderHosts({ hosts, parameters }: DatabaseUrl): readonly DatabaseHost[] {
  if (parameters.load_balance_hosts !== 'random') return hosts;
  const remaining = [...hosts];
  return hosts.flatMap(() => remaining.splice(Math.floor(Math.random() * remaining.length), 1));
}

/** Tries each host in turn. As in libpq, one that is away or of the wrong kind is passed over, and a refusal is final. */
export async function connectToDatabase(url: DatabaseUrl): Promise<pg.Client> {
  const { parameters, place } = url;
  const { target_session_attrs: target, sslmode } = parameters;
  const hosts = orderHosts(url);
  const problems = new Set<string>();
  const listProblems = () => [...problems].sort().join('; ');

  async function tryHost(host: DatabaseHost, wanted: string): Promise<pg.Client | undefined> {
    const note = (problem: string) => problems.add(hosts.length > 1 ? `${describeHost(host)}: ${problem}` : problem);
    let failure: unknown;
    for (const usesTls of listTlsAttempts(parameters, host)) {
      try {
        const client = await openSession(parameters, host, usesTls, wanted);
        if (!client) note(`the session is not ${wanted}`);
        return client;
      } catch (error) {
        if (error instanceof CoveyError) throw error;
        failure = error;
        const isTlsOptional = sslmode === 'prefer' || sslmode === 'allow';
        if (!(isTlsOptional && /does not support SSL/.test(describeError(error)))) note(describeError(error));
        if (!isRefusal(error)) break;
      }
    }
    if (isConfigurationError(failure)) throw toCoveyError(place, failure, listProblems());
    return undefined;
  }

  for (const wanted of target === 'prefer-standby' ? ['standby', 'any'] : [target]) {
    for (const host of hosts) {
      const client = await tryHost(host, wanted);
      if (client) return client;
    }
  }
  throw new SharedStorageUnavailableError(`Cannot use ${place}: ${listProblems()}.`);
}
