import { loadPathOrRecords } from '../../../datasets/node/load.js';
import { getObjective } from '../../../datasets/objectives/index.js';
import { featuresInFileOrder, predictionReadOptions } from '../../../datasets/schema.js';
import type { Engine } from '../../../kernels/engine.js';
import { escapeUntrustedCsvCell } from '../../../shared/csv-cell.js';
import { inputError } from '../../../shared/errors.js';
import { readInput, resolveFileInFolder } from '../../../shared/node/files.js';
import { MODEL_FILE } from '../../model-file.js';
import type { OnnxExport, PredictRequest, PredictResult } from '../../node/adapter.js';
import { decodeClassifier } from '../model-file.js';
import { predictRows } from '../prediction.js';

async function readSavedClassifier(fileOrFolder: string) {
  const path = await resolveFileInFolder(fileOrFolder, MODEL_FILE);
  return { ...decodeClassifier(await readInput(path), path), path };
}

function formatCell([column, value]: [string, string | number]): string {
  if (typeof value === 'string') return escapeUntrustedCsvCell(value);
  return column === 'probability' ? value.toFixed(4) : String(value);
}

/** Predicts each row or image. Of a folder with a test split, it predicts that split. */
export async function predictFile(engine: Engine, modelPath: string, { data }: PredictRequest): Promise<PredictResult> {
  if (data === undefined)
    throw inputError(`--prompt needs a language model, and ${modelPath} is not one. Give --data.`);
  const saved = await readSavedClassifier(modelPath);
  const { train, test = train } = await loadPathOrRecords(data, predictionReadOptions(saved.schema));
  const files = test.kind === 'table' ? undefined : test.files;
  const predictions = (await predictRows(engine, saved, test)).map((prediction, row) =>
    files ? { file: files[row], ...prediction } : prediction,
  );
  const lines = predictions.map((prediction) => Object.entries(prediction).map(formatCell).join());
  return { predictions, text: [Object.keys(predictions[0]).join(), ...lines].join('\n'), warnings: train.warnings };
}

export async function exportSavedClassifier(modelPath: string): Promise<OnnxExport> {
  const saved = await readSavedClassifier(modelPath);
  const { schema } = saved;
  const { exportOnnx } = await import('../onnx-export.js');
  return {
    bytes: exportOnnx(saved),
    sourcePath: saved.path,
    inputs: { kind: schema.kind, shape: schema.shape, columns: featuresInFileOrder(schema) },
    outputNames: getObjective(schema).outputNames,
  };
}
