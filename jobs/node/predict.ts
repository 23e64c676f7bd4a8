import { loadDataset } from '../../datasets/node/load.js';
import { predictionReadOptions } from '../../datasets/schema.js';
import type { Engine } from '../../kernels/engine.js';
import { readInput, resolveFileInFolder } from '../../shared/node/files.js';
import { readSafetensorsHeader } from '../../shared/node/safetensors-header.js';
import { type Prediction, predictRows } from '../prediction.js';
import { decodeModel, MODEL_FILE } from '../saved-model.js';

/** The name of the ranking model that was saved here, if one was. */
export async function readRankerName(fileOrFolder: string): Promise<string | undefined> {
  const header = await resolveFileInFolder(fileOrFolder, MODEL_FILE)
    .then(readSafetensorsHeader)
    .catch(() => undefined);
  return header?.metadata.provisions === undefined
    ? undefined
    : (/"name":"([^"]*)"/.exec(header.metadata.model)?.[1] ?? 'unknown');
}

/** From its file, or from the folder that holds that. */
export async function readSavedModel(fileOrFolder: string) {
  const path = await resolveFileInFolder(fileOrFolder, MODEL_FILE);
  return { ...decodeModel(await readInput(path), path), path };
}

/** One for each row or image. Of a folder with a test split, for that split. */
export async function predictFile(
  engine: Engine,
  modelPath: string,
  dataPath: string,
): Promise<(Prediction & { file?: string })[]> {
  const saved = await readSavedModel(modelPath);
  const { train, test = train } = await loadDataset(dataPath, predictionReadOptions(saved.schema));
  const files = test.kind === 'table' ? undefined : test.files;
  return (await predictRows(engine, saved, test)).map((prediction, row) =>
    files ? { file: files[row], ...prediction } : prediction,
  );
}
