import { createPrivateKey, X509Certificate } from 'node:crypto';
import { readFile } from 'node:fs/promises';
import { createSecureContext } from 'node:tls';
import { inputError, messageOf } from '../../shared/errors.js';
import { ifAbsent, OWNER_ONLY, readInput, writeAtomically } from '../../shared/node/files.js';
import { fingerprintOf } from '../../shared/node/tls.js';
import type { Term } from '../storage/storage.js';

export interface Certificate {
  /** Both in PEM. */
  readonly cert: Buffer;
  readonly key: Buffer;
  readonly fingerprint: string;
}

/** Sites trust the key by its fingerprint, so an expiry would only lock them out. */
const VALID_DAYS = 36_500;

async function selfSigned(): Promise<string> {
  const { generate } = await import('selfsigned');
  const made = await generate([{ name: 'commonName', value: 'covey-server' }], {
    keyType: 'ec',
    algorithm: 'sha256',
    notAfterDate: new Date(Date.now() + VALID_DAYS * 86_400_000),
  });
  return `${made.private.trim()}\n${made.cert.trim()}\n`;
}

function checked(cert: Uint8Array, key: Uint8Array, where: string): Certificate {
  const pair = { cert: Buffer.from(cert), key: Buffer.from(key) };
  try {
    createSecureContext(pair);
    const leaf = new X509Certificate(pair.cert);
    if (!leaf.checkPrivateKey(createPrivateKey(pair.key))) throw new Error('the key is not that of the certificate');
    return { ...pair, fingerprint: fingerprintOf(leaf) };
  } catch (error) {
    throw inputError(`${where} must hold a certificate and its unencrypted key, in PEM: ${messageOf(error)}.`);
  }
}

export const readCertificate = async ({ cert, key }: { cert: string; key: string }) =>
  checked(await readInput(cert), await readInput(key), `${cert} and ${key}`);

/** Made on first use. The key and the certificate share a file, so that a crash cannot leave one without the other. */
export async function ownCertificate(path: string, term?: Term): Promise<Certificate> {
  if (term) {
    const shared = Buffer.from(await term.secret('certificate', selfSigned));
    return checked(shared, shared, term.place);
  }
  const stored = await readFile(path).catch(ifAbsent);
  const both = stored ?? Buffer.from(await selfSigned());
  if (!stored) await writeAtomically(path, both, { mode: OWNER_ONLY });
  return checked(both, both, path);
}
