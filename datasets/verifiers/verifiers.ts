import type { Prompt } from '../../shared/prompt-schema.js';
import { evaluateArithmetic } from './evaluate-expression.js';

/** Judges a model's response. */
export interface Verifier {
  readonly name: string;
  /**
   * Whether every record must have a reference or an answer. One that lacks both is verified against an empty reference.
   * By default a file must have one in all of its records or in none.
   */
  readonly needsReference?: boolean;
  /** Returns whether the response is right, or a reward from 0 to 1. It should be deterministic. */
  verify(
    response: string,
    problem: { prompt: Prompt; reference: string; round: number },
  ): boolean | number | Promise<boolean | number>;
}

export const defineVerifier = (verifier: Verifier) => verifier;

/** A minus sign counts only where it cannot be a subtraction. */
const NUMBER = /(?:(?<![\w)])-\$?)?(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+)(?:\.\d+)?|(?<!\w)\.\d+/g;

/** The first number after GSM8K's "####", or else the last number. NaN if there is none. */
export function extractFinalNumber(text: string): number {
  const markerIndex = text.lastIndexOf('####');
  const match = text
    .slice(Math.max(markerIndex, 0))
    .match(NUMBER)
    ?.at(markerIndex < 0 ? -1 : 0);
  return Number(match?.replace(/[,$]/g, ''));
}

function matchesReference(value: number, reference: string): boolean {
  const expected = extractFinalNumber(reference);
  if (Number.isNaN(expected)) throw new Error('the reference holds no number');
  return Math.abs(value - expected) < 1e-4;
}

const referenceVerifiers: readonly Verifier[] = [
  { name: 'exact', verify: (response, { reference }) => response.trim() === reference.trim() },
  { name: 'number', verify: (response, { reference }) => matchesReference(extractFinalNumber(response), reference) },
  // What the model claims after an equals sign does not count.
  {
    name: 'expression',
    verify: (response, { reference }) => matchesReference(evaluateArithmetic(response.split('=')[0]), reference),
  },
  { name: 'pattern', verify: (response, { reference }) => new RegExp(`^(?:${reference})$`).test(response.trim()) },
];

export const builtInVerifiers: readonly Verifier[] = referenceVerifiers.map((each) => ({
  ...each,
  needsReference: true,
}));
