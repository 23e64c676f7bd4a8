// The proxy variables, read as curl reads them. Node 20 has no support of its own, and the rules of undici's
// EnvHttpProxyAgent and of grpc-js differ from each other, and send loopback through the proxy.
import { BlockList, isIP } from 'node:net';
import { hostname, networkInterfaces } from 'node:os';
import { unescape as percentDecode } from 'node:querystring';
import { isLoopback } from '../address.js';
import { CoveyError, inputError } from '../errors.js';

export interface HttpProxy {
  /** Its scheme, host and port. It has no credentials, so a message may quote it. */
  readonly origin: string;
  /** The environment variable that names it. */
  readonly variable: string;
  /** The value of the Proxy-Authorization header. */
  readonly authorization?: string;
}

/** A failure to get through a proxy. `status` is that of the proxy's response, if it gave one. */
export class ProxyError extends CoveyError {
  constructor(
    proxy: HttpProxy,
    problem: string,
    readonly status?: number,
  ) {
    super('failed', `${describeProxy(proxy)} ${problem}`);
  }

  /** Whether trying again cannot help until the user has corrected the credentials. */
  get needsCredentials(): boolean {
    return this.status === 407;
  }
}

export const describeProxy = ({ origin, variable }: HttpProxy) => `the proxy ${origin} (${variable})`;

/** The error for a proxy's response other than 2xx. `target` is the HOST:PORT that it was asked for. */
export function proxyStatusError(proxy: HttpProxy, status: number, target: string): ProxyError {
  if (status !== 407) {
    const problem = status >= 500 ? 'could not reach' : 'refused to connect to';
    return new ProxyError(proxy, `${problem} ${target} (status ${status})`, status);
  }
  const problem = proxy.authorization
    ? 'did not accept the user name and password (status 407)'
    : 'wants credentials (status 407). Write it as http://USER:PASSWORD@HOST:PORT';
  return new ProxyError(proxy, problem, status);
}

/** The first of these that is set and not empty, in lower case or else in upper case. */
function readVariable(env: NodeJS.ProcessEnv, ...names: string[]) {
  return names
    .flatMap((name) => [name, name.toUpperCase()])
    .map((variable) => ({ variable, value: env[variable]?.trim() ?? '' }))
    .find(({ value }) => value);
}

/** No error quotes the value, which may hold a password. */
function parseProxy(variable: string, value: string): HttpProxy {
  const text = value.includes('://') ? value : `http://${value}`;
  const url = URL.canParse(text) ? new URL(text) : undefined;
  // An unescaped "/", "?" or "#" in a password ends the host early, and part of the password would pass for a port.
  if (!url || `${url.pathname}${url.search}${url.hash}`.includes('@'))
    throw inputError(
      `${variable} is not a proxy's URL. Write http://HOST:PORT or http://USER:PASSWORD@HOST:PORT, and percent-encode the password.`,
    );
  if (!['http:', 'https:'].includes(url.protocol))
    throw inputError(`${variable} must name an http:// or https:// proxy. Change it, or list the host in NO_PROXY.`);
  const credentials = Buffer.from(`${percentDecode(url.username)}:${percentDecode(url.password)}`);
  const authorization = url.username || url.password ? `Basic ${credentials.toString('base64')}` : undefined;
  return { origin: url.origin, variable, authorization };
}

/** Whether the IP address `host` is in `network`, which is an address or a CIDR block. */
function isInNetwork(host: string, network: string): boolean {
  const [base, prefix] = network.split('/');
  if (isIP(base) !== isIP(host)) return false;
  const [family, maxPrefix] = isIP(host) === 4 ? (['ipv4', 32] as const) : (['ipv6', 128] as const);
  if (prefix !== undefined && !(/^\d+$/.test(prefix) && Number(prefix) <= maxPrefix)) return false;
  const block = new BlockList();
  block.addSubnet(base, Number(prefix ?? maxPrefix), family);
  return block.check(host, family);
}

function matchesNoProxyEntry(entry: string, host: string, port: number): boolean {
  if (entry === '*') return true;
  // A bare IPv6 address has colons but no port.
  const [, pattern = entry, onlyPort] = /^\[(.+)\](?::(\d+))?$/.exec(entry) ?? /^([^:]+):(\d+)$/.exec(entry) ?? [];
  if (onlyPort && Number(onlyPort) !== port) return false;
  if (isIP(host)) return isInNetwork(host, pattern);
  const domain = pattern.replace(/^\*?\.|\.$/g, '');
  return host === domain || host.endsWith(`.${domain}`);
}

function isThisMachine(host: string): boolean {
  if (isLoopback(host) || ['0.0.0.0', '::', hostname().toLowerCase()].includes(host)) return true;
  return Object.values(networkInterfaces()).some((addresses) => addresses?.some(({ address }) => address === host));
}

/** The proxy through which to reach `url`, or undefined to connect directly. This machine is always reached directly. */
export function findProxy(url: URL, env: NodeJS.ProcessEnv = process.env): HttpProxy | undefined {
  const isSecure = url.protocol === 'https:';
  const setting = readVariable(env, isSecure ? 'https_proxy' : 'http_proxy', 'all_proxy');
  if (!setting) return undefined;
  const host = url.hostname.replace(/^\[|\]$|\.$/g, '');
  const port = Number(url.port || (isSecure ? 443 : 80));
  const entries =
    readVariable(env, 'no_proxy')
      ?.value.toLowerCase()
      .match(/[^\s,]+/g) ?? [];
  if (entries.some((entry) => matchesNoProxyEntry(entry, host, port)) || isThisMachine(host)) return undefined;
  return parseProxy(setting.variable, setting.value);
}
