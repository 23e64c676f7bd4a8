import { countTokens, truncateToTokens } from '../../datasets/ranking/chunks.js';
import { indexByUniqueId } from '../../datasets/ranking/file-reading.js';
import {
  filterByKind,
  type Paper,
  type RankingRecord,
  requireQuestion,
  type Search,
} from '../../datasets/ranking/records.js';
import type { PreRouteOptions } from '../../models/ranking/pre-route/options.js';
import { inputError } from '../../shared/errors.js';
import { memoize } from '../../shared/memoize.js';

const SNIPPET_TOKENS = 128;
const QUESTION_TOKENS = 512;

export const getDocumentText = ({ text }: Paper) => (typeof text === 'string' ? text : text.join(' '));
export const countDocumentTokens = memoize((document: Paper) => countTokens(getDocumentText(document)));

/** A question, with the document that it is about. */
export interface RoutingQuery {
  readonly search: Search;
  readonly question: string;
  readonly document: Paper;
}

/** A question need not name its document if there is only one. */
export function parseRoutingQueries(
  questions: readonly RankingRecord[],
  context: readonly RankingRecord[],
): RoutingQuery[] {
  const documents = indexByUniqueId(filterByKind('paper', context), ({ id }) => id);
  return filterByKind('search', questions).map((search) => {
    const id = search.document ?? (documents.size === 1 ? [...documents.keys()][0] : undefined);
    const document = documents.get(id ?? '');
    if (document) return { search, document, question: requireQuestion(search) };
    if (documents.size === 0) throw inputError(`${search.where}: there is no document to ask. Give it as the context.`);
    throw inputError(
      `${search.where}: ${id === undefined ? 'it must name its "document"' : `there is no document "${id}"`}.`,
    );
  });
}

/** All that a router sees. Of the document's text it has only the opening, and the length. */
export function buildRoutingMetadata(
  { search, question, document }: RoutingQuery,
  { hide, answerer, retrieval }: PreRouteOptions,
) {
  const unlessHidden = <T>(field: PreRouteOptions['hide'][number], value: T) =>
    hide.includes(field) ? undefined : value;
  return {
    question: unlessHidden('question', truncateToTokens(question, QUESTION_TOKENS)),
    task: unlessHidden('task', search.task),
    title: unlessHidden('title', truncateToTokens(document.title, SNIPPET_TOKENS)),
    type: unlessHidden('type', document.type),
    length: unlessHidden('length', countDocumentTokens(document)),
    snippet: unlessHidden('snippet', truncateToTokens(getDocumentText(document), SNIPPET_TOKENS)),
    answerer,
    retrieval,
  };
}

export type RoutingMetadata = ReturnType<typeof buildRoutingMetadata>;
