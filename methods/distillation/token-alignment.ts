import type { Tokenizer, TopTokens } from '../../models/index.js';

/** One text in one model's tokens. */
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
 * Maps a teacher's probabilities to a student that has another tokenizer. Both have tokenized the same text, so two
 * positions match if the same text precedes them. At a match, the teacher's actual next token maps to the student's, and
 * any other token maps to the first student token of its text. A position with no match gets a one-hot target.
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
