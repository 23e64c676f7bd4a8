import { loadDataset } from '../datasets/node/load.js';
import type { Engine } from '../kernels/engine.js';
import { decodeModel } from '../methods/model-file.js';
import { classify, type Prediction } from '../methods/prediction.js';
import { readInput } from '../shared/node/files.js';

/** The likeliest label of each row or image. Of a folder with a test split, that split. */
export async function predict(engine: Engine, modelPath: string, dataPath: string): Promise<Prediction[]> {
  const saved = decodeModel(await readInput(modelPath), modelPath);
  const { train, test = train } = await loadDataset(dataPath, {
    unlabelled: saved.schema.columns?.map(({ name }) => name) ?? [],
  });
  return classify(engine, saved, test);
}
