import { bm25 } from '../../datasets/ranking/bm25.js';
import { bestChunks, chunksOf, countTokens, opening } from '../../datasets/ranking/chunks.js';
import { wordsOf } from '../../datasets/words.js';
import { type ChatModel, chatOf } from '../../models/chat.js';
import type { Encoder } from '../../models/text/encoder.js';
import { mean } from '../../shared/records.js';
import { dot, eachRow } from '../../shared/tensor-rows.js';
import type { Route } from './guideline.js';
import { type Inquiry, lengthOf, textOf } from './metadata.js';
import type { Options } from './options.js';

const INSTRUCTIONS =
  'Answer the question briefly, from the text alone. If the text does not say, reply only: unanswerable';

const ABSTAINS =
  /unanswerable|(?:\bnot|n['’]t)\s+(?:\w+\s+){0,2}?(?:mention|provid|specif|contain|includ|address|discuss|stat(?:e|ed)\b|disclos|detail|availab|determin|report|cover|explor)|\bno (?:\w+ ){0,2}(?:information|mention|discussion|details?|data)\b/i;

export const abstains = (answer: string) => ABSTAINS.test(answer);

const numbersIn = (text: string) =>
  (text.match(/\d[\d,]*(?:\.\d+)?/g) ?? []).map((written) => String(Number(written.replaceAll(',', ''))));
const stemsIn = (text: string) =>
  wordsOf(text.toLowerCase()).flatMap((word) => (word.length > 3 || !/^[a-z']+$/.test(word) ? word.slice(0, 5) : []));

/**
 * 1 or 0. Where the truth is that the document does not say, the answer must say so. Otherwise it must have half of the truth's
 * numbers that the question lacks; or if there are none, half of its other words, by their first 5 letters.
 */
export function scoreAnswer(answer: string, truth: string, question: string): number {
  if (abstains(truth)) return Number(abstains(answer));
  for (const partsOf of [numbersIn, stemsIn]) {
    const [asked, given] = [question, answer].map((text) => new Set(partsOf(text)));
    const wanted = [...new Set(partsOf(truth))].filter((part) => !asked.has(part));
    if (wanted.length > 0) return Number(mean(wanted.map((part) => Number(given.has(part)))) >= 0.5);
  }
  return Number(answer.toLowerCase().includes(truth.toLowerCase().replace(/\W+$/, '')));
}

/** The tokens that the answering model reads on each route. */
export function costsOf({ question, document }: Inquiry, { retrieval, answerer }: Options): Record<Route, number> {
  const costOf = (most: number) => countTokens(question) + Math.min(most, lengthOf(document));
  return { rag: costOf(retrieval.top * retrieval.chunkTokens), lc: costOf(answerer.window) };
}

/** What the answering model is handed on a route. */
export async function passagesFor(
  route: Route,
  { question, document }: Inquiry,
  { retrieval, answerer }: Options,
  encoder?: Encoder,
): Promise<string[]> {
  if (route === 'lc') return [opening(textOf(document), answerer.window)];
  const chunks = chunksOf(textOf(document), retrieval);
  if (retrieval.by === 'bm25') return bestChunks(chunks, bm25(chunks)(question), retrieval.top);
  const [asked, ...vectors] = eachRow(await (encoder as Encoder).pooled([question, ...chunks]));
  return bestChunks(
    chunks,
    vectors.map((vector) => dot(asked, vector)),
    retrieval.top,
  );
}

export const answerFrom = (chat: ChatModel, passages: readonly string[], question: string) =>
  chat.reply(chatOf(INSTRUCTIONS, `${passages.join('\n\n')}\n\nQuestion: ${question}`), {
    maxTokens: 256,
    temperature: 0,
    seed: 1,
  });
