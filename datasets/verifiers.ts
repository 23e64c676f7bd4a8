import type { Prompt } from '../shared/prompt.js';
import { evaluateArithmetic } from './arithmetic.js';

/** Judges a model's response. */
export interface Verifier {
  readonly name: string;
  /** Whether it is right, or a reward from 0 to 1. It should give the same for the same arguments. */
  verify(
    response: string,
    problem: { prompt: Prompt; reference: string; round: number },
  ): boolean | number | Promise<boolean | number>;
}

export const defineVerifier = (verifier: Verifier) => verifier;

/** A minus sign counts only where it cannot be a subtraction. */
const NUMBER = /(?:(?<![\w)])-\$?)?(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+)(?:\.\d+)?|(?<!\w)\.\d+/g;

/** The first number after GSM8K's "####", or else the last number. NaN if there is none. */
export function finalNumber(text: string): number {
  const mark = text.lastIndexOf('####');
  const found = text
    .slice(Math.max(mark, 0))
    .match(NUMBER)
    ?.at(mark < 0 ? -1 : 0);
  return Number(found?.replace(/[,$]/g, ''));
}

function isAnswer(value: number, reference: string): boolean {
  const wanted = finalNumber(reference);
  if (Number.isNaN(wanted)) throw new Error('the reference holds no number');
  return Math.abs(value - wanted) < 1e-4;
}

export const builtInVerifiers: readonly Verifier[] = [
  { name: 'exact', verify: (response, { reference }) => response.trim() === reference.trim() },
  { name: 'number', verify: (response, { reference }) => isAnswer(finalNumber(response), reference) },
  // What the model claims after an equals sign does not count.
  {
    name: 'expression',
    verify: (response, { reference }) => isAnswer(evaluateArithmetic(response.split('=')[0]), reference),
  },
  { name: 'pattern', verify: (response, { reference }) => new RegExp(`^(?:${reference})$`).test(response.trim()) },
];
