import type { PreRouteOptions } from '../../models/ranking/pre-route/options.js';
import { countDocumentTokens, type RoutingQuery } from './metadata.js';
import type { AnswerRoute } from './rationale.js';

/** Whether a question is answered from retrieved chunks (`rag`) or from the whole document (`lc`), and why. */
export interface RoutingDecision {
  readonly route: AnswerRoute;
  readonly reason: string;
  /** Set if retrieval was a fallback: the document does not fit, or the router's reply has no decision. */
  readonly flag?: 'too long' | 'malformed';
}

/** Overrules any router if the document does not fit the answering model's context window. */
export function forceRagIfTooLong(
  { document }: RoutingQuery,
  { answerer }: PreRouteOptions,
): RoutingDecision | undefined {
  const length = countDocumentTokens(document);
  if (length <= answerer.window) return undefined;
  const reason = `The document has ${length} tokens, and the answering model reads ${answerer.window}.`;
  return { route: 'rag', flag: 'too long', reason };
}
