import type { Domain } from '../federation/contract.js';
import type { Classifier } from '../models/classifiers/zoo.js';
import type { LanguageModel } from '../models/language/model.js';
import { encodeLanguageModelFiles } from '../models/language/saving.js';
import { inputError } from '../shared/errors.js';
import { listSchemaColumns } from './data-request.js';
import { LANGUAGE_SCHEMA } from './language/adapter.js';
import { buildFileMetadata, encodeModelFile, MODEL_FILE, type ModelFiles } from './model-file.js';
import { RANKING_SCHEMA } from './ranking/adapter.js';
import { serializeRankerAssets } from './ranking/model-file.js';
import { detectKind, requireStoredKind, type StoredModel, type StoredModelsByKind } from './stored-model.js';

// Turns a model that the SDK has stored back into the files that the commands read.

type Format = 'safetensors' | 'onnx';

/** An encoder's export needs its frozen weights merged in, which only `covey export` does. */
const listFormats = (stored: StoredModel): Format[] =>
  detectKind(stored) === 'classifier' && stored.options.name !== 'encoder' ? ['safetensors', 'onnx'] : ['safetensors'];

export function describeStoredModel(stored: StoredModel) {
  const formats = listFormats(stored);
  const kind = detectKind(stored);
  if (kind !== 'classifier') return { call: kind === 'language' ? 'complete' : 'rank', formats } as const;
  const { schema } = requireStoredKind(stored, kind);
  if (schema.kind === 'image') return { call: 'predict', input: 'images', formats } as const;
  return {
    call: 'predict',
    input: schema.reading?.window ? 'series' : 'table',
    columns: listSchemaColumns(schema),
    label: schema.reading?.label || undefined,
    formats,
  } as const;
}

interface ModelOpener {
  openClassifier(stored: StoredModelsByKind['classifier']): Promise<Classifier>;
  openLanguageModel(stored: StoredModelsByKind['language']): Promise<LanguageModel>;
}

export async function exportStoredModel(stored: StoredModel, format: Format, opener: ModelOpener): Promise<ModelFiles> {
  const formats = listFormats(stored);
  if (!formats.includes(format))
    throw inputError(`format: this model is exported as ${formats.join(' or ')}, not "${format}".`);
  const { weights, options, method = { name: 'unknown' } } = stored;
  const origin = { job: { method }, model: { options: options as Domain['model']['options'] } };
  switch (detectKind(stored)) {
    case 'classifier': {
      const classifier = requireStoredKind(stored, 'classifier');
      const { schema } = classifier;
      if (format === 'safetensors') return { [MODEL_FILE]: encodeModelFile({ weights }, { ...origin, schema }) };
      const { exportOnnx } = await import('./classification/onnx-export.js');
      return { 'model.onnx': exportOnnx({ model: await opener.openClassifier(classifier), weights, schema }) };
    }
    case 'language': {
      const model = await opener.openLanguageModel(requireStoredKind(stored, 'language'));
      return encodeLanguageModelFiles(model, weights, buildFileMetadata({ ...origin, schema: LANGUAGE_SCHEMA }));
    }
    case 'ranking': {
      const assets = serializeRankerAssets(requireStoredKind(stored, 'ranking').provisions);
      return { [MODEL_FILE]: encodeModelFile({ weights }, { ...origin, schema: RANKING_SCHEMA }, assets) };
    }
  }
}
