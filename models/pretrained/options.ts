import * as z from 'zod';
import { assetSchema } from '../../shared/assets.js';
import { loraSchema } from '../language/options.js';

export const ENCODER_MANIFEST_FORMAT = 1;

const configSchema = z.record(z.string(), z.unknown());

const encoderConfigsSchema = z.object({
  config: configSchema,
  preprocessor: configSchema.optional(),
  sentenceTransformers: z
    .object({ modules: z.unknown(), pooling: configSchema.optional(), settings: configSchema.optional() })
    .optional(),
});

/** An encoder's checkpoint as the server describes it to clients, and as a saved model remembers it. It names no path. */
export const encoderManifestSchema = z.object({
  format: z.literal(ENCODER_MANIFEST_FORMAT),
  /** Its name on the Hugging Face Hub, or else its folder's name. */
  name: z.string(),
  onHub: z.boolean(),
  configs: encoderConfigsSchema,
  /** In float32, under the network's names. */
  weights: assetSchema,
  /** `TokenizerFiles` as JSON, if it reads text. */
  tokenizer: assetSchema.optional(),
});

export type EncoderManifest = z.output<typeof encoderManifestSchema>;

/** A job's `model`, if that is a pretrained text or image encoder with a new head. */
export const encoderModelSchema = z.strictObject({
  name: z.literal('encoder'),
  /** A folder, or a name on the Hugging Face Hub. It is never sent to clients, who get the checkpoint from the server. */
  from: z.string().min(1).optional(),
  /** What trains. By default `lora` if that key is given, `all` under `train.freeze`, and otherwise `head`. */
  finetune: z.enum(['head', 'lora', 'all']).optional(),
  lora: z.preprocess((value) => (value === true ? {} : value), loraSchema.optional()).optional(),
  /** The side of the square images that the network sees. By default the checkpoint's. */
  imageSize: z.int().min(16).max(1024).optional(),
  /** Where a text is cut off. By default where the checkpoint cuts it. */
  maxTokens: z.int().min(3).optional(),
  /** Replaces the checkpoint's dropout rates. */
  dropout: z.number().min(0).lt(1).optional(),
  /** The last layer of the extractor, for a method that shares only part of a model. */
  cut: z.string().min(1).optional(),
  /** Filled in by Covey: the job's `train.freeze`, so that a saved model knows which tensors its checkpoint supplies. */
  frozen: z.array(z.string()).optional(),
  /** Filled in by Covey, when the server reads the checkpoint. */
  checkpoint: encoderManifestSchema.optional(),
});

export type EncoderModelOptions = z.output<typeof encoderModelSchema>;

export const listEncoderAssets = ({ tokenizer, weights }: EncoderManifest) =>
  tokenizer ? [tokenizer, weights] : [weights];
