import { splitWords } from '../../datasets/word-hashing.js';
import { mean } from '../../shared/math.js';

const ABSTENTION_PATTERN =
  /unanswerable|(?:\bnot|n['’]t)\s+(?:\w+\s+){0,2}?(?:mention|provid|specif|contain|includ|address|discuss|stat(?:e|ed)\b|disclos|detail|availab|determin|report|cover|explor)|\bno (?:\w+ ){0,2}(?:information|mention|discussion|details?|data)\b/i;

/** Whether an answer says that the text does not tell. */
export const isAbstention = (answer: string) => ABSTENTION_PATTERN.test(answer);

const extractNumbers = (text: string) =>
  (text.match(/\d[\d,]*(?:\.\d+)?/g) ?? []).map((match) => String(Number(match.replaceAll(',', ''))));

/** The first 5 letters of each word. Short English words are skipped, since they carry little meaning. */
const extractStems = (text: string) =>
  splitWords(text.toLowerCase())
    .filter((word) => word.length > 3 || !/^[a-z']+$/.test(word))
    .map((word) => word.slice(0, 5));

/**
 * Scores an answer as 1 or 0, by rule. If the reference abstains, the answer must too. Otherwise the answer needs half
 * of the reference's numbers or, if it has none, half of its word stems. Those in the question do not count.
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
