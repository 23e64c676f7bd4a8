// What a pretrained encoder is to a job. These are only types, so that a browser loads the code when a job needs it.
import type { Examples } from '../../datasets/encoding.js';
import type { Rows } from '../../datasets/rows.js';
import type { AssetStore } from '../../shared/assets.js';
import type { MappedTensors, TensorSpecs, Tensors } from '../../shared/tensor/tensor.js';
import type { ClassifierSchema } from '../classifiers/custom-model.js';
import type { ExtractorAndHead } from '../classifiers/halves.js';
import type { TokenizerFiles } from '../language/tokenizer.js';
import type { Layer } from '../nn/layer.js';
import type { PretrainedNetwork } from './network.js';
import type { EncoderManifest, EncoderModelOptions } from './options.js';

/** A checkpoint, opened. Whoever has one can build its classifiers without importing the networks. */
export interface EncoderCheckpoint {
  readonly manifest: EncoderManifest;
  readonly assets: AssetStore;
  readonly tokenizer?: TokenizerFiles;
  /** Nothing until the store has the weights. A classifier can then be looked at, but not run. */
  readonly mapped?: MappedTensors;
  buildClassifier(options: EncoderModelOptions, schema: ClassifierSchema): EncoderClassifier;
}

/** What a classifier has beside its layers, if it is a pretrained encoder with a new head. */
export interface Encoder {
  readonly checkpoint: EncoderCheckpoint;
  /** With all of its tensors, frozen or not. */
  readonly network: PretrainedNetwork;
  readonly backbone: Layer;
  readonly head: Layer;
  /** Only if it reads text. */
  readonly text?: {
    readonly maxTokens: number;
    /** Token ids, in place of the features that the schema would give these rows. */
    encode(rows: Rows): Pick<Examples, 'shape' | 'write'>;
    listWarnings(rows: Rows): string[];
  };
  /** The tensors that train: the checkpoint's values where it has them, and otherwise what the job's seed gives. */
  startingWeights(job: { seed: number }): Promise<Tensors>;
}

export interface EncoderClassifier extends Layer {
  readonly kind: 'classifier';
  readonly options: EncoderModelOptions;
  readonly halves: ExtractorAndHead;
  readonly frozenTensors: TensorSpecs;
  readonly encoder: Encoder;
}
