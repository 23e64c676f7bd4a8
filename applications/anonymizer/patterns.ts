// Parts of the regular expressions that the rules are written in.
import { escapeRegExp } from '../../shared/format.js';

export const { raw } = String;

export const IGNORE_CASE = 'i';
export const CASE_SENSITIVE = '';

/** The test for ASCII letters is redundant, but it rejects most positions far sooner than the test for any letter. */
export const wholeWordPattern = (source: string, flags = IGNORE_CASE) =>
  new RegExp(`(?<![a-z])(?<![\\p{L}\\p{N}])(?:${source})(?![\\p{L}\\p{N}])`, `gu${flags}`);

/** Matches the longest of these phrases that fits. */
export const anyOf = (phrases: readonly string[]) =>
  phrases
    .toSorted((a, b) => b.length - a.length)
    .map(escapeRegExp)
    .join('|');

/** Lets a part of a case-sensitive pattern match in any case. The part must have no letter in an escape or a character class. */
export const inAnyCase = (source: string) =>
  `(?:${source.replace(/[a-z]/g, (letter) => `[${letter}${letter.toUpperCase()}]`)})`;

/** A capitalised word, which may be compound, as in O'Neill, McGill and Anne-Marie. */
export const PROPER_WORD = raw`(?:\p{Lu}['’])?\p{Lu}\p{Ll}\p{L}{0,30}(?:-\p{L}{2,30})?`;

export const RELATIVES =
  'wife|husband|partner|spouse|(?:girl|boy)?friend|fianc(?:e|é)e?|(?:grand)?(?:son|daughter|child|mother|father)|kid|baby|mom|mum|dad|brother|sister|aunt|uncle|cousin|niece|nephew|grandma|grandpa';

/** Words that cannot be part of a noun phrase's description, and so end it. */
export const FUNCTION_WORDS =
  'an?|the|and|or|but|so|of|to|for|with|without|at|in|on|by|from|near|about|as|like|who|that|which|when|where|while|since|because|is|are|was|were|has|have|had|can|will|would|i|we|you|he|she|it|they|my|our|your|his|her|their|this|here|now|too|myself';
