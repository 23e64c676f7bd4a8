// A database's URL, read as libpq reads it: https://www.postgresql.org/docs/current/libpq-connect.html. The parser of
// node-postgres takes one host, and gives `sslmode` other meanings.
import { unescape as percentDecode } from 'node:querystring';
import * as z from 'zod';
import { inputError } from '../../../shared/errors.js';

const text = z.string().optional();
const wholeNumber = z.string().regex(/^\d+$/, 'expected a whole number').transform(Number).optional();
const tlsVersion = z.enum(['TLSv1', 'TLSv1.1', 'TLSv1.2', 'TLSv1.3']);

const parametersSchema = z.object({
  host: text,
  hostaddr: text,
  port: text,
  dbname: text,
  user: text,
  password: text,
  options: text,
  connect_timeout: wholeNumber,
  keepalives: z.enum(['0', '1']).default('1'),
  keepalives_idle: wholeNumber,
  // libpq's default is `any`, but a server has no use for a host that it cannot write to.
  target_session_attrs: z
    .enum(['any', 'read-write', 'read-only', 'primary', 'standby', 'prefer-standby'])
    .default('read-write'),
  load_balance_hosts: z.enum(['disable', 'random']).default('disable'),
  sslmode: z.enum(['disable', 'allow', 'prefer', 'require', 'verify-ca', 'verify-full']).default('prefer'),
  sslnegotiation: z.enum(['postgres', 'direct']).default('postgres'),
  sslrootcert: text,
  sslcrl: text,
  sslcert: text,
  sslkey: text,
  sslpassword: text,
  ssl_min_protocol_version: tlsVersion.default('TLSv1.2'),
  ssl_max_protocol_version: tlsVersion.optional(),
  channel_binding: z.enum(['disable', 'prefer', 'require']).default('prefer'),
  gssencmode: z.enum(['disable', 'prefer']).optional(),
  // These two belong to node-postgres.
  statement_timeout: wholeNumber,
  lock_timeout: wholeNumber,
});

export type ConnectionParameters = z.output<typeof parametersSchema>;

/** The environment variable that gives a parameter which the URL leaves out. */
const VARIABLES: Partial<Record<keyof ConnectionParameters, string>> = {
  host: 'PGHOST',
  hostaddr: 'PGHOSTADDR',
  port: 'PGPORT',
  dbname: 'PGDATABASE',
  user: 'PGUSER',
  password: 'PGPASSWORD',
  options: 'PGOPTIONS',
  connect_timeout: 'PGCONNECT_TIMEOUT',
  target_session_attrs: 'PGTARGETSESSIONATTRS',
  load_balance_hosts: 'PGLOADBALANCEHOSTS',
  sslmode: 'PGSSLMODE',
  sslnegotiation: 'PGSSLNEGOTIATION',
  sslrootcert: 'PGSSLROOTCERT',
  sslcrl: 'PGSSLCRL',
  sslcert: 'PGSSLCERT',
  sslkey: 'PGSSLKEY',
  ssl_min_protocol_version: 'PGSSLMINPROTOCOLVERSION',
  ssl_max_protocol_version: 'PGSSLMAXPROTOCOLVERSION',
  channel_binding: 'PGCHANNELBINDING',
  gssencmode: 'PGGSSENCMODE',
};

const UNSUPPORTED_VARIABLES = ['PGSERVICE', 'PGREQUIREAUTH', 'PGREQUIREPEER', 'PGSSLCERTMODE', 'PGSSLCRLDIR'];
/** To go on without one of these could mean another database, or less protection than was asked for. */
const UNSAFE_TO_IGNORE = /^(ssl(?!sni$|compression$)|require|service$)/i;
/** What the `ssl` parameter of JDBC and node-postgres stands for. */
const SSL_ALIASES: Record<string, string> = {
  true: 'require',
  1: 'require',
  'no-verify': 'require',
  false: 'disable',
  0: 'disable',
};

export interface DatabaseHost {
  /** A name, an IP address, or the folder of a Unix socket. It is what a certificate must name. */
  readonly name: string;
  /** What to dial: `hostaddr`, or else the name. */
  readonly address: string;
  readonly port: number;
}

export interface DatabaseUrl {
  readonly hosts: readonly DatabaseHost[];
  readonly parameters: ConnectionParameters;
  /** Names the database in messages, without its user or password. */
  readonly place: string;
  /** The parameters and variables that were given, and have no effect. */
  readonly unused: readonly string[];
}

const URL_PATTERN = /^postgres(?:ql)?:\/\/(?:([^:/?]*)(?::([^/]*))?@)?([^/?@]*)(?:\/([^?@]*))?(?:\?(.*))?$/;
const HOST_PATTERN = /^(?:\[(.+)\]|([^:[\]]*))(?::(\d*))?$/;

