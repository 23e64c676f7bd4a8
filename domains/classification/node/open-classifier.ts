import { existsSync } from 'node:fs';
import { readdir } from 'node:fs/promises';
import { join } from 'node:path';
import type { MethodFinder } from '../../../models/classifiers/predictor.js';
import { inputError } from '../../../shared/errors.js';
import { readInput, resolveFileInFolder } from '../../../shared/node/files.js';
import { MODEL_FILE } from '../../model-file.js';
import { decodeClassifier, decodePredictor, readEncoderManifest, readPredictorOptions } from '../model-file.js';
import { requirePredictorMethod } from '../predictors.js';

/** Decodes a saved classifier, over its checkpoint if it is an encoder. `encoderFolder` may say where that is. */
export async function openClassifier(
  bytes: Uint8Array,
  path: string,
  encoderFolder?: string,
  findMethod?: MethodFinder,
) {
  const predictor = readPredictorOptions(bytes, path);
  if (predictor) return decodePredictor(bytes, path, await requirePredictorMethod(predictor, findMethod, path));
  const manifest = readEncoderManifest(bytes, path);
  if (!manifest) return decodeClassifier(bytes, path);
  const { reopenEncoder } = await import('../../../models/pretrained/node/import.js');
  return decodeClassifier(bytes, path, await reopenEncoder(manifest, path, encoderFolder));
}

/** Throws if this is a simulation's folder whose method left each client a model, and no shared one. */
async function checkHasSharedModel(folder: string): Promise<void> {
  const clients = join(folder, 'clients');
  if (existsSync(join(folder, MODEL_FILE)) || !existsSync(clients)) return;
  const example = (await readdir(clients))
    .map((id) => join(clients, id))
    .find((path) => existsSync(join(path, MODEL_FILE)));
  if (example)
    throw inputError(
      `The run in ${folder} has a model for each client, and no shared one. Name one, such as ${example}.`,
    );
}

export async function readSavedClassifier(fileOrFolder: string, encoderFolder?: string, findMethod?: MethodFinder) {
  await checkHasSharedModel(fileOrFolder);
  const path = await resolveFileInFolder(fileOrFolder, MODEL_FILE);
  return { ...(await openClassifier(await readInput(path), path, encoderFolder, findMethod)), path };
}
