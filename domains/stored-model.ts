import type { DataSchema } from '../datasets/schema.js';
import type { Job } from '../federation/job.js';
import type { ClassifierOptions } from '../models/classifiers/zoo.js';
import type { CheckpointManifest } from '../models/language/checkpoint.js';
import type { LanguageOptions } from '../models/language/options.js';
import type { RankerAssets, RankerOptions } from '../models/ranking/ranker.js';
import { inputError } from '../shared/errors.js';
import type { Tensors } from '../shared/tensor/tensor.js';

/** All that an app needs to use a model with no server. The SDK stores these, so their keys are part of a format. */
export interface StoredModelsByKind {
  classifier: { readonly weights: Tensors; readonly options: ClassifierOptions; readonly schema: DataSchema };
  language: { readonly weights: Tensors; readonly options: LanguageOptions; readonly manifest?: CheckpointManifest };
  ranking: {
    readonly weights: Tensors;
    readonly options: RankerOptions;
    readonly provisions: RankerAssets;
    readonly job: Job;
  };
}

type Kind = keyof StoredModelsByKind;

/** Release 0.1.0 stored no `method`. */
export type StoredModel = StoredModelsByKind[Kind] & { readonly method?: Job['method'] };

const USAGE_HINTS: Readonly<Record<Kind, string>> = {
  classifier: 'The model is a classifier. Use predict().',
  language: 'The model is a language model. Use complete().',
  ranking: 'The model is a ranking model. Use rank().',
};

export function detectKind(stored: StoredModel): Kind {
  if ('schema' in stored) return 'classifier';
  return 'provisions' in stored ? 'ranking' : 'language';
}

/** Throws, and names the call to use, unless the model is of this kind. */
export function requireStoredKind<K extends Kind>(stored: StoredModel, kind: K): StoredModelsByKind[K] {
  const actual = detectKind(stored);
  if (actual !== kind) throw inputError(USAGE_HINTS[actual]);
  return stored as StoredModelsByKind[K];
}
