import { existsSync } from 'node:fs';
import { mkdir } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import type { TransferEvent } from '../../../shared/assets.js';
import { CoveyError, getErrorMessage, inputError } from '../../../shared/errors.js';
import { receiveFile } from '../../../shared/node/asset-folder.js';
import { proxyFetch } from '../../../shared/node/proxy-fetch.js';

// This makes the two requests that the Python client makes, which every mirror answers. @huggingface/hub wants an ETag
// on a ranged GET, and some mirrors give one only for HEAD.

/** `owner/name`, or one of the old names that have no owner, and perhaps `@revision`. */
export const HUB_NAME = /^(\w[\w.-]*(?:\/\w[\w.-]*)?)(?:@([\w./-]+))?$/;

/** Finds one of a checkpoint's files, and gives its local path, or undefined if there is no such file. */
export type FileLocator = (file: string) => Promise<string | undefined>;

const MAX_REDIRECTS = 5;

/**
 * Follows redirects, and sends the token to the Hub alone. A HEAD request does not follow the one to the file store,
 * since only the Hub's own response has a large file's SHA-256.
 */
async function request(
  method: 'HEAD' | 'GET',
  url: URL,
  headers: Record<string, string>,
  redirects = 0,
): Promise<Response> {
  const response = await proxyFetch(url, { method, headers, redirect: 'manual' });
  const location = response.ok ? null : response.headers.get('location');
  const describesFile = method === 'HEAD' && response.headers.has('x-linked-size');
  if (!location || describesFile || redirects === MAX_REDIRECTS) return response;
  await response.body?.cancel();
  const next = new URL(location, url);
  const { authorization: _, ...anonymous } = headers;
  return request(method, next, next.origin === url.origin ? headers : anonymous, redirects + 1);
}

async function* downloadBytes(url: URL, headers: Record<string, string>, offset: number): AsyncIterable<Uint8Array> {
  const response = await request('GET', url, offset ? { ...headers, range: `bytes=${offset}-` } : headers);
  if (!response.ok) throw new Error(`status ${response.status}`);
  // A server may ignore the range.
  let bytesToSkip = response.status === 206 ? 0 : offset;
  for await (const chunk of response.body as unknown as AsyncIterable<Uint8Array>) {
    if (chunk.length > bytesToSkip) yield chunk.subarray(bytesToSkip);
    bytesToSkip = Math.max(0, bytesToSkip - chunk.length);
  }
}

/** Downloads a repository's files into `folder` as they are asked for. */
export function createHubLocator(
  name: string,
  folder: string,
  onTransfer?: (event: TransferEvent) => void,
): FileLocator {
  const [, repo, revision = 'main'] = HUB_NAME.exec(name) ?? [];
  const { HF_ENDPOINT: endpoint, HF_TOKEN: token, HF_HUB_OFFLINE: offline = '' } = process.env;
  if (/^(1|on|yes|true)$/i.test(offline))
    throw inputError(`${name} is not a folder, nor in the cache, and HF_HUB_OFFLINE is set.`);
  const base = `${(endpoint || 'https://huggingface.co').replace(/\/$/, '')}/${repo}/resolve/${encodeURIComponent(revision)}`;
  const headers = { 'accept-encoding': 'identity', ...(token && { authorization: `Bearer ${token}` }) };

  const fetchInto = async (path: string, file: string) => {
    const url = new URL(`${base}/${file.split('/').map(encodeURIComponent).join('/')}`);
    const { status, headers: responseHeaders } = await request('HEAD', url, headers);
    if (status === 404) return undefined;
    if (status === 401 || status === 403)
      throw inputError(
        `${name} is not a folder, nor a model that the Hugging Face Hub will give. Check the name, or set HF_TOKEN.`,
      );
    const size = Number(
      responseHeaders.get('x-linked-size') ??
        (status === 200 ? responseHeaders.get('content-length') : null) ??
        Number.NaN,
    );
    if (!Number.isInteger(size)) throw new Error(status === 200 ? 'the Hub gave no size' : `status ${status}`);
    // A large file's tag is its SHA-256.
    const digest = /[0-9a-f]{64}/.exec(responseHeaders.get('x-linked-etag') ?? responseHeaders.get('etag') ?? '')?.[0];
    await mkdir(dirname(path), { recursive: true });
    await receiveFile(path, { size, digest }, async function* (offset) {
      let doneBytes = offset;
      for await (const chunk of downloadBytes(url, headers, offset)) {
        doneBytes += chunk.length;
        onTransfer?.({ event: 'transfer', what: `Downloading ${file} of ${name}`, doneBytes, totalBytes: size });
        yield chunk;
      }
    });
    return path;
  };

  return async (file) => {
    const path = join(folder, file);
    try {
      return existsSync(path) ? path : await fetchInto(path, file);
    } catch (error) {
      if (error instanceof CoveyError && error.code === 'input') throw error;
      const cause = getErrorMessage((error as Error).cause ?? error);
      throw new CoveyError(
        'failed',
        `Cannot download ${file} of ${name}: ${cause}. Repeat the command to go on, or name a folder.`,
      );
    }
  };
}
