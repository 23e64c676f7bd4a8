import { existsSync } from 'node:fs';
import { isIP } from 'node:net';
import { homedir } from 'node:os';
import { join } from 'node:path';
import { type ConnectionOptions, checkServerIdentity, createSecureContext } from 'node:tls';
import { getErrorMessage, inputError } from '../../../shared/errors.js';
import { readInput } from '../../../shared/node/files.js';
import type { ConnectionParameters, DatabaseHost } from './url.js';

/** Reads the file that a parameter names, or else libpq's default file if there is one. */
async function readTlsFile(path: string | undefined, defaultName: string): Promise<Buffer | undefined> {
  const folder =
    process.platform === 'win32' ? join(process.env.APPDATA ?? '', 'postgresql') : join(homedir(), '.postgresql');
  const defaultPath = join(folder, defaultName);
  if (!path && !existsSync(defaultPath)) return undefined;
  return Buffer.from(await readInput(path ?? defaultPath));
}

/** As in libpq, a root certificate is checked against in every mode, and only `verify-full` also checks the name. */
export async function buildTlsOptions(
  parameters: ConnectionParameters,
  host: DatabaseHost,
): Promise<ConnectionOptions> {
  const { sslmode, sslrootcert } = parameters;
  const ca = sslrootcert === 'system' ? undefined : await readTlsFile(sslrootcert, 'root.crt');
  const crl = await readTlsFile(parameters.sslcrl, 'root.crl');
  const cert = await readTlsFile(parameters.sslcert, 'postgresql.crt');
  const key = cert && (await readTlsFile(parameters.sslkey, 'postgresql.key'));
  // With no root certificate, Node's public authorities are trusted. Anyone can get a certificate from those.
  const checksName = sslmode === 'verify-full' || !ca;
  try {
    return {
      secureContext: createSecureContext({
        ca,
        crl,
        cert,
        key,
        passphrase: parameters.sslpassword,
        minVersion: parameters.ssl_min_protocol_version,
        maxVersion: parameters.ssl_max_protocol_version,
      }),
      servername: isIP(host.name) ? undefined : host.name,
      rejectUnauthorized: Boolean(ca) || sslmode.startsWith('verify'),
      checkServerIdentity: (_, certificate) => (checksName ? checkServerIdentity(host.name, certificate) : undefined),
    };
  } catch (error) {
    throw inputError(`--database: cannot use sslcert, sslkey or sslcrl: ${getErrorMessage(error)}.`);
  }
}
