// Each URL is also given to psql, so libpq itself vouches for the expected result.
import { spawnSync } from 'node:child_process';
import { appendFileSync, chmodSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, afterEach, beforeAll, beforeEach, expect, test, vi } from 'vitest';
import { PostgresConnection } from '../../server/storage/postgres/connection.js';
import { SharedStorageUnavailableError } from '../../server/storage/store-interfaces.js';
import { postgres, sh } from '../support/services.js';

const folder = join(process.env.COVEY_SERVICES, 'postgres', 'tls');
const path = (name: string) => join(folder, name);

/** The suite's own server has no TLS. The other two have, with a certificate for `localhost` only. */
const PLAIN = 5432;
const PRIMARY = 5433;
const STANDBY = 5434;
const CLOSED = 1;

const ACCESS_RULES = `
hostssl all tls_only all trust
hostnossl all plain_only all trust
hostssl all with_certificate all cert
host all with_password all scram-sha-256
host all with_cleartext all password
host all covey all trust
`;

function issueCertificate(name: string, subject: string, issuer?: string) {
  const signer = issuer ? ['-CA', path(`${issuer}.crt`), '-CAkey', path(`${issuer}.key`)] : [];
  const request = `req -x509 -quiet -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=${subject}`.split(' ');
  sh('openssl', ...request, '-out', path(`${name}.crt`), '-keyout', path(`${name}.key`), ...signer);
  chmodSync(path(`${name}.key`), 0o600);
}

beforeAll(() => {
  mkdirSync(path('home/.postgresql'), { recursive: true });
  issueCertificate('ca', 'ca');
  issueCertificate('other-ca', 'other-ca');
  issueCertificate('server', 'localhost', 'ca');
  issueCertificate('client', 'with_certificate', 'ca');
  writeFileSync(path('home/.postgresql/root.crt'), readFileSync(path('other-ca.crt')));
  sh('chown', 'nobody', folder, path('server.key'));

  postgres('initdb', '--pgdata', path('primary'), '-o', '--username covey --no-sync --locale C');
  writeFileSync(path('primary/pg_hba.conf'), ACCESS_RULES);
  appendFileSync(
    path('primary/postgresql.conf'),
    `listen_addresses = '127.0.0.1'\nunix_socket_directories = ''\nssl = on\nssl_ca_file = '${path('ca.crt')}'
     ssl_cert_file = '${path('server.crt')}'\nssl_key_file = '${path('server.key')}'\n`,
  );
  sh('cp', '--archive', path('primary'), path('standby'));
  writeFileSync(path('standby/standby.signal'), '');
  postgres('start', '--pgdata', path('primary'), '-o', `-p ${PRIMARY}`);
  postgres('start', '--pgdata', path('standby'), '-o', `-p ${STANDBY}`);
  const users = ['tls_only', 'plain_only', 'with_certificate', 'with_password', 'with_cleartext'];
  const createUsers = users.map((user) => `CREATE USER ${user} PASSWORD 'p@ss';`).join('');
  sh('psql', `postgres://covey@127.0.0.1:${PRIMARY}/postgres`, '-c', createUsers);
}, 120_000);

afterAll(() => {
  for (const name of ['primary', 'standby']) postgres('stop', '--pgdata', path(name), '--mode', 'immediate');
});

// So that no ~/.postgresql or ~/.pgpass of the real user counts.
beforeEach(() => void vi.stubEnv('HOME', folder));
afterEach(() => vi.unstubAllEnvs());

const DESCRIBE_SESSION = `SELECT inet_server_port() || CASE WHEN ssl THEN ' tls' ELSE ' plain' END AS session
  FROM pg_stat_ssl WHERE pid = pg_backend_pid()`;

/** `refused` is a mistake in the settings, and `away` is worth waiting out. */
async function connectAsCovey(url: string) {
  try {
    const connection = await PostgresConnection.open(url, 'test');
    const [{ session }] = await connection.query(DESCRIBE_SESSION);
    connection.close();
    return session;
  } catch (error) {
    if (error instanceof SharedStorageUnavailableError) return 'away';
    if (error.code === 'input') return 'refused';
    throw error;
  }
}

function connectAsPsql(url: string) {
  const { status, stdout } = spawnSync('psql', [url, '-XwtAc', DESCRIBE_SESSION], { encoding: 'utf8' });
  return status === 0 ? stdout.trim() : 'failed';
}

const at = (port: number, query = '', user = 'covey', host = 'localhost') =>
  `postgres://${user}@${host}:${port}/postgres?${query}`;
const atEach = (ports: number[], query = '', user = 'covey') =>
  `postgres://${user}@${ports.map((port) => `localhost:${port}`).join()}/postgres?${query}`;
const ROOT = `sslrootcert=${path('ca.crt')}`;
const OTHER_ROOT = `sslrootcert=${path('other-ca.crt')}`;
const CLIENT = `sslcert=${path('client.crt')}&sslkey=${path('client.key')}`;

