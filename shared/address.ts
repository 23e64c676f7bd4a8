import { inputError } from './errors.js';

export const DEFAULT_ADDRESS = '127.0.0.1:7433';

export interface Address {
  readonly host: string;
  readonly port: number;
}

export const showAddress = ({ host, port }: Address) => `${host}:${port}`;

/** Traffic is not encrypted, so both sides keep to this machine. */
export function parseLoopback(text: string): Address {
  const [, host, port] = /^(\[.*\]|[^:]*):(\d+)$/.exec(text) ?? [];
  if (!port || Number(port) > 65535)
    throw inputError(`"${text}" is not an address. Write HOST:PORT, such as 127.0.0.1:7433.`);
  if (!/^(|localhost|127(\.(25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)){3}|\[::1\])$/.test(host)) {
    throw inputError(
      `"${text}" is not a loopback address. This version of Covey has no TLS, so use 127.0.0.1, and an SSH tunnel between machines.`,
    );
  }
  return { host: host === '' || host === 'localhost' ? '127.0.0.1' : host, port: Number(port) };
}
