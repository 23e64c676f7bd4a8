import { countTokens, opening } from '../../datasets/ranking/chunks.js';
import { byId } from '../../datasets/ranking/lines.js';
import { ofKind, type Paper, questionOf, type RankingRecord, type Search } from '../../datasets/ranking/records.js';
import { inputError } from '../../shared/errors.js';
import { remembered } from '../ranking/ranker.js';
import type { Options } from './options.js';

const SNIPPET_TOKENS = 128;
const QUESTION_TOKENS = 512;

export const textOf = ({ text }: Paper) => (typeof text === 'string' ? text : text.join(' '));
export const lengthOf = remembered((document: Paper) => countTokens(textOf(document)));

/** A question, with the document that it is about. */
export interface Inquiry {
  readonly search: Search;
  readonly question: string;
  readonly document: Paper;
}

/** A question need not name its document if there is only one. */
export function inquiriesIn(questions: readonly RankingRecord[], held: readonly RankingRecord[]): Inquiry[] {
  const documents = byId(ofKind('paper', held), ({ id }) => id);
  return ofKind('search', questions).map((search) => {
    const id = search.document ?? (documents.size === 1 ? [...documents.keys()][0] : undefined);
    const document = documents.get(id ?? '');
    if (document) return { search, document, question: questionOf(search) };
    if (documents.size === 0) throw inputError(`${search.where}: there is no document to ask. Give it as the context.`);
    throw inputError(
      `${search.where}: ${id === undefined ? 'it must name its "document"' : `there is no document "${id}"`}.`,
    );
  });
}

/** All that a router sees. Of the document's text it has only the opening, and the length. */
export function metadataOf({ search, question, document }: Inquiry, { hide, answerer, retrieval }: Options) {
  const shown = <T>(field: Options['hide'][number], value: T) => (hide.includes(field) ? undefined : value);
  return {
    question: shown('question', opening(question, QUESTION_TOKENS)),
    task: shown('task', search.task),
    title: shown('title', opening(document.title, SNIPPET_TOKENS)),
    type: shown('type', document.type),
    length: shown('length', lengthOf(document)),
    snippet: shown('snippet', opening(textOf(document), SNIPPET_TOKENS)),
    answerer,
    retrieval,
  };
}

export type Metadata = ReturnType<typeof metadataOf>;
