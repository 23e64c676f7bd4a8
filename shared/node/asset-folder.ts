import { createHash, randomUUID } from 'node:crypto';
import { createReadStream, createWriteStream } from 'node:fs';
import { mkdir, readFile, rename, rm, stat } from 'node:fs/promises';
import { homedir } from 'node:os';
import { join, resolve } from 'node:path';
import { pipeline } from 'node:stream/promises';
import type { Asset, Assets } from '../assets.js';
import { CoveyError } from '../errors.js';
import { mappedEntries } from '../safetensors.js';
import type { MappedTensors } from '../tensor.js';
import { ifAbsent } from './files.js';
import { withLock } from './lock.js';
import { readHeader } from './tensor-files.js';

/** Holds only what can be fetched or made again. */
export const cachePath = (...parts: string[]) =>
  resolve(process.env.XDG_CACHE_HOME || join(homedir(), '.cache'), 'covey', ...parts);

async function digestOfFile(path: string): Promise<string> {
  const hash = createHash('sha256');
  for await (const chunk of createReadStream(path)) hash.update(chunk);
  return hash.digest('hex');
}

/**
 * Fills `path` from a source that can start at any offset. It appears only when whole, and a second try goes on from
 * the first.
 */
export async function receiveFile(
  path: string,
  { size, digest }: { size: number; digest?: string },
  from: (offset: number) => AsyncIterable<Uint8Array>,
): Promise<void> {
  const partial = `${path}.partial`;
  const received = async () => (await stat(partial).catch(ifAbsent))?.size ?? 0;
  const offset = await received();
  await pipeline(offset < size ? from(offset) : [], createWriteStream(partial, { flags: 'a', flush: true }));
  if ((await received()) < size) throw new CoveyError('payload', 'a download ended early');
  if ((await received()) > size || (digest && (await digestOfFile(partial)) !== digest)) {
    await rm(partial);
    throw new CoveyError('payload', 'a download did not match its digest');
  }
  await rename(partial, path);
}

/** Assets as files named by their digests. Processes may share the folder. */
export class AssetFolder implements Assets {
  constructor(readonly folder = cachePath('assets')) {}

  pathOf({ digest }: Asset): string {
    return join(this.folder, digest);
  }

  async has(asset: Asset): Promise<boolean> {
    return (await stat(this.pathOf(asset)).catch(ifAbsent))?.size === asset.size;
  }

  read(asset: Asset): Promise<Uint8Array> {
    return readFile(this.pathOf(asset));
  }

  async map(asset: Asset): Promise<MappedTensors> {
    const file = this.pathOf(asset);
    return mappedEntries(file, (await readHeader(file)).entries);
  }

  receive(asset: Asset, from: (offset: number) => AsyncIterable<Uint8Array>): Promise<void> {
    return withLock(join(this.folder, 'locks', asset.digest), async () => {
      if (!(await this.has(asset))) await receiveFile(this.pathOf(asset), asset, from);
    });
  }

  async add(chunks: Iterable<Uint8Array> | AsyncIterable<Uint8Array>): Promise<Asset> {
    await mkdir(this.folder, { recursive: true });
    const temporary = join(this.folder, `${randomUUID()}.tmp`);
    try {
      await pipeline(chunks, createWriteStream(temporary, { flush: true }));
      const asset = { digest: await digestOfFile(temporary), size: (await stat(temporary)).size };
      // Another process may have the file mapped.
      if (!(await this.has(asset))) await rename(temporary, this.pathOf(asset));
      return asset;
    } finally {
      await rm(temporary, { force: true });
    }
  }
}
