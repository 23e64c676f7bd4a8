import * as z from 'zod';
import { type Asset, type AssetStore, assetSchema } from '../../shared/assets.js';
import { float32, type HostTensor } from '../../shared/tensor/tensor.js';

/** A frozen model that turns text into unit vectors. A text's vectors do not depend on what else is encoded. */
export interface SentenceEncoder {
  readonly width: number;
  /** One mean-pooled vector for each text. [texts, width] */
  pooled(texts: readonly string[]): Promise<HostTensor>;
  /** A vector for each of a text's first tokens, of which there is at least one. [tokens, width] */
  tokens(text: string, maxTokens: number): Promise<HostTensor>;
}

export const DEFAULT_ENCODER = 'Xenova/all-MiniLM-L6-v2';
export const HASHED_ENCODER = 'hashed';

/** An encoder as the server describes it to clients. The one that hashes words has no files. */
export const encoderManifestSchema = z.object({
  name: z.string(),
  width: z.int().positive(),
  /** An ONNX model, and `TokenizerFiles` as JSON. */
  files: z.object({ model: assetSchema, tokenizer: assetSchema }).optional(),
});

export type EncoderManifest = z.output<typeof encoderManifestSchema>;

export const listEncoderAssets = (manifest?: EncoderManifest): Asset[] => Object.values(manifest?.files ?? {});

/** How a platform runs an ONNX encoder whose files are among `assets`. */
export type OpenEncoder = (manifest: Required<EncoderManifest>, assets: AssetStore) => Promise<SentenceEncoder>;

/** Scales a vector to unit length, in place. A zero vector is left as it is. */
export function normalizeInPlace(vector: Float32Array): Float32Array {
  let squares = 0;
  for (const value of vector) squares += value * value;
  const length = Math.sqrt(squares) || 1;
  for (let i = 0; i < vector.length; i++) vector[i] /= length;
  return vector;
}

/** The mean of row-major vectors, scaled to unit length. */
export function meanDirection(rows: ArrayLike<number>, width: number): Float32Array {
  const sum = new Float32Array(width);
  for (let start = 0; start < rows.length; start += width) for (let i = 0; i < width; i++) sum[i] += rows[start + i];
  return normalizeInPlace(sum);
}

export function stackVectors(vectors: readonly ArrayLike<number>[], width: number): HostTensor {
  const data = new Float32Array(vectors.length * width);
  for (const [row, vector] of vectors.entries()) data.set(vector, row * width);
  return float32(data, [vectors.length, width]);
}
