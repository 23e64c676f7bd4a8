import { existsSync } from 'node:fs';
import { mkdir } from 'node:fs/promises';
import { join } from 'node:path';
import { downloadFile, fileDownloadInfo, HubApiError } from '@huggingface/hub';
import type { Transfer } from '../../../shared/assets.js';
import { CoveyError, inputError, messageOf } from '../../../shared/errors.js';
import { receiveFile } from '../../../shared/node/asset-folder.js';

/** `owner/name`, or one of the old names that have no owner, and perhaps `@revision`. */
export const HUB_NAME = /^(\w[\w.-]*(?:\/\w[\w.-]*)?)(?:@([\w./-]+))?$/;

/** The path of one of a checkpoint's files; nothing if it has no such file. */
export type Locate = (file: string) => Promise<string | undefined>;

/** Downloads a repository's files into `folder` as they are asked for.  */
export function hubFiles(name: string, folder: string, onTransfer?: (event: Transfer) => void): Locate {
  const [, repo, revision] = HUB_NAME.exec(name) ?? [];
  const { HF_ENDPOINT: hubUrl, HF_TOKEN: accessToken, HF_HUB_OFFLINE: offline = '' } = process.env;
  if (/^(1|on|yes|true)$/i.test(offline))
    throw inputError(`${name} is not a folder, nor in the cache, and HF_HUB_OFFLINE is set.`);
  const source = { repo, revision, hubUrl: hubUrl || undefined, ...(accessToken && { accessToken }) };

  const fetchInto = async (path: string, file: string) => {
    const downloadInfo = await fileDownloadInfo({ ...source, path: file });
    const blob = downloadInfo && (await downloadFile({ ...source, path: file, downloadInfo, xet: false }));
    if (!downloadInfo || !blob) return undefined;
    const { size, etag } = downloadInfo;
    await mkdir(folder, { recursive: true });
    // A large file's tag is its SHA-256.
    await receiveFile(path, { size, digest: /[0-9a-f]{64}/.exec(etag)?.[0] }, async function* (offset) {
      let doneBytes = offset;
      for await (const chunk of blob.slice(offset).stream() as unknown as AsyncIterable<Uint8Array>) {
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
      const status = error instanceof HubApiError ? error.statusCode : undefined;
      if (status === 404) return undefined;
      if (status === 401 || status === 403)
        throw inputError(
          `${name} is not a folder, nor a model that the Hugging Face Hub will give. Check the name, or set HF_TOKEN.`,
        );
      const cause = messageOf((error as Error).cause ?? error);
      throw new CoveyError(
        'failed',
        `Cannot download ${file} of ${name}: ${cause}. Repeat the command to go on, or name a folder.`,
      );
    }
  };
}
