// A folder or a Hub repository that holds a checkpoint's files.
import { existsSync } from 'node:fs';
import { readdir, stat } from 'node:fs/promises';
import { basename, dirname, isAbsolute, join, resolve } from 'node:path';
import { readInputText } from '../../../datasets/node/files.js';
import type { TransferEvent } from '../../../shared/assets.js';
import { inputError } from '../../../shared/errors.js';
import { statInput } from '../../../shared/node/files.js';
import { listStoredTensors, type StoredTensor } from '../../../shared/node/weights-file.js';
import { isRecord } from '../../../shared/objects.js';
import { createFolderLocator, createHubLocator, type FileLocator, HUB_NAME } from './hub.js';

const WEIGHTS_FILE = 'model.safetensors';
const SHARD_INDEX_FILE = 'model.safetensors.index.json';

export interface CheckpointSource {
  readonly name: string;
  /** The folder, or the Hub's name. */
  readonly origin: string;
  readonly locate: FileLocator;
}

/** The name, size and date of each file that an import may read. */
async function stampFiles(folder: string) {
  const files = (await readdir(folder)).filter((file) => /\.(json|jinja|safetensors)$/.test(file));
  return Promise.all(files.map((file) => stat(join(folder, file)).then(({ size, mtimeMs }) => [file, size, mtimeMs])));
}

/** Decides whether a job's `from` is a folder or a name on the Hub. `origin` and `stamps` together suit a cache's key. */
export async function findCheckpoint(from: string) {
  const local = existsSync(from) || isAbsolute(from) || !HUB_NAME.test(from);
  // A path to the weights' file means its folder.
  const origin = local ? resolve((await statInput(from)).isFile() ? dirname(from) : from) : from;
  return {
    local,
    origin,
    stamps: local ? await stampFiles(origin) : [],
    /** Files from the Hub go into the folder `downloads`. */
    openSource: (downloads: string, onTransfer?: (event: TransferEvent) => void): CheckpointSource => ({
      name: local ? basename(origin) : from,
      origin,
      locate: local ? createFolderLocator(origin) : createHubLocator(from, downloads, onTransfer),
    }),
  };
}

export async function requireFile({ origin, locate }: CheckpointSource, file: string, advice = ''): Promise<string> {
  const path = await locate(file);
  if (!path) throw inputError(`${origin} has no ${file}.${advice}`);
  return path;
}

export async function readJson(path: string): Promise<Record<string, unknown>> {
  const text = await readInputText(path);
  try {
    const value: unknown = JSON.parse(text);
    if (isRecord(value)) return value;
  } catch {}
  throw inputError(`${path} is not a JSON object.`);
}

/** An absent file has no keys. */
export async function readOptionalJson({ locate }: CheckpointSource, file: string): Promise<Record<string, unknown>> {
  const path = await locate(file);
  return path ? readJson(path) : {};
}

/** The tensors of a model's one file of weights, or of all its shards. */
export async function listSourceTensors(source: CheckpointSource): Promise<StoredTensor[]> {
  const isWhole = await source.locate(WEIGHTS_FILE);
  const { weight_map: shardsByTensor } = isWhole ? {} : await readOptionalJson(source, SHARD_INDEX_FILE);
  const tensors: StoredTensor[] = [];
  for (const shard of new Set(shardsByTensor ? Object.values(shardsByTensor) : [WEIGHTS_FILE])) {
    const path = await requireFile(source, basename(String(shard)), ' Covey reads safetensors only.');
    tensors.push(...(await listStoredTensors(path)));
  }
  return tensors;
}
