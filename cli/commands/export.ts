import { existsSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { featuresInFileOrder } from '../../datasets/schema.js';
import { exportOnnx } from '../../domains/classification/onnx-export.js';
import { isLanguageModelPath } from '../../jobs/node/complete.js';
import { readSavedModel } from '../../jobs/node/predict.js';
import { inputError } from '../../shared/errors.js';
import { formatBytes } from '../../shared/format.js';
import { describeFileError, readInput, writeAtomically } from '../../shared/node/files.js';
import { formatNameList } from '../format.js';
import type { Output } from '../output.js';

/** The IR version and the producer's name, with which every export starts. */
const SIGNATURE_BYTES = 9;

export async function run(output: Output, model: string, flags: { out?: string }): Promise<void> {
  if (await isLanguageModelPath(model))
    throw inputError(`${model} is a language model, which is already saved as transformers and PEFT load it.`);
  const saved = await readSavedModel(model);
  const bytes = exportOnnx(saved);
  const path = flags.out ?? join(dirname(saved.path), 'model.onnx');
  const readSignature = (file: Uint8Array) => String(Array.from(file.subarray(0, SIGNATURE_BYTES)));
  if (existsSync(path) && readSignature(await readInput(path)) !== readSignature(bytes))
    throw inputError(`${path} exists, and is not an earlier export. Choose another --out.`);
  await writeAtomically(path, bytes).catch((error) => {
    throw inputError(`Cannot write ${path}: ${describeFileError(error)}.`);
  });

  const { shape, kind, target } = saved.schema;
  const columns = featuresInFileOrder(saved.schema);
  const names = formatNameList(columns.map(({ name }) => name));
  output.record({ event: 'exported', path, bytes: bytes.length });
  output.print(`Wrote ${path} (${formatBytes(bytes.length)}).`);
  if (kind !== 'table')
    output.print(
      `In: "input", of shape [batch, ${shape.join(', ')}]${kind === 'image' ? ', with pixels in 0..1' : ''}.`,
    );
  else if (columns.every(({ type }) => type === 'number'))
    output.print(`In: "input", a row of unscaled values for ${names}.`);
  else output.print(`In: a list of values for each of ${names}.`);
  output.print(`Out: ${target ? '"value"' : '"probabilities" and "label"'}.`);
}
