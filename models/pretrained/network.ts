// What a pretrained encoder is to the rest of Covey, whatever its family.
import type { TransformersConfig } from '../language/architecture.js';
import type { LoraOptions } from '../language/options.js';
import type { Layer } from '../nn/layer.js';
import type { Stage } from '../nn/stages.js';

/** The parsed JSON files of a checkpoint that decide what its network computes. */
export interface EncoderConfigs {
  /** `config.json`, from transformers or timm. */
  readonly config: TransformersConfig;
  /** `preprocessor_config.json`, which transformers' image models have. */
  readonly preprocessor?: TransformersConfig;
  /** Present if the checkpoint has a `modules.json`. */
  readonly sentenceTransformers?: {
    /** `modules.json` */
    readonly modules: unknown;
    /** The `config.json` in the folder of its Pooling module. */
    readonly pooling?: TransformersConfig;
    /** `sentence_bert_config.json` */
    readonly settings?: TransformersConfig;
  };
}

export interface EncoderOptions {
  /** The number of logits, or of values in regression. */
  readonly outputs: number;
  /** Adds `<module>.lora_A.weight` and `<module>.lora_B.weight` to linear layers. It freezes nothing. */
  readonly lora?: LoraOptions;
  /** The side of the square images that the network sees. By default the checkpoint's. */
  readonly imageSize?: number;
  /** Replaces each of the checkpoint's dropout rates. */
  readonly dropout?: number;
}

/** Fills a row of token ids after its text. No vocabulary has it, so it cannot be taken for a token. */
export const PADDING_ID = -1;

/** The network takes [batch, time] token ids of either dtype, with the tokenizer's special tokens. Time may be symbolic. */
export interface TextPreprocessing {
  readonly kind: 'text';
  readonly vocabulary: number;
  /** The most tokens that the network has positions for. */
  readonly context: number;
  /** Where the checkpoint cuts a text off. It is at most `context`. */
  readonly maxTokens: number;
  /** Whether to lower a text's case before the tokenizer sees it. */
  readonly lowerCase: boolean;
}

/**
 * The network takes [batch, channels, height, width] from 0 to 1. It stretches images of another size to `size`, repeats a
 * single channel, and normalises. It does not crop.
 */
export interface ImagePreprocessing {
  readonly kind: 'image';
  readonly channels: number;
  readonly size: number;
  /** How much of a photograph's shorter side the checkpoint's centre crop keeps. Without it, photographs are stretched. */
  readonly cropFraction?: number;
  readonly interpolation: 'bilinear' | 'bicubic';
  readonly mean: readonly number[];
  readonly std: readonly number[];
}

/**
 * A classifier from inputs to [batch, outputs]. Its tensors have the names that the library's own classifier is saved with,
 * such as `BertForSequenceClassification`'s. Any of them may be a mapped variable.
 */
export interface PretrainedNetwork extends Layer {
  readonly library: 'transformers' | 'timm' | 'sentence-transformers';
  /** The class of transformers, or the architecture of timm, that loads these tensors. */
  readonly className: string;
  readonly preprocessing: TextPreprocessing | ImagePreprocessing;
  /** From inputs to [batch, width]. A checkpoint has all of its tensors but LoRA's. */
  readonly backbone: Layer;
  /** From the backbone's features to the outputs. A checkpoint may lack its tensors, or have them in other shapes. */
  readonly head: Layer;
  readonly width: number;
  /** The backbone and then the head, as the layers that the network can be cut after. */
  readonly stages: readonly Stage[];
  /** How many of `stages` make up the backbone. */
  readonly backboneStageCount: number;
  /** The modules that have a LoRA adapter. */
  readonly loraModules: readonly string[];
  /** The names that a checkpoint may store a tensor under. BatchNorm's `num_batches_tracked` need not be read. */
  listStoredNames(tensor: string): string[];
}
