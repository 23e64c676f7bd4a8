import { createPrivateKey, X509Certificate } from 'node:crypto';
import { readFile } from 'node:fs/promises';
import { createSecureContext } from 'node:tls';
import { publicKeyFingerprint } from '../../federation/node/tls.js';
import { getErrorMessage, inputError } from '../../shared/errors.js';
import { ignoreNotFound, OWNER_ONLY, readInput, writeAtomically } from '../../shared/node/files.js';
import { loadOptional } from '../../shared/node/optional-packages.js';
import type { LeaderTerm } from '../storage/store-interfaces.js';

export interface Certificate {
  /** Both in PEM. */
  readonly cert: Buffer;
  readonly key: Buffer;
  readonly fingerprint: string;
}

/** Sites trust the key by its fingerprint, so an expiry would only lock them out. */
const VALID_DAYS = 36_500;

async function generateSelfSigned(): Promise<string> {
  const { generate } = await loadOptional('certificate', () => import('selfsigned'));
  const generated = await generate([{ name: 'commonName', value: 'covey-server' }], {
    keyType: 'ec',
    algorithm: 'sha256',
    notAfterDate: new Date(Date.now() + VALID_DAYS * 86_400_000),
  });
  return `${generated.private.trim()}\n${generated.cert.trim()}\n`;
}

function parseCertificate(cert: Uint8Array, key: Uint8Array, source: string): Certificate {
  const pair = { cert: Buffer.from(cert), key: Buffer.from(key) };
  try {
    createSecureContext(pair);
    const leaf = new X509Certificate(pair.cert);
    if (!leaf.checkPrivateKey(createPrivateKey(pair.key))) throw new Error('the key is not that of the certificate');
    return { ...pair, fingerprint: publicKeyFingerprint(leaf) };
  } catch (error) {
    throw inputError(`${source} must hold a certificate and its unencrypted key, in PEM: ${getErrorMessage(error)}.`);
  }
}

export const readCertificate = async ({ cert, key }: { cert: string; key: string }) =>
  parseCertificate(await readInput(cert), await readInput(key), `${cert} and ${key}`);

/** The key and the certificate share a file, so that a crash cannot leave one without the other. */
export async function loadOrCreateCertificate(path: string, term?: LeaderTerm): Promise<Certificate> {
  if (term) {
    const sharedPem = Buffer.from(await term.secret('certificate', generateSelfSigned));
    return parseCertificate(sharedPem, sharedPem, term.place);
  }
  const stored = await readFile(path).catch(ignoreNotFound);
  const pem = stored ?? Buffer.from(await generateSelfSigned());
  if (!stored) await writeAtomically(path, pem, { mode: OWNER_ONLY });
  return parseCertificate(pem, pem, path);
}
