import type { PreRouteOptions } from '../../models/ranking/pre-route/options.js';
import { countDocumentTokens, type RoutingQuery } from './query.js';

/** A question is answered from retrieved chunks (`rag`), or from the whole document as one long context (`lc`). */
export const ROUTES = ['rag', 'lc'] as const;
export type AnswerRoute = (typeof ROUTES)[number];

/** The whole document is worth reading only if that scores strictly better. */
export const chooseIdealRoute = ({ rag, lc }: Readonly<Record<AnswerRoute, number>>): AnswerRoute =>
  lc > rag ? 'lc' : 'rag';

export interface RoutingDecision {
  readonly route: AnswerRoute;
  readonly reason: string;
  /** Set if retrieval was a fallback: the document does not fit, or the router's reply has no decision. */
  readonly flag?: 'too long' | 'malformed';
}

/** A decision of the trained router. */
export interface StudentDecision extends RoutingDecision {
  /** The student's probability that the whole document scores better. */
  readonly lcProbability: number;
  /** The route that the linear probe predicts before any reasoning. */
  readonly probeRoute: AnswerRoute;
  /** The tokens that the student read. */
  readonly routerTokens: number;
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
