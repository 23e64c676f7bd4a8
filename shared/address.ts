import { inputError } from './errors.js';

export const DEFAULT_ADDRESS = '127.0.0.1:7433';

export interface Address {
  /** An IPv6 address stands in brackets. */
  readonly host: string;
  readonly port: number;
}

export const formatAddress = ({ host, port }: Address) => `${host}:${port}`;

/** As a socket takes it. `localhost` might otherwise mean IPv6 to one side and IPv4 to the other. */
export const toSocketHost = ({ host }: Address) => (host === 'localhost' ? '127.0.0.1' : host.replace(/[[\]]/g, ''));

/** Nothing, if it is not HOST:PORT. With no host it is this machine. */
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
