import { inMemoryFile, withEncoding } from '../../datasets/data-file.js';
import { getObjective } from '../../datasets/objectives/index.js';
import type { Rows } from '../../datasets/rows.js';
import { type DataSchema, predictionReadOptions } from '../../datasets/schema.js';
import { predictRows, type TrainedClassifier } from '../../domains/classification/prediction.js';
import { formatPredictions, identifyRow } from '../../domains/classification/prediction-table.js';
import type { Engine } from '../../kernels/engine.js';
import { inputError } from '../../shared/errors.js';
import type { FilePredictions } from './types.js';
import type { ReadFile } from './worker-messages.js';

async function readRows(source: ReadFile, schema: DataSchema): Promise<Rows> {
  const options = predictionReadOptions(schema);
  const isFolder = 'files' in source;
  if (isFolder !== (schema.kind === 'image'))
    throw inputError(`The model takes ${isFolder ? 'a table' : 'images'}, and ${source.name} is not that.`);
  if (isFolder)
    return (await (await import('../../datasets/images/image-folder.js')).readImageFolder(source, options)).train;
  const { detectFormat, readTextTable } = await import('../../datasets/formats/detect.js');
  const file = withEncoding(inMemoryFile(source), options.encoding);
  return readTextTable(file, await detectFormat(file), options);
}

/** Predicts each row of a table, or each image of a folder, as `covey predict --probabilities` does. */
export async function predictFile(
  engine: Engine,
  trained: TrainedClassifier,
  source: ReadFile,
): Promise<FilePredictions> {
  const { schema } = trained;
  if (getObjective(schema).isPerPixel)
    throw inputError('The model predicts masks, which no table can hold. Use predict().');
  const rows = await readRows(source, schema);
  const predicted = await predictRows(engine, trained, rows, { withProbabilities: schema.classes.length > 0 });
  const predictions = predicted.map((prediction, row) => ({ ...identifyRow(rows, row), ...prediction }));
  return {
    predictions,
    csv: `${formatPredictions(predictions, schema.classes, schema)}\n`,
    warnings: rows.warnings ?? [],
  };
}
