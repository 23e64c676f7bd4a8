import { existsSync } from 'node:fs';
import { mkdir } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import type { TransferEvent } from '../../../shared/assets.js';
import { sleep } from '../../../shared/async/abort.js';
import { CoveyError, getErrorMessage, inputError } from '../../../shared/errors.js';
import { receiveFile } from '../../../shared/node/asset-folder.js';
import { getFileSize } from '../../../shared/node/files.js';
import { proxyFetch } from '../../../shared/node/proxy-fetch.js';
import { splitHubName } from '../../language/hub-name.js';
import { findHubSnapshot, findHubToken, isHubOffline } from './hub-cache.js';

// This makes the two requests that the Python client makes, which every mirror answers. @huggingface/hub wants an ETag
// on a ranged GET, and some mirrors give one only for HEAD.

export { HUB_NAME } from '../../language/hub-name.js';

/** Finds one of a checkpoint's files, and gives its local path, or undefined if there is no such file. */
export type FileLocator = (file: string) => Promise<string | undefined>;

export const createFolderLocator =
  (folder: string): FileLocator =>
  async (file) =>
    [join(folder, file)].find(existsSync);

const MAX_REDIRECTS = 5;

/** The rules of `huggingface_hub`, but for the limit on a wait that the Hub asks for. */
const RETRY = { statuses: [408, 429, 500, 502, 503, 504], times: 5, longestBackoffSeconds: 8, longestWaitSeconds: 600 };

/** How long the Hub asks for: until its rate limit is reset, or as `Retry-After` says. */
function parseWaitSeconds({ headers }: Response): number | undefined {
  const seconds = /;\s*r=0\s*;\s*t=(\d+)/.exec(headers.get('ratelimit') ?? '')?.[1] ?? headers.get('retry-after');
  return seconds && /^\d+$/.test(seconds) ? Number(seconds) : undefined;
}

async function fetchWithRetries(method: string, url: URL, headers: Record<string, string>): Promise<Response> {
  for (let retries = 0; ; retries++) {
    const response = await proxyFetch(url, { method, headers, redirect: 'manual' });
    if (!RETRY.statuses.includes(response.status) || retries === RETRY.times) return response;
    const waitSeconds = parseWaitSeconds(response) ?? Math.min(2 ** retries, RETRY.longestBackoffSeconds);
    if (waitSeconds > RETRY.longestWaitSeconds) return response;
    await response.body?.cancel();
    await sleep(1000 * waitSeconds);
  }
}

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
  const response = await fetchWithRetries(method, url, headers);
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

/** What the Hub says of a file. Without a `size`, the repository has no such file. */
interface RemoteFile {
  readonly commit?: string;
  readonly size?: number;
  readonly digest?: string;
}

async function describeFile(name: string, url: URL, requestHeaders: Record<string, string>): Promise<RemoteFile> {
  const { status, headers } = await request('HEAD', url, requestHeaders);
  const commit = /^[0-9a-f]{40}$/.exec(headers.get('x-repo-commit') ?? '')?.[0];
  if (headers.get('x-error-code') === 'RevisionNotFound')
    throw inputError(`${name} names a revision that the Hugging Face Hub does not have.`);
  if (status === 404) return { commit };
  if (status === 401 || status === 403)
    throw inputError(
      `${name} is not a folder, nor a model that the Hugging Face Hub will give. Check the name, or set HF_TOKEN or run "hf auth login".`,
    );
  const size = Number(
    headers.get('x-linked-size') ?? (status === 200 ? headers.get('content-length') : null) ?? Number.NaN,
  );
  if (!Number.isInteger(size)) throw new Error(status === 200 ? 'the Hub gave no size' : `status ${status}`);
  // A large file's tag is its SHA-256.
  return { commit, size, digest: /[0-9a-f]{64}/.exec(headers.get('x-linked-etag') ?? headers.get('etag') ?? '')?.[0] };
}

/**
 * Finds a repository's files as they are asked for, all of one commit. Those that Hugging Face's own cache lacks are
 * downloaded into `folder`. That cache stands in for a Hub that does not answer.
 */
export function createHubLocator(
  name: string,
  folder: string,
  onTransfer?: (event: TransferEvent) => void,
): FileLocator {
  const { repo, revision = 'main' } = splitHubName(name) ?? { repo: name };
  const snapshot = findHubSnapshot(repo, revision);
  if (isHubOffline()) {
    if (snapshot) return createFolderLocator(snapshot);
    throw inputError(`${name} is not a folder, nor in the cache, and HF_HUB_OFFLINE is set.`);
  }
  const endpoint = (process.env.HF_ENDPOINT || 'https://huggingface.co').replace(/\/$/, '');
  const token = findHubToken();
  const headers = { 'accept-encoding': 'identity', ...(token && { authorization: `Bearer ${token}` }) };
  let commit: string | undefined;
  let hasAnswered = false;
  let standIn: FileLocator | undefined;

  const fetchInto = async (path: string, file: string) => {
    const parts = [commit ?? revision, ...file.split('/')].map(encodeURIComponent);
    const url = new URL(`${endpoint}/${repo}/resolve/${parts.join('/')}`);
    const { size, digest, commit: answeredCommit } = await describeFile(name, url, headers);
    hasAnswered = true;
    commit ??= answeredCommit;
    if (size === undefined) return undefined;
    const sameCommit = commit && findHubSnapshot(repo, commit);
    if (sameCommit && getFileSize(join(sameCommit, file)) === size) return join(sameCommit, file);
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
    if (standIn) return standIn(file);
    const path = join(folder, file);
    try {
      return existsSync(path) ? path : await fetchInto(path, file);
    } catch (error) {
      if (snapshot && !hasAnswered) {
        standIn = createFolderLocator(snapshot);
        return standIn(file);
      }
      if (error instanceof CoveyError && error.code === 'input') throw error;
      const cause = getErrorMessage((error as Error).cause ?? error);
      throw new CoveyError(
        'failed',
        `Cannot download ${file} of ${name}: ${cause}. Repeat the command to go on, or name a folder.`,
      );
    }
  };
}
