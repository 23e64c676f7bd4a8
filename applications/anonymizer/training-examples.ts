import {
  INTENTS,
  PERSONAL_ATTRIBUTES,
  type PersonalAttribute,
} from '../../datasets/ranking/attribute-and-intent-labels.js';
import type { Post } from '../../datasets/ranking/records.js';
import type { SentenceEncoder } from '../../models/text/encoder.js';
import { total } from '../../shared/math.js';
import { dot } from '../../shared/tensor/rows.js';
import { findSpans } from './cues.js';
import { guessIntents } from './rules.js';

/** How much a word that a trained model marks is taken to reveal. */
export const LEARNED_CUE_LEVEL = 'L2';

const WORD = /\p{L}[\p{L}\p{M}]{2,29}/gu;
const MAX_CACHED_WORDS = 50_000;

export const findWords = (text: string) =>
  findSpans(text, WORD).map((span) => ({ ...span, word: text.slice(span.start, span.end).toLowerCase() }));

export type WordEmbedder = (word: string) => Promise<ArrayLike<number>>;

/** Embeds words, or other short texts, with a cache. */
export function createWordEmbedder(encoder: SentenceEncoder): WordEmbedder {
  const cache = new Map<string, ArrayLike<number>>();
  return async (word) => {
    if (cache.size > MAX_CACHED_WORDS) cache.clear();
    const vector = cache.get(word) ?? (await encoder.pooled([word])).data;
    cache.set(word, vector);
    return vector;
  };
}

export interface WordExample {
  readonly vector: ArrayLike<number>;
  /** For each of `PERSONAL_ATTRIBUTES`, 1 if the word reveals it. */
  readonly cueLabels: readonly number[];
}

/** A post as a training example for both heads. */
export interface PostExample {
  readonly post: Post;
  readonly vector: ArrayLike<number>;
  /** A probability for each of `INTENTS`. */
  readonly intents: readonly number[];
  readonly words: readonly WordExample[];
}

/**
 * Labels a post's words by its `cues`. If it has none, a word is labelled by its similarity to the values in the
 * author's `profile`. A post with neither gives no words to train on.
 */
async function labelWords(
  { post: text, cues, profile }: Post,
  embedWord: WordEmbedder,
  minSimilarity: number,
): Promise<WordExample[]> {
  if (!cues && !profile) return [];
  const profileVectors = new Map<PersonalAttribute, ArrayLike<number>>();
  for (const attribute of PERSONAL_ATTRIBUTES) {
    if (profile?.[attribute]) profileVectors.set(attribute, await embedWord(profile[attribute]));
  }
  const words: WordExample[] = [];
  for (const { word, start, end } of findWords(text)) {
    const vector = await embedWord(word);
    const reveals = (attribute: PersonalAttribute) => {
      if (cues) return cues.some((cue) => cue.attribute === attribute && cue.start < end && start < cue.end);
      const profileVector = profileVectors.get(attribute);
      return profileVector !== undefined && dot(profileVector, vector) >= minSimilarity;
    };
    words.push({ vector, cueLabels: PERSONAL_ATTRIBUTES.map((attribute) => Number(reveals(attribute))) });
  }
  return words;
}

/** A post with no `intent` is labelled by `guessIntents`. */
export async function toPostExample(
  post: Post,
  encoder: SentenceEncoder,
  embedWord: WordEmbedder,
  minSimilarity: number,
): Promise<PostExample> {
  const intentLabels = post.intent ?? guessIntents(post.post);
  const weights = INTENTS.map((intent) => intentLabels[intent] ?? 0);
  return {
    post,
    words: await labelWords(post, embedWord, minSimilarity),
    vector: (await encoder.pooled([post.post])).data,
    intents: weights.map((weight) => weight / (total(weights) || 1)),
  };
}
