// A saved encoder has only the tensors that trained. An export joins them with its checkpoint's.

import { dirname, join } from 'node:path';
import { getObjective } from '../../../datasets/objectives/index.js';
import type { DataSchema } from '../../../datasets/schema.js';
import type { MethodFinder } from '../../../models/classifiers/predictor.js';
import { buildClassifier, type Classifier } from '../../../models/classifiers/zoo.js';
import { addProduct, checkReplaceable } from '../../../models/language/node/merge.js';
import { isAdapterTensor, readStartingWeights } from '../../../models/pretrained/classifier.js';
import { encodeEncoderFolder } from '../../../models/pretrained/node/save-folder.js';
import { inputError } from '../../../shared/errors.js';
import { describeFileError, writeFiles } from '../../../shared/node/files.js';
import { pickBy } from '../../../shared/objects.js';
import type { Tensors } from '../../../shared/tensor/tensor.js';
import { MODEL_FILE } from '../../model-file.js';
import type { MergedExport } from '../../node/adapter.js';
import { readSavedClassifier } from './open-classifier.js';

interface SavedClassifier {
  readonly model: Classifier;
  readonly weights: Tensors;
  readonly schema: DataSchema;
}

/** The same function, as a model with no frozen tensors and no adapter. Any other classifier is that already. */
export async function mergeEncoder(saved: SavedClassifier): Promise<SavedClassifier> {
  const { model, weights: trained, schema } = saved;
  const { encoder, options } = model;
  if (!encoder || options.name !== 'encoder') return saved;
  const { checkpoint, network } = encoder;
  const wholeOptions = { ...options, finetune: 'all', lora: undefined, frozen: undefined } as const;
  const whole = buildClassifier(wholeOptions, schema, [], checkpoint);
  const frozenSpecs = pickBy(whole.tensors, (_, name) => !(name in trained));
  const weights = {
    ...(await readStartingWeights(checkpoint, frozenSpecs, { seed: 0 })),
    ...pickBy(trained, (_, name) => !isAdapterTensor(name)),
  };
  const scale = options.lora ? options.lora.alpha / options.lora.rank : 0;
  for (const module of network.loraModules.filter((name) => `${name}.weight` in weights))
    addProduct(
      weights[`${module}.weight`],
      trained[`${module}.lora_B.weight`],
      trained[`${module}.lora_A.weight`],
      scale,
    );
  return { model: whole, weights, schema };
}

function describeHead(schema: DataSchema) {
  const labels = schema.classes.length > 0 ? schema.classes : [schema.reading?.label || 'value'];
  return { labels, problemType: getObjective(schema).problemType };
}

function listUsageNotes(library: string, { target }: DataSchema): string[] {
  const notes: string[] = [];
  if (library === 'sentence-transformers')
    notes.push(
      'That library gives embeddings. Apply classifier.weight and classifier.bias, from the same file, to them.',
    );
  if (target)
    notes.push(`For a value in the label's unit, multiply the output by ${target.deviation} and add ${target.mean}.`);
  return notes;
}

export async function exportMergedEncoder(
  modelPath: string,
  { out, findMethod }: { out?: string; findMethod?: MethodFinder },
): Promise<MergedExport> {
  const saved = await readSavedClassifier(modelPath, undefined, findMethod);
  const { model, weights, schema } = await mergeEncoder(saved);
  if (!model.encoder)
    throw inputError(
      `--merge is for a language model with a LoRA adapter, or a pretrained encoder, which ${modelPath} is not.`,
    );
  if (model.options.sharedClassifier)
    throw inputError(
      `${modelPath} has a tanh and a shared classifier after its backbone, which ${model.encoder.network.library} has no class for. Export it to ONNX, without --merge.`,
    );
  const path = out ?? join(dirname(saved.path), 'merged');
  await checkReplaceable(path);
  const files = encodeEncoderFolder(model.encoder, weights, describeHead(schema), { merged: '1' });
  await writeFiles(path, files).catch((error) => {
    throw inputError(`Cannot write ${path}: ${describeFileError(error)}.`);
  });
  const { library } = model.encoder.network;
  return { path, bytes: files[MODEL_FILE].length, library, notes: listUsageNotes(library, schema) };
}
