import { SeededRandom } from '../../shared/random/seeded.js';
import { meanDirection, normalizeInPlace, type SentenceEncoder, stackVectors } from './encoder.js';

export const HASHED_WIDTH = 96;

/**
 * An encoder that gives each word a fixed random vector. It needs no download, and can tell only whether two words are
 * the same.
 */
export function createHashedEncoder(width: number): SentenceEncoder {
  const embedWord = (word: string) => {
    const random = new SeededRandom('word', word);
    return normalizeInPlace(new Float32Array(width).map(() => random.uniform() - 0.5));
  };
  const embedTokens = (text: string, maxTokens?: number) =>
    stackVectors((text.toLowerCase().match(/[\p{L}\p{N}]+/gu) ?? ['']).slice(0, maxTokens).map(embedWord), width);
  return {
    width,
    pooled: async (texts) =>
      stackVectors(
        texts.map((text) => meanDirection(embedTokens(text).data, width)),
        width,
      ),
    tokens: async (text, maxTokens) => embedTokens(text, maxTokens),
  };
}
