import { INTENTS, PERSONAL_ATTRIBUTES } from '../../datasets/ranking/exposure-labels.js';
import type { Post } from '../../datasets/ranking/records.js';
import type { SentenceEncoder } from '../../models/text/encoder.js';
import { total } from '../../shared/math.js';
import { dot } from '../../shared/tensor/rows.js';
import { findSpans, guessIntents } from './rules.js';

const WORD = /\p{L}[\p{L}\p{M}]{2,29}/gu;
const MAX_CACHED_WORDS = 50_000;

export const findWords = (text: string) =>
  findSpans(text, WORD).map((span) => ({ ...span, word: text.slice(span.start, span.end).toLowerCase() }));

/** Gives the function from a word, or any short text, to its vector. */
export function createWordEmbedder(encoder: SentenceEncoder): (word: string) => Promise<ArrayLike<number>> {
  const cache = new Map<string, ArrayLike<number>>();
  return async (word) => {
    if (cache.size > MAX_CACHED_WORDS) cache.clear();
    const vector = cache.get(word) ?? (await encoder.pooled([word])).data;
    cache.set(word, vector);
    return vector;
  };
}

/** What a post teaches: its shares of the intents, and for each of its words a mark for each attribute that it reveals. */
export interface PostExample {
  readonly post: Post;
  readonly vector: ArrayLike<number>;
  readonly intents: readonly number[];
  readonly words: readonly { readonly vector: ArrayLike<number>; readonly marks: readonly number[] }[];
}

/** A post with no intent gets the rules' guess. One with no `cues` has those words marked that are like its author's `profile`. */
export async function toPostExample(
  post: Post,
  encoder: SentenceEncoder,
  embedWord: ReturnType<typeof createWordEmbedder>,
  minSimilarity: number,
): Promise<PostExample> {
  const { cues, profile } = post;
  const intentLabels = post.intent ?? guessIntents(post.post);
  const words: PostExample['words'][number][] = [];
  const profileVectors = [];
  for (const attribute of PERSONAL_ATTRIBUTES)
    profileVectors.push(profile?.[attribute] ? await embedWord(profile[attribute]) : undefined);
  if (cues || profile) {
    for (const { word, start, end } of findWords(post.post)) {
      const vector = await embedWord(word);
      const marks = profileVectors.map((value, i) =>
        cues
          ? cues.some((cue) => cue.attribute === PERSONAL_ATTRIBUTES[i] && cue.start < end && start < cue.end)
          : value && dot(value, vector) >= minSimilarity,
      );
      words.push({ vector, marks: marks.map((mark) => (mark ? 1 : 0)) });
    }
  }
  const weights = INTENTS.map((intent) => intentLabels[intent] ?? 0);
  return {
    post,
    words,
    vector: (await encoder.pooled([post.post])).data,
    intents: weights.map((weight) => weight / (total(weights) || 1)),
  };
}
