import { SeededRandom } from '../../shared/random.js';
import { type Encoder, meanDirection, stacked, toUnit } from './encoder.js';

export const HASHED_WIDTH = 96;

/** A random direction for each word. It needs no download, and knows nothing of meaning but whether two words are the same. */
export function hashedEncoder(width: number): Encoder {
  const vectorOf = (word: string) => {
    const random = new SeededRandom('word', word);
    return toUnit(new Float32Array(width).map(() => random.uniform() - 0.5));
  };
  const tokensOf = (text: string, most?: number) =>
    stacked((text.toLowerCase().match(/[\p{L}\p{N}]+/gu) ?? ['']).slice(0, most).map(vectorOf), width);
  return {
    width,
    pooled: async (texts) =>
      stacked(
        texts.map((text) => meanDirection(tokensOf(text).data, width)),
        width,
      ),
    tokens: async (text, most) => tokensOf(text, most),
  };
}
