import { createHash, randomUUID } from 'node:crypto';
import { createReadStream, createWriteStream } from 'node:fs';
import { mkdir, rm, stat } from 'node:fs/promises';
import { homedir } from 'node:os';
import { join, resolve } from 'node:path';
import { Readable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import type { Asset, AssetStore, OfferedAsset } from '../assets.js';
import { CoveyError } from '../errors.js';
import { toMappedTensors } from '../tensor/mapped-safetensors.js';
import type { MappedTensors } from '../tensor/tensor.js';
import { ignoreNotFound, readWholeFile, renameWithRetry } from './files.js';
import { withLock } from './lock.js';
import { readSafetensorsHeader } from './safetensors-header.js';
import { readWidenedFile } from './weights-file.js';

const READ_BYTES = 2 ** 20;

/** A path in Covey's cache, which holds only what can be downloaded or computed again. */
export const cachePath = (...parts: string[]) =>
  resolve(process.env.XDG_CACHE_HOME || join(homedir(), '.cache'), 'covey', ...parts);

async function hashFile(path: string): Promise<string> {
  const hash = createHash('sha256');
  for await (const chunk of createReadStream(path, { highWaterMark: READ_BYTES })) hash.update(chunk);
  return hash.digest('hex');
}

/**
 * Downloads to `path` from a source that can start at any offset. The file appears only when it is complete and
 * verified, and a later call resumes an interrupted one.
 */
export async function receiveFile(
  path: string,
  { size, digest }: { size: number; digest?: string },
  readFrom: (offset: number) => AsyncIterable<Uint8Array>,
): Promise<void> {
  const partialPath = `${path}.partial`;
  const receivedBytes = async () => (await stat(partialPath).catch(ignoreNotFound))?.size ?? 0;
  const offset = await receivedBytes();
  await pipeline(offset < size ? readFrom(offset) : [], createWriteStream(partialPath, { flags: 'a', flush: true }));
  if ((await receivedBytes()) < size) throw new CoveyError('payload', 'a download ended early');
  if ((await receivedBytes()) > size || (digest && (await hashFile(partialPath)) !== digest)) {
    await rm(partialPath);
    throw new CoveyError('payload', 'a download did not match its digest');
  }
  await renameWithRetry(partialPath, path);
}

/** Assets as files named by their digests. Processes may share the folder. */
export class AssetFolder implements AssetStore {
  constructor(readonly folder = cachePath('assets')) {}

  filePath({ digest }: Asset): string {
    return join(this.folder, digest);
  }

  async has(asset: Asset): Promise<boolean> {
    return (await stat(this.filePath(asset)).catch(ignoreNotFound))?.size === asset.size;
  }

  read(asset: Asset): Promise<Uint8Array> {
    return readWholeFile(this.filePath(asset));
  }

  /** An asset's bytes from `offset` on, in chunks of at most a mebibyte. */
  stream(asset: OfferedAsset, offset: number): Readable {
    return asset.widenedFrom
      ? Readable.from(readWidenedFile(this.filePath(asset.widenedFrom), offset), { highWaterMark: 1 })
      : createReadStream(this.filePath(asset), { start: offset, highWaterMark: READ_BYTES });
  }

  async map(asset: Asset): Promise<MappedTensors> {
    const file = this.filePath(asset);
    return toMappedTensors(file, (await readSafetensorsHeader(file)).entries);
  }

  receive(asset: Asset, readFrom: (offset: number) => AsyncIterable<Uint8Array>): Promise<void> {
    return withLock(join(this.folder, 'locks', asset.digest), async () => {
      if (!(await this.has(asset))) await receiveFile(this.filePath(asset), asset, readFrom);
    });
  }

  /** Stores a stream of bytes as an asset. */
  async add(chunks: Iterable<Uint8Array> | AsyncIterable<Uint8Array>): Promise<Asset> {
    await mkdir(this.folder, { recursive: true });
    const temporaryPath = join(this.folder, `${randomUUID()}.tmp`);
    try {
      await pipeline(chunks, createWriteStream(temporaryPath, { flush: true }));
      const asset = { digest: await hashFile(temporaryPath), size: (await stat(temporaryPath)).size };
      // An existing file is not replaced, since another process may have it mapped.
      if (!(await this.has(asset))) await renameWithRetry(temporaryPath, this.filePath(asset));
      return asset;
    } finally {
      await rm(temporaryPath, { force: true });
    }
  }
}
