import { loadDataset } from '../datasets/node/load.js';
import { conform } from '../datasets/schema.js';
import type { Engine } from '../kernels/engine.js';
import { mapExamples } from '../methods/common/steps.js';
import { decodeModel } from '../methods/model-file.js';
import { readInput } from '../shared/node/files.js';

export interface Prediction {
  readonly label: string;
  readonly probability: number;
}

/** The likeliest label of each row or image. Of a folder with a test split, that split. */
export async function predict(engine: Engine, modelPath: string, dataPath: string): Promise<Prediction[]> {
  const { model, weights, schema } = decodeModel(await readInput(modelPath), modelPath);
  const { train, test: rows = train } = await loadDataset(dataPath, {
    unlabelled: schema.columns?.map(({ name }) => name) ?? [],
  });
  const { classes } = schema;
  const examples = conform({ ...rows, labels: rows.labels.map(() => classes[0]) }, schema);
  const { data } = await engine.scope((compute) =>
    mapExamples(compute, weights, examples, (x, pass) => model.forward(x, pass).softmax()),
  );
  return rows.labels.map((_, row) => {
    const chances = Array.from(data.subarray(row * classes.length, (row + 1) * classes.length));
    const probability = Math.max(...chances);
    return { label: classes[chances.indexOf(probability)], probability };
  });
}
