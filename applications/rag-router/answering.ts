import { bm25 } from '../../datasets/ranking/bm25.js';
import { countTokens, selectTopChunks, splitIntoChunks, truncateToTokens } from '../../datasets/ranking/chunks.js';
import { splitWords } from '../../datasets/word-hashing.js';
import { buildChatMessages, type ChatModel } from '../../models/chat.js';
import type { PreRouteOptions } from '../../models/ranking/pre-route/options.js';
import type { SentenceEncoder } from '../../models/text/encoder.js';
import { mean } from '../../shared/math.js';
import { dot, rowViews } from '../../shared/tensor/rows.js';
import { countDocumentTokens, getDocumentText, type RoutingQuery } from './metadata.js';
import type { AnswerRoute } from './rationale.js';

const INSTRUCTIONS =
  'Answer the question briefly, from the text alone. If the text does not say, reply only: unanswerable';

const ABSTENTION_PATTERN =
  /unanswerable|(?:\bnot|n['’]t)\s+(?:\w+\s+){0,2}?(?:mention|provid|specif|contain|includ|address|discuss|stat(?:e|ed)\b|disclos|detail|availab|determin|report|cover|explor)|\bno (?:\w+ ){0,2}(?:information|mention|discussion|details?|data)\b/i;

export const isAbstention = (answer: string) => ABSTENTION_PATTERN.test(answer);

const extractNumbers = (text: string) =>
  (text.match(/\d[\d,]*(?:\.\d+)?/g) ?? []).map((match) => String(Number(match.replaceAll(',', ''))));
const extractStems = (text: string) =>
  splitWords(text.toLowerCase()).flatMap((word) =>
    word.length > 3 || !/^[a-z']+$/.test(word) ? word.slice(0, 5) : [],
  );

/**
 * 1 or 0. Where the truth is that the document does not say, the answer must say so. Otherwise it must have half of the truth's
 * numbers that the question lacks; or if there are none, half of its other words, by their first 5 letters.
 */
export function scoreAnswer(answer: string, reference: string, question: string): number {
  if (isAbstention(reference)) return Number(isAbstention(answer));
  for (const extractParts of [extractNumbers, extractStems]) {
    const [questionParts, answerParts] = [question, answer].map((text) => new Set(extractParts(text)));
    const requiredParts = [...new Set(extractParts(reference))].filter((part) => !questionParts.has(part));
    if (requiredParts.length > 0)
      return Number(mean(requiredParts.map((part) => Number(answerParts.has(part)))) >= 0.5);
  }
  return Number(answer.toLowerCase().includes(reference.toLowerCase().replace(/\W+$/, '')));
}

/** The tokens that the answering model reads on each route. */
export function countRouteTokens(
  { question, document }: RoutingQuery,
  { retrieval, answerer }: PreRouteOptions,
): Record<AnswerRoute, number> {
  const countInputTokens = (maxTokens: number) =>
    countTokens(question) + Math.min(maxTokens, countDocumentTokens(document));
  return { rag: countInputTokens(retrieval.top * retrieval.chunkTokens), lc: countInputTokens(answerer.window) };
}

/** What the answering model is handed on a route. */
export async function selectPassages(
  route: AnswerRoute,
  { question, document }: RoutingQuery,
  { retrieval, answerer }: PreRouteOptions,
  encoder?: SentenceEncoder,
): Promise<string[]> {
  if (route === 'lc') return [truncateToTokens(getDocumentText(document), answerer.window)];
  const chunks = splitIntoChunks(getDocumentText(document), retrieval);
  if (retrieval.by === 'bm25') return selectTopChunks(chunks, bm25(chunks)(question), retrieval.top);
  const [questionVector, ...vectors] = rowViews(await (encoder as SentenceEncoder).pooled([question, ...chunks]));
  return selectTopChunks(
    chunks,
    vectors.map((vector) => dot(questionVector, vector)),
    retrieval.top,
  );
}

export const generateAnswer = (chat: ChatModel, passages: readonly string[], question: string) =>
  chat.reply(buildChatMessages(INSTRUCTIONS, `${passages.join('\n\n')}\n\nQuestion: ${question}`), {
    maxTokens: 256,
    temperature: 0,
    seed: 1,
  });
