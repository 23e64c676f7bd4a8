import { readInputText } from '../../datasets/node/files.js';

export interface LabelledSentence {
  readonly text: string;
  readonly identifiers: readonly { readonly kind: string; readonly words: string }[];
  /** The text without its identifiers. */
  readonly rest: string;
}

const MARK = /\{(\w+):([^}]+)\}/g;

/** Reads a file of `experiments/sentences`. */
export async function readLabelledSentences(path: string): Promise<LabelledSentence[]> {
  const lines = (await readInputText(path)).split('\n').filter((line) => line && !line.startsWith('#'));
  return lines.map((line) => ({
    text: line.replace(MARK, '$2'),
    identifiers: [...line.matchAll(MARK)].map(([, kind, words]) => ({ kind, words })),
    rest: line.replace(MARK, ' '),
  }));
}

const splitTokens = (text: string): string[] => text.match(/[\p{L}\p{N}]+/gu) ?? [];

/** The identifiers of which any word or number is still in the output, more often than the rest of the sentence has it. */
export function listSurvivors({ identifiers, rest }: LabelledSentence, output: string) {
  const count = (token: string, text: string) => splitTokens(text).filter((each) => each === token).length;
  return identifiers.filter(({ words }) =>
    splitTokens(words).some((token) => count(token, output) > count(token, rest)),
  );
}
