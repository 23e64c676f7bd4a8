// Checks of the objects that a plugin's code hands over. JavaScript has no compiler to find a misspelt hook.

import { inputError } from './errors.js';
import { isRecord } from './objects.js';
import { suggestName } from './suggest.js';

/** What one member of an object must be. */
export interface MemberRule {
  /** Completes "it must be ...". */
  readonly expected: string;
  accepts(value: unknown): boolean;
}

export type MemberRules = Readonly<Record<string, MemberRule>>;

const isAsyncFunction = (value: unknown) => Object.prototype.toString.call(value) === '[object AsyncFunction]';
const isPlainRecord = (value: unknown): value is Record<string, unknown> =>
  isRecord(value) && !(value instanceof Promise);

export const ANYTHING: MemberRule = { expected: 'anything', accepts: () => true };
export const OBJECT: MemberRule = { expected: 'an object', accepts: isPlainRecord };
export const LIST: MemberRule = { expected: 'a list', accepts: Array.isArray };
export const FUNCTION: MemberRule = { expected: 'a function', accepts: (value) => typeof value === 'function' };

/** For a function whose caller does not await it. */
export const SYNC_FUNCTION: MemberRule = {
  expected: 'a synchronous function',
  accepts: (value) => typeof value === 'function' && !isAsyncFunction(value),
};

export const oneOf = (...choices: string[]): MemberRule => ({
  expected: `one of ${choices.join(', ')}`,
  accepts: (value) => choices.includes(value as string),
});

export const optional = ({ expected, accepts }: MemberRule): MemberRule => ({
  expected,
  accepts: (value) => value === undefined || accepts(value),
});

/** For messages, such as "a promise". It quotes no text, which may be a location with a password. */
export function describeValue(value: unknown): string {
  if (value === undefined || value === null || typeof value === 'boolean') return String(value);
  if (typeof value === 'number') return `the number ${value}`;
  if (typeof value === 'string') return value ? 'a string' : 'an empty string';
  if (value instanceof Promise) return 'a promise';
  if (Array.isArray(value)) return 'a list';
  if (isAsyncFunction(value)) return 'an async function';
  return typeof value === 'object' ? 'an object' : `a ${typeof value}`;
}

/** Throws unless `value` is an object whose members follow the rules. `subject` starts the message. */
export function checkMembers(value: unknown, rules: MemberRules, subject: string, { allowOthers = false } = {}): void {
  if (!isPlainRecord(value)) throw inputError(`${subject} must be an object, not ${describeValue(value)}.`);
  const unknownKey = Object.keys(value).find((key) => !Object.hasOwn(rules, key));
  if (unknownKey !== undefined && !allowOthers)
    throw inputError(`${subject}: "${unknownKey}" is not a known key. ${suggestName(unknownKey, Object.keys(rules))}`);
  for (const [key, { expected, accepts }] of Object.entries(rules)) {
    if (accepts(value[key])) continue;
    const problem =
      value[key] === undefined
        ? `is missing. It must be ${expected}`
        : `must be ${expected}, not ${describeValue(value[key])}`;
    throw inputError(`${subject}: "${key}" ${problem}.`);
  }
}
