import { listIgnoredLabelWarnings } from '../../../datasets/column-warnings.js';
import type { NamedBytes } from '../../../datasets/data-file.js';
import { encodeRows } from '../../../datasets/encoding.js';
import { loadPathOrRecords } from '../../../datasets/node/load.js';
import { getObjective } from '../../../datasets/objectives/index.js';
import type { BinaryOptions, TestScores } from '../../../datasets/objectives/test-sums.js';
import type { DenseRows, Rows } from '../../../datasets/rows.js';
import { featuresInFileOrder, predictionReadOptions } from '../../../datasets/schema.js';
import type { Engine } from '../../../kernels/engine.js';
import type { MethodFinder } from '../../../models/classifiers/predictor.js';
import { inputError } from '../../../shared/errors.js';
import type { OnnxExport, PredictRequest, PredictResult } from '../../node/adapter.js';
import { withModelInputs } from '../model-inputs.js';
import { createPooledScorer, scoreTestRows } from '../pooled-scores.js';
import { predictRows } from '../prediction.js';
import { formatPredictions, identifyRow } from '../prediction-table.js';
import { readSavedClassifier } from './open-classifier.js';
import { writeMasks } from './prediction-output.js';

/** Predicts each row or image. Of a folder with a test split, it predicts that split. */
export async function predictFile(engine: Engine, modelPath: string, request: PredictRequest): Promise<PredictResult> {
  const { data, out, probabilities: withProbabilities = false } = request;
  if (data === undefined)
    throw inputError(`--prompt needs a language model, and ${modelPath} is not one. Give --data.`);
  const saved = await readSavedClassifier(modelPath, request.encoder, request.findMethod);
  const { schema } = saved;
  const givesMasks = getObjective(schema).isPerPixel;
  if (givesMasks && (!out || withProbabilities))
    throw inputError(`${modelPath} predicts masks. Name a folder for them with --out, and leave out --probabilities.`);
  if (out && !givesMasks)
    throw inputError(`--out is for masks, which ${modelPath} does not predict. Redirect the output instead.`);
  if (withProbabilities && schema.target)
    throw inputError(`--probabilities needs classes, and ${modelPath} is a regression.`);
  const { train, test = train } = await loadPathOrRecords(data, predictionReadOptions(saved.schema));
  const predict = (rows: Rows) => predictRows(engine, saved, rows, { withProbabilities });
  const predictions = out
    ? await writeMasks(test as DenseRows, out, schema, predict)
    : (await predict(test)).map((prediction, row) => ({ ...identifyRow(test, row), ...prediction }));
  const text = formatPredictions(predictions, withProbabilities ? schema.classes : [], schema);
  return { predictions, text, warnings: train.warnings };
}

/** Scores labelled rows or images. Of a folder with a test split, it scores that split. */
export async function evaluateFile(
  engine: Engine,
  modelPath: string,
  data: string | NamedBytes,
  options: BinaryOptions & { label?: string; findMethod?: MethodFinder },
): Promise<TestScores & { warnings: readonly string[] }> {
  const saved = await readSavedClassifier(modelPath, undefined, options.findMethod);
  const scorer = createPooledScorer(saved.schema, options);
  const readOptions = predictionReadOptions(saved.schema);
  const { train, test } = await loadPathOrRecords(data, {
    ...readOptions,
    label: options.label ?? readOptions.label,
    task: getObjective(saved.schema).name,
    missing: saved.schema.reading?.missing ?? readOptions.missing,
    unlabelled: false,
  });
  const rows = test ?? train;
  if (rows.labels.includes('')) throw inputError(`${rows.source} has rows with no label, which cannot be scored.`);
  const examples = withModelInputs(encodeRows(rows, saved.schema), rows, saved.model);
  const scores = await engine.scope((compute) => scoreTestRows(compute, saved, examples, scorer));
  const splitWarnings = test ? [`Only the test split, ${test.source}, is scored.`] : [];
  return {
    ...scores,
    warnings: [...splitWarnings, ...listIgnoredLabelWarnings(rows, saved.schema), ...(train.warnings ?? [])],
  };
}

export async function exportSavedClassifier(modelPath: string, findMethod?: MethodFinder): Promise<OnnxExport> {
  const saved = await readSavedClassifier(modelPath, undefined, findMethod);
  const { schema } = saved;
  const { exportOnnx } = await import('../onnx-export.js');
  const { mergeEncoder } = await import('./encoder-export.js');
  return {
    bytes: exportOnnx(await mergeEncoder(saved)),
    sourcePath: saved.path,
    inputs: {
      kind: schema.kind,
      shape: schema.shape,
      columns: featuresInFileOrder(schema),
      maxTokens: saved.model.encoder?.text?.maxTokens,
    },
    outputNames: getObjective(schema).outputNames,
  };
}
