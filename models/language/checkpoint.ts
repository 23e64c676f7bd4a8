import * as z from 'zod';
import { type Asset, type AssetStore, assetSchema } from '../../shared/assets.js';
import { loraSchema } from './options.js';
import type { TokenizerFiles } from './tokenizer.js';

export const MANIFEST_FORMAT = 1;

/** A checkpoint as the server describes it to clients. It names no path. */
export const checkpointManifestSchema = z.object({
  format: z.literal(MANIFEST_FORMAT),
  /** Its name on the Hugging Face Hub, or else its folder's name. */
  name: z.string(),
  config: z.record(z.string(), z.unknown()),
  /** `TokenizerFiles` as JSON. */
  tokenizer: assetSchema,
  /** In float32, under the decoder's names. */
  weights: assetSchema,
  /** A LoRA adapter to continue training. With `reward`, it includes a reward head. */
  adapter: z.object({ lora: loraSchema, weights: assetSchema, reward: z.boolean().optional() }).optional(),
});

export type CheckpointManifest = z.output<typeof checkpointManifestSchema>;

export interface LanguageCheckpoint {
  readonly manifest: CheckpointManifest;
  readonly tokenizer: TokenizerFiles;
  /** The store needs the weights only in a process that runs the model. */
  readonly assets: AssetStore;
  /** The path or Hub name by which `transformers` can load the base model, if this machine knows it. */
  readonly origin?: string;
}

export const listCheckpointAssets = ({ tokenizer, weights, adapter }: CheckpointManifest): Asset[] => [
  tokenizer,
  weights,
  ...(adapter ? [adapter.weights] : []),
];

export async function openCheckpoint(
  manifest: CheckpointManifest,
  assets: AssetStore,
  origin?: string,
): Promise<LanguageCheckpoint> {
  const tokenizer = JSON.parse(new TextDecoder().decode(await assets.read(manifest.tokenizer)));
  return { manifest, tokenizer, assets, origin };
}
