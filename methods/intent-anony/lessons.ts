import { ATTRIBUTES, INTENTS } from '../../datasets/ranking/exposure.js';
import type { Post } from '../../datasets/ranking/records.js';
import type { Encoder } from '../../models/text/encoder.js';
import { total } from '../../shared/records.js';
import { dot } from '../../shared/tensor-rows.js';
import { guessIntents, spansOf } from './rules.js';

const WORD = /\p{L}[\p{L}\p{M}]{2,29}/gu;
const MAX_REMEMBERED = 50_000;

export const wordsIn = (text: string) =>
  spansOf(text, WORD).map((span) => ({ ...span, word: text.slice(span.start, span.end).toLowerCase() }));

/** Gives the function from a word, or any short text, to its vector. */
export function wordVectors(encoder: Encoder): (word: string) => Promise<ArrayLike<number>> {
  const known = new Map<string, ArrayLike<number>>();
  return async (word) => {
    if (known.size > MAX_REMEMBERED) known.clear();
    const vector = known.get(word) ?? (await encoder.pooled([word])).data;
    known.set(word, vector);
    return vector;
  };
}

/** What a post teaches: its shares of the intents, and for each of its words a mark for each attribute that it reveals. */
export interface Lesson {
  readonly post: Post;
  readonly vector: ArrayLike<number>;
  readonly intents: readonly number[];
  readonly words: readonly { readonly vector: ArrayLike<number>; readonly marks: readonly number[] }[];
}

/** A post with no intent gets the rules' guess. One with no `cues` has those words marked that are like its author's `profile`. */
export async function lessonOf(
  post: Post,
  encoder: Encoder,
  vectorOf: ReturnType<typeof wordVectors>,
  likeness: number,
): Promise<Lesson> {
  const { cues, profile } = post;
  const given = post.intent ?? guessIntents(post.post);
  const words: Lesson['words'][number][] = [];
  const values = [];
  for (const attribute of ATTRIBUTES)
    values.push(profile?.[attribute] ? await vectorOf(profile[attribute]) : undefined);
  for (const { word, start, end } of cues || profile ? wordsIn(post.post) : []) {
    const vector = await vectorOf(word);
    const marks = values.map((value, i) =>
      cues
        ? cues.some((cue) => cue.attribute === ATTRIBUTES[i] && cue.start < end && start < cue.end)
        : value && dot(value, vector) >= likeness,
    );
    words.push({ vector, marks: marks.map((mark) => (mark ? 1 : 0)) });
  }
  const weights = INTENTS.map((intent) => given[intent] ?? 0);
  return {
    post,
    words,
    vector: (await encoder.pooled([post.post])).data,
    intents: weights.map((weight) => weight / (total(weights) || 1)),
  };
}
