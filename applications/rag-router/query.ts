import { indexByUniqueId } from '../../datasets/ranking/file-reading.js';
import {
  filterByKind,
  type Paper,
  type RankingRecord,
  requireQuestion,
  type Search,
} from '../../datasets/ranking/records.js';
import { countTokens } from '../../datasets/ranking/text-chunks.js';
import { inputError } from '../../shared/errors.js';
import { memoize } from '../../shared/memoize.js';

export const getDocumentText = ({ text }: Paper) => (typeof text === 'string' ? text : text.join(' '));
export const countDocumentTokens = memoize(
  (document: Paper) => document.fullLength ?? countTokens(getDocumentText(document)),
);

export function assertWholeText({ fullLength, where }: Paper): void {
  if (fullLength !== undefined)
    throw inputError(
      `${where}: it has a "fullLength", so its text is only an opening. To answer from it, give the whole text instead.`,
    );
}

/** A question, with the document that it is about. */
export interface RoutingQuery {
  readonly search: Search;
  readonly question: string;
  readonly document: Paper;
}

/** Pairs each question with its document in `context`. If there is only one, a question need not name it. */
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
    if (id === undefined) throw inputError(`${search.where}: it must name its "document".`);
    throw inputError(`${search.where}: there is no document "${id}".`);
  });
}