/** It quotes nothing of the URL, which may hold a password. */
const malformedError = () =>
  inputError(
    '--database takes a URL such as postgres://user@host:5432/covey?sslmode=verify-full. Percent-encode any password in it.',
  );

/** The parameters that the URL itself gives. Hosts and ports become lists with commas, as in libpq. */
function splitUrl(url: string): Record<string, string> {
  const match = URL_PATTERN.exec(url);
  if (!match) throw malformedError();
  const [, user, password, authority, dbname, query = ''] = match;
  const addresses = authority.split(',').map((address) => {
    const parts = HOST_PATTERN.exec(address);
    if (!parts) throw malformedError();
    return { host: parts[1] ?? parts[2], port: parts[3] };
  });
  const host = addresses.map((address) => address.host).join();
  const port = addresses.map((address) => address.port).join();
  const entries: [string, string | undefined][] = Object.entries({ user, password, dbname, host, port });
  for (const pair of query.split('&').filter(Boolean)) {
    const [, key, value] = /^([^=]+)=(.*)$/.exec(pair) ?? [];
    if (!key) throw malformedError();
    // libpq takes "+" as it stands. node-postgres takes it for a space, and `options` is often written so.
    entries.push([percentDecode(key), key === 'options' ? value.replaceAll('+', ' ') : value]);
  }
  return Object.fromEntries(entries.flatMap(([key, value]) => (value ? [[key, percentDecode(value)]] : [])));
}

function listHosts({ host, hostaddr, port = '' }: ConnectionParameters): DatabaseHost[] {
  const names = (host ?? hostaddr ?? '').split(',');
  const addresses = hostaddr?.split(',') ?? names;
  const ports = port.split(',');
  if (addresses.length !== names.length || ![1, names.length].includes(ports.length))
    throw inputError('--database: give one port, or one for each host. With hostaddr, give one for each host.');
  return names.map((givenName, i) => {
    const hostPort = Number((ports[i] ?? ports[0]) || 5432);
    if (!Number.isInteger(hostPort) || hostPort < 1 || hostPort > 65_535)
      throw inputError('--database: a port must be a number from 1 to 65535.');
    const name = givenName || addresses[i] || 'localhost';
    return { name, address: addresses[i] || name, port: hostPort };
  });
}

export function describeHost({ name, port }: DatabaseHost): string {
  const host = name.includes(':') ? `[${name}]` : name;
  return port === 5432 ? host : `${host}:${port}`;
}

function checkParameters(given: Record<string, string | undefined>): ConnectionParameters {
  const { data, error } = parametersSchema.safeParse(given);
  if (!data) {
    const [{ path, message }] = error.issues;
    const variable = VARIABLES[path[0] as keyof ConnectionParameters];
    throw inputError(`--database: ${String(path[0])}${variable ? ` (or ${variable})` : ''} is wrong. ${message}.`);
  }
  if (data.sslrootcert === 'system' && data.sslmode !== 'verify-full')
    throw inputError('--database: sslrootcert=system needs sslmode=verify-full.');
  if (data.sslnegotiation === 'direct' && ['disable', 'allow', 'prefer'].includes(data.sslmode))
    throw inputError('--database: sslnegotiation=direct needs sslmode=require, verify-ca or verify-full.');
  return data;
}

export function parseDatabaseUrl(url: string, env: NodeJS.ProcessEnv = process.env): DatabaseUrl {
  const { ssl, uselibpqcompat: _alwaysOn, ...inUrl } = splitUrl(url);
  const unknown = Object.keys(inUrl).filter((key) => !Object.hasOwn(parametersSchema.shape, key));
  const unsafe = unknown.find((key) => UNSAFE_TO_IGNORE.test(key));
  if (unsafe) throw inputError(`--database: Covey does not know the parameter "${unsafe}". Correct it, or remove it.`);

  const given: Record<string, string | undefined> = { ...inUrl };
  if (ssl) given.sslmode ??= SSL_ALIASES[ssl] ?? ssl;
  for (const [key, variable] of Object.entries(VARIABLES)) given[key] ??= env[variable] || undefined;
  if (given.sslmode === 'no-verify') given.sslmode = 'require';
  // libpq does this only for `system`. Release 0.1.0 did it for any in the URL, and those must not fall back to plain text.
  if (inUrl.sslrootcert || given.sslrootcert === 'system') given.sslmode ??= 'verify-full';

  const parameters = checkParameters(given);
  const hosts = listHosts(parameters);
  return {
    hosts,
    parameters,
    place: `the database ${hosts.map(describeHost).join()}${parameters.dbname ? `/${parameters.dbname}` : ''}`,
    unused: [...unknown, ...UNSUPPORTED_VARIABLES.filter((variable) => env[variable])],
  };
}
