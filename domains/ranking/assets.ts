import * as z from 'zod';
import { catalogueSchema } from '../../datasets/ranking/catalogue.js';
import type { LoadedRankerAssets, RankerAssets } from '../../models/ranking/ranker.js';
import { encoderManifestSchema, type OpenEncoder } from '../../models/text/encoder.js';
import { createHashedEncoder } from '../../models/text/hashed-encoder.js';
import type { AssetStore } from '../../shared/assets.js';
import { inputError } from '../../shared/errors.js';
import { type HostTensor, isTensor } from '../../shared/tensor/tensor.js';
import { decodeTree, encodeTree } from '../../shared/tensor/tree-codec.js';

export const rankerAssetsSchema = z.object({
  catalogue: catalogueSchema,
  encoder: encoderManifestSchema.optional(),
  base: z.record(z.string(), z.custom<HostTensor>(isTensor)).optional(),
});

export const encodeRankerAssets = ({ catalogue, encoder, base }: RankerAssets) =>
  encodeTree({ catalogue, encoder, base });
export const decodeRankerAssets = (bytes: Uint8Array): RankerAssets => rankerAssetsSchema.parse(decodeTree(bytes));

/** Where a process keeps an encoder's files, how it runs them, and any language model of its own. */
export interface EncoderHost {
  readonly assets?: AssetStore;
  readonly openEncoder?: OpenEncoder;
  readonly chat?: LoadedRankerAssets['chat'];
}

export async function loadRankerAssets(
  rankerAssets: RankerAssets,
  { assets, openEncoder, chat }: EncoderHost,
): Promise<LoadedRankerAssets> {
  const { encoder } = rankerAssets;
  if (!encoder?.files) return { ...rankerAssets, chat, text: encoder && createHashedEncoder(encoder.width) };
  if (!assets || !openEncoder) throw inputError('The model needs a text encoder, and this client cannot run one.');
  return { ...rankerAssets, chat, text: await openEncoder({ ...encoder, files: encoder.files }, assets) };
}
