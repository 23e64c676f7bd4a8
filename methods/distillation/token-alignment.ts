import type { TopTokens } from '../../models/language/sampling.js';
import type { Tokenizer } from '../../models/language/tokenizer.js';

/** One text as a model spells it. */
export interface TokenizedText {
  readonly tokenizer: Tokenizer;
  readonly answer: readonly number[];
}

/** The text before each token, or nothing where that would cut a character in two. */
const decodePrefixes = ({ tokenizer, answer }: TokenizedText) =>
  answer
    .map((_, position) => tokenizer.decode(answer.slice(0, position)))
    .map((text) => (text.endsWith('\ufffd') ? undefined : text));

/**
 * Carries a teacher's probabilities over to a learner that has another tokenizer. Both spell the same text, so their places
 * pair up exactly where the same text has gone before. There the teacher's token for the text becomes the learner's, and any
 * other becomes the first token of its spelling. A place inside one of the teacher's tokens gets the text's own token.
 */
export class TokenAligner {
  readonly #sameTokenizer: boolean;
  readonly #tokenMap = new Map<number, number | undefined>();

  constructor(
    private readonly teacher: Tokenizer,
    private readonly student: Tokenizer,
  ) {
    this.#sameTokenizer = teacher.agreesWith(student);
    this.#tokenMap.set(teacher.end, student.end);
  }

  align(
    teacherTokens: readonly number[],
    teacherTopK: readonly TopTokens[],
    studentTokens: readonly number[],
  ): TopTokens[] {
    const oneHotTarget = (position: number): TopTokens => ({ tokens: [studentTokens[position]], chances: [1] });
    if (this.#sameTokenizer) return studentTokens.map((_, position) => teacherTopK[position] ?? oneHotTarget(position));
    const teacherPrefixes = decodePrefixes({ tokenizer: this.teacher, answer: teacherTokens });
    return decodePrefixes({ tokenizer: this.student, answer: studentTokens }).map((prefix, position) => {
      const teacherPosition = prefix === undefined ? -1 : teacherPrefixes.indexOf(prefix);
      if (teacherPosition < 0) return oneHotTarget(position);
      const merged = new Map<number, number>();
      for (const [i, token] of teacherTopK[teacherPosition].tokens.entries()) {
        const studentToken = token === teacherTokens[teacherPosition] ? studentTokens[position] : this.#mapToken(token);
        if (studentToken !== undefined)
          merged.set(studentToken, (merged.get(studentToken) ?? 0) + teacherTopK[teacherPosition].chances[i]);
      }
      return { tokens: [...merged.keys()], chances: [...merged.values()] };
    });
  }

  #mapToken(token: number): number | undefined {
    if (!this.#tokenMap.has(token)) {
      const text = this.teacher.decode([token]);
      this.#tokenMap.set(token, text.includes('\ufffd') ? undefined : this.student.spell(text)?.[0]);
    }
    return this.#tokenMap.get(token);
  }
}
