import { Tokenizer } from '@huggingface/tokenizers';
import type { OnnxRuntime } from '../../kernels/cpu/backend.js';
import type { AssetStore } from '../../shared/assets.js';
import { getErrorMessage, inputError } from '../../shared/errors.js';
import { range } from '../../shared/math.js';
import { float32 } from '../../shared/tensor/tensor.js';
import type { TokenizerFiles } from '../language/tokenizer.js';
import {
  type EncoderManifest,
  meanDirection,
  normalizeInPlace,
  type SentenceEncoder,
  stackVectors,
} from './encoder.js';

/** The length that sentence-transformers trained MiniLM on. */
const MAX_TOKENS = 256;
/** Tokenizing is slow, so text is first cut to this length. No token has over 100 characters. */
const MAX_CHARACTERS = 100 * MAX_TOKENS;

export interface VectorCache {
  get(key: string): Float32Array | undefined;
  set(key: string, vectors: Float32Array): void;
}

/**
 * Returns a function from a text to its last-layer states, [tokens, width]. Each text runs alone, so that padding
 * cannot change its result.
 */
export async function openTransformer(
  ort: OnnxRuntime,
  { name, files }: Omit<Required<EncoderManifest>, 'width'>,
  assets: AssetStore,
) {
  const unsupportedError = (error: unknown) =>
    inputError(`${name} is not a text encoder that Covey can run: ${getErrorMessage(error)}`);
  try {
    const { tokenizer, settings }: TokenizerFiles = JSON.parse(
      new TextDecoder().decode(await assets.read(files.tokenizer)),
    );
    const library = new Tokenizer(tokenizer, settings);
    const maxTokens = Math.min(MAX_TOKENS, Number(settings.model_max_length) || Infinity);
    const options = {
      intraOpNumThreads: 1,
      interOpNumThreads: 1,
      logSeverityLevel: 4,
      enableMemPattern: false,
    } as const;
    const session = await ort.InferenceSession.create(await assets.read(files.model), options);
    return async (text: string) => {
      const { ids: allIds } = library.encode(text.slice(0, MAX_CHARACTERS));
      // Truncation keeps the final special token.
      const ids = allIds.toSpliced(maxTokens - 1, allIds.length - maxTokens);
      const values: Record<string, number[]> = { input_ids: ids, attention_mask: ids.map(() => 1) };
      const feeds = session.inputNames.map((input) => [
        input,
        new ort.Tensor('int64', BigInt64Array.from(values[input] ?? ids.map(() => 0), BigInt), [1, ids.length]),
      ]);
      const results = await session
        .run(Object.fromEntries(feeds))
        .catch((error) => Promise.reject(unsupportedError(error)));
      const { data, dims } = results[session.outputNames[0]];
      if (dims.length !== 3) throw unsupportedError('its first output must have a vector for each token.');
      return float32(data as Float32Array, dims.slice(1));
    };
  } catch (error) {
    throw unsupportedError(error);
  }
}

/** Mean pooling, as in sentence-transformers. The model is opened only if the cache lacks something. */
export function createOnnxEncoder(
  runtime: () => Promise<OnnxRuntime>,
  manifest: Required<EncoderManifest>,
  assets: AssetStore,
  cache: VectorCache = new Map(),
): SentenceEncoder {
  const { width } = manifest;
  let transformer: ReturnType<typeof openTransformer> | undefined;
  const computeStates = async (text: string) => {
    transformer ??= runtime().then((ort) => openTransformer(ort, manifest, assets));
    const { data } = await (await transformer)(text);
    cache.set(`pooled ${text}`, meanDirection(data, width));
    return data as Float32Array;
  };
  return {
    width,
    async pooled(texts) {
      const vectors = [];
      for (const text of texts)
        vectors.push(cache.get(`pooled ${text}`) ?? meanDirection(await computeStates(text), width));
      return stackVectors(vectors, width);
    },
    async tokens(text, maxTokens) {
      let vectors = cache.get(`${maxTokens} ${text}`);
      if (!vectors) {
        vectors = (await computeStates(text)).slice(0, maxTokens * width);
        for (const row of range(vectors.length / width))
          normalizeInPlace(vectors.subarray(row * width, (row + 1) * width));
        cache.set(`${maxTokens} ${text}`, vectors);
      }
      return float32(vectors, [vectors.length / width, width]);
    },
  };
}
