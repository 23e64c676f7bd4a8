import { existsSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { inFileOrder } from '../../datasets/schema.js';
import { exportModel } from '../../methods/export.js';
import { inputError } from '../../shared/errors.js';
import { fileProblem, readInput, writeAtomically } from '../../shared/node/files.js';
import { size } from '../../shared/words.js';
import { namesLanguageModel } from '../../simulations/complete.js';
import { readModel } from '../../simulations/predict.js';
import { someNames } from '../format.js';
import type { Output } from '../output.js';

/** The IR version and the producer's name, with which every export starts. */
const SIGNATURE_BYTES = 9;

export async function run(output: Output, model: string, flags: { out?: string }): Promise<void> {
  if (await namesLanguageModel(model))
    throw inputError(`${model} is a language model, which is already saved as transformers and PEFT load it.`);
  const saved = await readModel(model);
  const bytes = exportModel(saved);
  const path = flags.out ?? join(dirname(saved.path), 'model.onnx');
  const signatureOf = (file: Uint8Array) => String(Array.from(file.subarray(0, SIGNATURE_BYTES)));
  if (existsSync(path) && signatureOf(await readInput(path)) !== signatureOf(bytes))
    throw inputError(`${path} exists, and is not an earlier export. Choose another --out.`);
  await writeAtomically(path, bytes).catch((error) => {
    throw inputError(`Cannot write ${path}: ${fileProblem(error)}.`);
  });

  const { shape, kind, target } = saved.schema;
  const columns = inFileOrder(saved.schema);
  const names = someNames(columns.map(({ name }) => name));
  output.record({ event: 'exported', path, bytes: bytes.length });
  output.say(`Wrote ${path} (${size(bytes.length)}).`);
  if (kind !== 'table')
    output.say(`In: "input", of shape [batch, ${shape.join(', ')}]${kind === 'image' ? ', with pixels in 0..1' : ''}.`);
  else if (columns.every(({ type }) => type === 'number'))
    output.say(`In: "input", a row of unscaled values for ${names}.`);
  else output.say(`In: a list of values for each of ${names}.`);
  output.say(`Out: ${target ? '"value"' : '"probabilities" and "label"'}.`);
}