test.each(
  [
    [at(PRIMARY), `${PRIMARY} tls`],
    [at(PLAIN), `${PLAIN} plain`],
    [at(PRIMARY, 'sslmode=disable'), `${PRIMARY} plain`],
    [at(PRIMARY, 'sslmode=disable', 'tls_only'), 'refused'],
    [at(PRIMARY, 'sslmode=allow'), `${PRIMARY} plain`],
    [at(PRIMARY, 'sslmode=allow', 'tls_only'), `${PRIMARY} tls`],
    [at(PRIMARY, 'sslmode=prefer', 'plain_only'), `${PRIMARY} plain`],
    [at(PRIMARY, `sslmode=prefer&${OTHER_ROOT}`), `${PRIMARY} plain`],
    [at(PRIMARY, 'sslmode=require'), `${PRIMARY} tls`],
    [at(PLAIN, 'sslmode=require'), 'refused'],
    [at(PRIMARY, `sslmode=require&${OTHER_ROOT}`), 'refused'],
    [at(PRIMARY, `sslmode=require&${ROOT}`, 'covey', '127.0.0.1'), `${PRIMARY} tls`],
    [at(PRIMARY, 'sslmode=require&sslnegotiation=direct'), `${PRIMARY} tls`],
    [at(PRIMARY, 'sslmode=verify-ca'), 'refused'],
    [at(PRIMARY, `sslmode=verify-ca&${ROOT}`, 'covey', '127.0.0.1'), `${PRIMARY} tls`],
    [at(PRIMARY, `sslmode=verify-ca&${OTHER_ROOT}`), 'refused'],
    [at(PRIMARY, `sslmode=verify-full&${ROOT}`), `${PRIMARY} tls`],
    [at(PRIMARY, `sslmode=verify-full&${ROOT}`, 'covey', '127.0.0.1'), 'refused'],
    [at(PRIMARY, `sslmode=verify-full&${ROOT}&hostaddr=127.0.0.1`), `${PRIMARY} tls`],
    [at(PRIMARY, `sslmode=verify-full&${ROOT}&hostaddr=127.0.0.1`, 'covey', 'other.test'), 'refused'],
    [at(PRIMARY, 'sslmode=verify-full&sslrootcert=/no/such.crt'), 'refused'],
    [at(PRIMARY, 'sslrootcert=system'), 'refused'],
    [at(PRIMARY, CLIENT, 'with_certificate'), `${PRIMARY} tls`],
    [at(PRIMARY, '', 'with_certificate'), 'refused'],
    [at(PRIMARY, 'channel_binding=require', 'with_password:p%40ss'), `${PRIMARY} tls`],
    [at(PRIMARY, 'channel_binding=require&sslmode=disable', 'with_password:p%40ss'), 'refused'],
    [at(PRIMARY, 'channel_binding=require', 'with_cleartext:p%40ss'), 'refused'],
    [at(PRIMARY, 'channel_binding=require'), 'refused'],
    [at(PRIMARY, '', 'with_password:wrong'), 'refused'],
    [atEach([CLOSED, PRIMARY]), `${PRIMARY} tls`],
    [atEach([CLOSED, CLOSED]), 'away'],
    [atEach([PRIMARY, PLAIN], '', 'with_password:wrong'), 'refused'],
    [atEach([STANDBY, PRIMARY], 'target_session_attrs=any'), `${STANDBY} tls`],
    [atEach([STANDBY, PRIMARY], 'target_session_attrs=read-write'), `${PRIMARY} tls`],
    [atEach([STANDBY, PRIMARY], 'target_session_attrs=primary&load_balance_hosts=random'), `${PRIMARY} tls`],
    [atEach([PRIMARY, STANDBY], 'target_session_attrs=read-only'), `${STANDBY} tls`],
    [atEach([PRIMARY, STANDBY], 'target_session_attrs=prefer-standby'), `${STANDBY} tls`],
    [atEach([CLOSED, PRIMARY], 'target_session_attrs=prefer-standby'), `${PRIMARY} tls`],
    [atEach([CLOSED, STANDBY], 'target_session_attrs=primary'), 'away'],
    [at(PRIMARY), `${PRIMARY} plain`, { PGSSLMODE: 'disable' }],
    [at(PRIMARY), `${PRIMARY} tls`, { PGSSLMODE: 'verify-full', PGSSLROOTCERT: path('ca.crt') }],
    [at(PRIMARY, 'sslmode=require'), 'refused', { HOME: path('home') }],
    [at(PRIMARY, '', 'with_password'), `${PRIMARY} tls`, { PGPASSWORD: 'p@ss' }],
    [
      'postgres:///postgres',
      `${PRIMARY} tls`,
      { PGHOST: 'localhost,localhost', PGPORT: `${STANDBY},${PRIMARY}`, PGTARGETSESSIONATTRS: 'primary' },
    ],
  ].map(([url, expected, env = {}]) => [url, env, expected]),
)('%s with %j: %s', async (url, env, expected) => {
  for (const [name, value] of Object.entries(env)) vi.stubEnv(name, value);
  expect(await connectAsCovey(url)).toBe(expected);
  expect(connectAsPsql(url)).toBe(['refused', 'away'].includes(expected) ? 'failed' : expected);
});

test('by default a host that cannot be written to is passed over', async () => {
  expect(await connectAsCovey(atEach([STANDBY, PRIMARY]))).toBe(`${PRIMARY} tls`);
});

test('a password may come from ~/.pgpass', async () => {
  writeFileSync(path('.pgpass'), `localhost:${PRIMARY}:*:with_password:p@ss\n`, { mode: 0o600 });
  expect(await connectAsCovey(at(PRIMARY, '', 'with_password'))).toBe(`${PRIMARY} tls`);
});

test('the error says what was wrong with each host', async () => {
  await expect(PostgresConnection.open(atEach([CLOSED, STANDBY]), 'test')).rejects.toThrow(
    /localhost:1: .*ECONNREFUSED.*; localhost:5434: the session is not read-write\.$/,
  );
});
