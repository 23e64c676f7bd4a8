import { truncateToTokens } from '../../datasets/ranking/text-chunks.js';
import type { PreRouteOptions } from '../../models/ranking/pre-route/options.js';
import { countDocumentTokens, getDocumentText, type RoutingQuery } from './query.js';

const SNIPPET_TOKENS = 128;
const QUESTION_TOKENS = 512;

/** All that a router may see. Of the document's text, it gets only the opening and the length. */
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
