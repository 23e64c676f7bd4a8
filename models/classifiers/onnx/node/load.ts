import { realpath } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { CoveyError, inputError } from '../../../../shared/errors.js';
import { ignoreNotFound, readInput, statInput } from '../../../../shared/node/files.js';
import { sha256Sync } from '../../../../shared/node/hash.js';
import { compareNames } from '../../../../shared/objects.js';
import { listExternalLocations } from '../decode.js';
import { type ImportedModel, type ImportSettings, importOnnx } from '../import.js';

/** Protobuf's own limit, and that of all the weights. */
const MAX_BYTES = 2 ** 31;

/** Imports an ONNX file. The digest is the file's SHA-256, or with external data, that of the list of the files' digests. */
export async function loadOnnx(path: string, settings?: ImportSettings): Promise<ImportedModel & { digest: string }> {
  const bytes = await readFile(path);
  try {
    const external = new Map<string, Uint8Array>();
    for (const location of listExternalLocations(bytes).sort(compareNames))
      external.set(location, await readExternalData(path, location));
    const digests = [bytes, ...external.values()].map(sha256Sync);
    return {
      ...importOnnx(bytes, external, settings),
      digest: digests.length > 1 ? sha256Sync(digests.join('\n')) : digests[0],
    };
  } catch (error) {
    throw error instanceof CoveyError ? new CoveyError(error.code, `${path}: ${error.message}`) : error;
  }
}

async function readFile(path: string): Promise<Uint8Array> {
  const stats = await statInput(path);
  if (!stats.isFile() || stats.size > MAX_BYTES) throw inputError(`${path} must be a file of at most 2 GiB.`);
  return readInput(path);
}

/** Weights go to every client, so a model must not be able to name any other file, even through a link. */
async function readExternalData(model: string, location: string): Promise<Uint8Array> {
  const outsideFolderError = () =>
    inputError(`Its weights are in "${location}", which is not a file beside it. Export it with external_data=False.`);
  if (!/^[^\\/:\0]{1,255}$/.test(location)) throw outsideFolderError();
  const file = await realpath(join(dirname(model), location)).catch(ignoreNotFound);
  if (!file) throw inputError(`Its weights are in "${location}", which is missing. Copy that file beside it.`);
  if (![await realpath(dirname(model)), dirname(await realpath(model))].includes(dirname(file)))
    throw outsideFolderError();
  return readFile(file);
}
