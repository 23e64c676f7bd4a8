export const toHex = (bytes: Uint8Array): string =>
  Array.from(bytes, (byte) => byte.toString(16).padStart(2, '0')).join('');

export async function sha256(content: Uint8Array | string): Promise<string> {
  const bytes = typeof content === 'string' ? new TextEncoder().encode(content) : content;
  // The platform hashes only in one piece, and Node only below 2 GiB.
  if (bytes.length >= 2 ** 31) return toHex((await import('@noble/hashes/sha2.js')).sha256(bytes));
  return toHex(new Uint8Array(await crypto.subtle.digest('SHA-256', bytes as Uint8Array<ArrayBuffer>)));
}

/** Unpredictable bytes from the platform, in hex. */
export const secureRandomHex = (bytes: number): string => toHex(crypto.getRandomValues(new Uint8Array(bytes)));
