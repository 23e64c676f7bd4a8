import * as z from 'zod';
import { type Asset, type AssetStore, assetSchema, type OfferedAsset } from '../../shared/assets.js';
import type { ChatFormatter } from './chat-template.js';
import { loraSchema, quantizeSchema } from './options.js';
import type { TokenizerFiles } from './tokenizer.js';

export const MANIFEST_FORMAT = 1;

/**
 * A checkpoint as the server describes it to clients. It names no path. Clients of release 0.1.0 skip the keys that they do
 * not know, except within `lora`.
 */
export const checkpointManifestSchema = z.object({
  format: z.literal(MANIFEST_FORMAT),
  /** Its name on the Hugging Face Hub, or else its folder's name. */
  name: z.string(),
  config: z.record(z.string(), z.unknown()),
  /** `TokenizerFiles` as JSON. */
  tokenizer: assetSchema,
  /** In float32, under the decoder's names. Where there are `halfWeights`, no such file is stored. */
  weights: assetSchema,
  /** The same values, with the matrices in the 16 bits that the checkpoint has them in. */
  halfWeights: assetSchema.optional(),
  /** What the model runs on in place of those, under `model.quantize`. */
  quantized: z.object({ type: quantizeSchema, weights: assetSchema }).optional(),
  /** A LoRA adapter to continue training. With `reward`, it includes a reward head. */
  adapter: z
    .object({ lora: loraSchema, weights: assetSchema, reward: z.boolean().optional(), dropout: z.number().optional() })
    .optional(),
  /** The end tokens of its `generation_config.json`. */
  stops: z.array(z.int()).optional(),
  /** What its `special_tokens_map.json` adds to the tokenizer's settings. */
  specialTokens: z.record(z.string(), z.string()).optional(),
  /** The day that the chat template takes for today in this run, if it asks. */
  date: z.iso.date().optional(),
});

export type CheckpointManifest = z.output<typeof checkpointManifestSchema>;

export interface LanguageCheckpoint {
  readonly manifest: CheckpointManifest;
  readonly tokenizer: TokenizerFiles;
  /** The store needs the weights only in a process that runs the model. */
  readonly assets: AssetStore;
  /** The path or Hub name by which `transformers` can load the base model, if this machine knows it. */
  readonly origin?: string;
  /** Its chat template, if it has one. `date` is the day that the template takes for today. */
  parseChatTemplate(date?: string): ChatFormatter | undefined;
}

/** The file that the model's weights are read from. */
export const getWeightsAsset = ({ quantized, halfWeights, weights }: CheckpointManifest): Asset =>
  quantized?.weights ?? halfWeights ?? weights;

/** The files that a process needs to run the model. */
export const listCheckpointAssets = (manifest: CheckpointManifest): Asset[] => [
  manifest.tokenizer,
  getWeightsAsset(manifest),
  ...(manifest.adapter ? [manifest.adapter.weights] : []),
];

/** The files that a server offers. Clients of release 0.1.0 ask for float32 weights, and cannot join a quantised job. */
export function listOfferedAssets(manifest: CheckpointManifest): OfferedAsset[] {
  const { weights, halfWeights, quantized } = manifest;
  const widened = halfWeights && !quantized ? [{ ...weights, widenedFrom: halfWeights }] : [];
  return [...listCheckpointAssets(manifest), ...widened];
}

/** What must stay the same for a run to resume. Stored runs have its digest, so these keys and their order are fixed. */
export const identifyCheckpoint = ({ format, config, tokenizer, weights, adapter, quantized }: CheckpointManifest) =>
  JSON.stringify({
    format,
    config,
    tokenizer,
    weights,
    adapter: adapter && { lora: adapter.lora, weights: adapter.weights, reward: adapter.reward },
    quantized,
  });

export async function openCheckpoint(
  manifest: CheckpointManifest,
  assets: AssetStore,
  origin?: string,
): Promise<LanguageCheckpoint> {
  const files: TokenizerFiles = JSON.parse(new TextDecoder().decode(await assets.read(manifest.tokenizer)));
  const tokenizer = { ...files, settings: { ...files.settings, ...manifest.specialTokens } };
  // The template engine is large, and a page that opens no checkpoint should not have to load it.
  const { parseChatTemplate } = await import('./chat-template.js');
  return {
    manifest,
    tokenizer,
    assets,
    origin,
    parseChatTemplate: (date) => parseChatTemplate(tokenizer.settings, date),
  };
}
