import type { Sodium } from '../../shared/sodium.js';

/** A vector of integers modulo 2^32, or of pairs of words modulo 2^64 with the low word first. */
export interface MaskedVectorShape {
  readonly length: number;
  readonly words: 1 | 2;
}

/** Adds `terms` to `sum` in place, or with a `sign` of -1 subtracts them. */
export function addModular(
  sum: Uint32Array,
  terms: Uint32Array,
  words: MaskedVectorShape['words'],
  sign: 1 | -1 = 1,
): void {
  if (words === 1) for (let i = 0; i < sum.length; i++) sum[i] += sign * terms[i];
  else {
    for (let i = 0; i < sum.length; i += 2) {
      const low = sum[i] + sign * terms[i];
      sum[i] = low;
      sum[i + 1] += sign * terms[i + 1] + Math.floor(low * 2 ** -32);
    }
  }
}

const CHUNK_WORDS = 2 ** 16;
const WORDS_PER_BLOCK = 4;

/**
 * Adds or subtracts the key stream of AES-256 in counter mode, which the platform computes several times faster than
 * libsodium's.
 */
export async function applyMask(vector: Uint32Array, key: Uint8Array, words: MaskedVectorShape['words'], sign: 1 | -1) {
  const cipher = await crypto.subtle.importKey('raw', new Uint8Array(key), 'AES-CTR', false, ['encrypt']);
  const zeros = new Uint32Array(Math.min(CHUNK_WORDS, vector.length));
  for (let start = 0; start < vector.length; start += CHUNK_WORDS) {
    const chunk = vector.subarray(start, start + CHUNK_WORDS);
    const counter = new DataView(new ArrayBuffer(16));
    counter.setUint32(12, start / WORDS_PER_BLOCK);
    const mode = { name: 'AES-CTR', counter: counter.buffer, length: 64 };
    addModular(
      chunk,
      new Uint32Array(await crypto.subtle.encrypt(mode, cipher, zeros.subarray(0, chunk.length))),
      words,
      sign,
    );
  }
}

export const KEY_BYTES = 32;

/** A key for one purpose, so that no secret is ever used for two. */
export const deriveKey = (sodium: Sodium, secret: Uint8Array, ...purpose: string[]): Uint8Array =>
  sodium.crypto_generichash(KEY_BYTES, JSON.stringify(purpose), secret);

/** What two clients agree on, from one's secret key and the other's public key. Throws for a key of low order. */
export const computeSharedSecret = (sodium: Sodium, secretKey: string, publicKey: string): Uint8Array =>
  sodium.crypto_box_beforenm(sodium.from_base64(publicKey), sodium.from_base64(secretKey));

/** One client's side of a mask that it shares with another. The two sides cancel. */
export interface PairMaskKeys {
  readonly attempt: string;
  readonly own: string;
  readonly other: string;
  readonly secretKey: string;
  readonly publicKey: string;
}

export function applyPairMask(
  sodium: Sodium,
  vector: Uint32Array,
  words: MaskedVectorShape['words'],
  pairing: PairMaskKeys,
) {
  const { attempt, own, other, secretKey, publicKey } = pairing;
  const key = deriveKey(sodium, computeSharedSecret(sodium, secretKey, publicKey), 'pair mask', attempt);
  return applyMask(vector, key, words, own < other ? 1 : -1);
}

export const deriveSelfMaskKey = (sodium: Sodium, seed: string, attempt: string) =>
  deriveKey(sodium, sodium.from_base64(seed), 'self mask', attempt);

/** With these two, the server checks a secret that it has reconstructed from shares. */
export const commitToSeed = (sodium: Sodium, seed: string) =>
  sodium.to_base64(deriveKey(sodium, sodium.from_base64(seed), 'commitment'));
export const derivePublicKey = (sodium: Sodium, secretKey: string) =>
  sodium.to_base64(sodium.crypto_scalarmult_base(sodium.from_base64(secretKey)));
