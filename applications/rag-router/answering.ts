import { buildBm25Index } from '../../datasets/ranking/bm25.js';
import { countTokens, selectTopChunks, splitIntoChunks, truncateToTokens } from '../../datasets/ranking/text-chunks.js';
import { buildChatMessages, type ChatModel } from '../../models/chat.js';
import type { PreRouteOptions } from '../../models/ranking/pre-route/options.js';
import type { SentenceEncoder } from '../../models/text/encoder.js';
import { dot, rowViews } from '../../shared/tensor/rows.js';
import type { AnswerRoute } from './decision.js';
import { assertWholeText, countDocumentTokens, getDocumentText, type RoutingQuery } from './query.js';

const INSTRUCTIONS =
  'Answer the question briefly, from the text alone. If the text does not say, reply only: unanswerable';

/** The tokens that the answering model reads on each route. */
export function countRouteTokens(
  { question, document }: RoutingQuery,
  { retrieval, answerer }: PreRouteOptions,
): Record<AnswerRoute, number> {
  const countInputTokens = (maxTokens: number) =>
    countTokens(question) + Math.min(maxTokens, countDocumentTokens(document));
  return { rag: countInputTokens(retrieval.top * retrieval.chunkTokens), lc: countInputTokens(answerer.window) };
}

/** The text that the answering model reads on a route: the whole document, or the best chunks of it. */
export async function selectPassages(
  route: AnswerRoute,
  { question, document }: RoutingQuery,
  { retrieval, answerer }: PreRouteOptions,
  encoder?: SentenceEncoder,
): Promise<string[]> {
  assertWholeText(document);
  if (route === 'lc') return [truncateToTokens(getDocumentText(document), answerer.window)];
  const chunks = splitIntoChunks(getDocumentText(document), retrieval);
  if (retrieval.by === 'bm25') return selectTopChunks(chunks, buildBm25Index(chunks)(question), retrieval.top);
  const [questionVector, ...vectors] = rowViews(await (encoder as SentenceEncoder).pooled([question, ...chunks]));
  const cosines = vectors.map((vector) => dot(questionVector, vector));
  return selectTopChunks(chunks, cosines, retrieval.top);
}

export const generateAnswer = (chat: ChatModel, passages: readonly string[], question: string) =>
  chat.reply(buildChatMessages(INSTRUCTIONS, `${passages.join('\n\n')}\n\nQuestion: ${question}`), {
    maxTokens: 256,
    temperature: 0,
    seed: 1,
  });
