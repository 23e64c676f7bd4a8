import { readInput, resolveFileInFolder } from '../../../shared/node/files.js';
import { MODEL_FILE } from '../../model-file.js';
import { decodeClassifier, readEncoderManifest } from '../model-file.js';

/** Decodes a saved classifier, over its checkpoint if it is an encoder. `encoderFolder` may say where that is. */
export async function openClassifier(bytes: Uint8Array, path: string, encoderFolder?: string) {
  const manifest = readEncoderManifest(bytes, path);
  if (!manifest) return decodeClassifier(bytes, path);
  const { reopenEncoder } = await import('../../../models/pretrained/node/import.js');
  return decodeClassifier(bytes, path, await reopenEncoder(manifest, path, encoderFolder));
}

export async function readSavedClassifier(fileOrFolder: string, encoderFolder?: string) {
  const path = await resolveFileInFolder(fileOrFolder, MODEL_FILE);
  return { ...(await openClassifier(await readInput(path), path, encoderFolder)), path };
}
