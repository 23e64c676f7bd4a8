import { inputError } from './errors.js';

export const DEFAULT_ADDRESS = '127.0.0.1:7433';

export interface Address {
  /** A name or an IP address. An IPv6 address keeps its brackets. */
  readonly host: string;
  readonly port: number;
}

export const formatAddress = ({ host, port }: Address) => `${host}:${port}`;

/**
 * The host in the form that a socket takes. `localhost` is pinned to IPv4, or the two ends might resolve it
 * differently.
 */
export const toSocketHost = ({ host }: Address) => (host === 'localhost' ? '127.0.0.1' : host.replace(/[[\]]/g, ''));

/** Parses HOST:PORT, or returns undefined. An empty host means this machine. */
export function tryParseAddress(text: string): Address | undefined {
  const [, host, port] = /^(\[[\da-fA-F:.]+\]|[\w.-]{0,253}):(\d{1,5})$/.exec(text) ?? [];
  if (!port || Number(port) > 65535) return undefined;
  return { host: host || '127.0.0.1', port: Number(port) };
}

export function parseAddress(text: string): Address {
  const address = tryParseAddress(text);
  if (!address) throw inputError(`"${text}" is not an address. Write HOST:PORT, such as ${DEFAULT_ADDRESS}.`);
  return address;
}

export const isLoopback = (host: string) =>
  /^(localhost|(::ffff:)?127(\.(25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)){3}|\[::1\]|::1)$/.test(host);
