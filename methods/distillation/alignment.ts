import type { Choices } from '../../models/language/sampling.js';
import type { Tokenizer } from '../../models/language/tokenizer.js';

/** One text as a model spells it. */
export interface Spelt {
  readonly tokenizer: Tokenizer;
  readonly answer: readonly number[];
}

/** The text before each token, or nothing where that would cut a character in two. */
const prefixesOf = ({ tokenizer, answer }: Spelt) =>
  answer
    .map((_, place) => tokenizer.decode(answer.slice(0, place)))
    .map((text) => (text.endsWith('\ufffd') ? undefined : text));

/**
 * Carries a teacher's probabilities over to a learner that has another tokenizer. Both spell the same text, so their places
 * pair up exactly where the same text has gone before. There the teacher's token for the text becomes the learner's, and any
 * other becomes the first token of its spelling. A place inside one of the teacher's tokens gets the text's own token.
 */
export class Aligner {
  readonly #same: boolean;
  readonly #tokens = new Map<number, number | undefined>();

  constructor(
    private readonly teacher: Tokenizer,
    private readonly learner: Tokenizer,
  ) {
    this.#same = teacher.agreesWith(learner);
    this.#tokens.set(teacher.end, learner.end);
  }

  align(taught: readonly number[], places: readonly Choices[], learnt: readonly number[]): Choices[] {
    const given = (place: number): Choices => ({ tokens: [learnt[place]], chances: [1] });
    if (this.#same) return learnt.map((_, place) => places[place] ?? given(place));
    const theirs = prefixesOf({ tokenizer: this.teacher, answer: taught });
    return prefixesOf({ tokenizer: this.learner, answer: learnt }).map((prefix, place) => {
      const paired = prefix === undefined ? -1 : theirs.indexOf(prefix);
      if (paired < 0) return given(place);
      const merged = new Map<number, number>();
      for (const [i, token] of places[paired].tokens.entries()) {
        const own = token === taught[paired] ? learnt[place] : this.#translate(token);
        if (own !== undefined) merged.set(own, (merged.get(own) ?? 0) + places[paired].chances[i]);
      }
      return { tokens: [...merged.keys()], chances: [...merged.values()] };
    });
  }

  #translate(token: number): number | undefined {
    if (!this.#tokens.has(token)) {
      const text = this.teacher.decode([token]);
      this.#tokens.set(token, text.includes('\ufffd') ? undefined : this.learner.spell(text)?.[0]);
    }
    return this.#tokens.get(token);
  }
}
