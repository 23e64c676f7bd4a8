import { splitWords } from '../../datasets/word-hashing.js';
import { mean } from '../../shared/math.js';

const ABSTENTION_PATTERN =
  /unanswerable|(?:\bnot|n['’]t)\s+(?:\w+\s+){0,2}?(?:mention|provid|specif|contain|includ|address|discuss|stat(?:e|ed)\b|disclos|detail|availab|determin|report|cover|explor)|\bno (?:\w+ ){0,2}(?:information|mention|discussion|details?|data)\b/i;
const MORE_ABSTENTIONS_PATTERN = /\bno (?:\w+ ){0,2}(?:mentions|discussions|references?|indications?)\b/i;

const NUMBER_PATTERN = /(\d[\d,]*(?:\.\d+)?)(?:\s*(thousand|million|billion|trillion))?/gi;
const EXPONENTS: Record<string, number> = { thousand: 3, million: 6, billion: 9, trillion: 12 };

export interface ScoringRule {
  /** Takes "6.8 million" for 6,800,000 too, and knows more ways to abstain. */
  readonly lenientScoring?: boolean;
}

/** Whether an answer says that the text does not tell. */
export const isAbstention = (answer: string, { lenientScoring = false }: ScoringRule = {}) =>
  ABSTENTION_PATTERN.test(answer) || (lenientScoring && MORE_ABSTENTIONS_PATTERN.test(answer));

/** A number or a word stem, in each form that counts as the same. The first is the form in which it was written. */
type Part = readonly string[];

const extractNumbers = (text: string, { lenientScoring }: ScoringRule): Part[] =>
  [...text.matchAll(NUMBER_PATTERN)].map(([, written, scale]) => {
    const digits = written.replaceAll(',', '');
    const forms = lenientScoring && scale ? [digits, `${digits}e${EXPONENTS[scale.toLowerCase()]}`] : [digits];
    return forms.map((form) => String(Number(form)));
  });

/** The first 5 letters of each word. Short English words are skipped, since they carry little meaning. */
const extractStems = (text: string): Part[] =>
  splitWords(text.toLowerCase())
    .filter((word) => word.length > 3 || !/^[a-z']+$/.test(word))
    .map((word) => [word.slice(0, 5)]);

/**
 * Scores an answer as 1 or 0, by rule. If the reference abstains, the answer must too. Otherwise the answer needs half
 * of the reference's numbers or, if it has none, half of its word stems. Those in the question do not count.
 */
export function scoreAnswer(answer: string, reference: string, question: string, rule: ScoringRule = {}): number {
  if (isAbstention(reference, rule)) return Number(isAbstention(answer, rule));
  for (const extractParts of [extractNumbers, extractStems]) {
    const [isInQuestion, isInAnswer] = [question, answer].map((text) => {
      const forms = new Set(extractParts(text, rule).flat());
      return (part: Part) => part.some((form) => forms.has(form));
    });
    const distinctParts = new Map(extractParts(reference, rule).map((part) => [part[0], part]));
    const requiredParts = [...distinctParts.values()].filter((part) => !isInQuestion(part));
    if (requiredParts.length > 0) return Number(mean(requiredParts.map((part) => Number(isInAnswer(part)))) >= 0.5);
  }
  return Number(answer.toLowerCase().includes(reference.toLowerCase().replace(/\W+$/, '')));
}
