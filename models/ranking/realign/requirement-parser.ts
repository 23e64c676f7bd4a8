import type * as z from 'zod';
import { type Product, type Requirement, requirementSchema } from '../../../datasets/ranking/records.js';
import { splitWords } from '../../../datasets/word-hashing.js';
import { escapeRegExp } from '../../../shared/format.js';
import { range } from '../../../shared/math.js';
import {
  AMOUNT_PATTERN,
  canonicalWord,
  findMatches,
  NUMBER_PATTERN,
  parseNumber,
  WORD_LISTS,
} from './words-and-units.js';

type RequirementInput = z.input<typeof requirementSchema>;

const AT_MOST_PATTERN = 'under|below|less than|at most|up to|cheaper than';
const AT_LEAST_PATTERN = 'over|above|more than|at least';
const BOUND_PATTERN = `(?:(${AT_MOST_PATTERN})|(${AT_LEAST_PATTERN}))`;

function parseOperator(atMost?: string, atLeast?: string) {
  if (atMost) return 'atMost';
  return atLeast ? 'atLeast' : 'is';
}

/**
 * Each rule is a pattern, and the requirement that its groups give. Words that one rule matches are hidden from later
 * rules.
 */
const RULES: readonly (readonly [pattern: string, make: (...groups: string[]) => RequirementInput])[] = [
  ['(?:free|(?:same|next)[ -]day) (?:shipping|delivery)', (value) => ({ type: 'delivery', value })],
  [
    `(?:${BOUND_PATTERN} )?${AMOUNT_PATTERN}`,
    (_, atMost, atLeast, value, unit) => ({
      type: 'quantity',
      operator: parseOperator(atMost, atLeast),
      value: parseNumber(value),
      unit,
    }),
  ],
  [
    `${BOUND_PATTERN} (?:[$€£] ?(${NUMBER_PATTERN})|(${NUMBER_PATTERN}) ?(?:[$€£]|dollars?|euros?))`,
    (_, atMost, atLeast, before, after) => ({
      type: 'budget',
      operator: parseOperator(atMost, atLeast),
      value: parseNumber(before ?? after),
    }),
  ],
  [
    String.raw`(?:without|no) (?:(?:a|an|any|the) )?(\p{L}+)|(\p{L}+)[ -]free`,
    (_, after, before) => ({ type: 'exclusion', value: after ?? before }),
  ],
  [WORD_LISTS.color.join('|'), (word) => ({ type: 'color', value: canonicalWord(word) })],
  [WORD_LISTS.material.join('|'), (word) => ({ type: 'material', value: canonicalWord(word) })],
];

const MAX_BRAND_WORDS = 3;

/** Every phrase of up to `MAX_BRAND_WORDS` words. Of those that start at the same word, the longest comes first. */
function listPhrases(text: string): string[] {
  const words = splitWords(text.toLowerCase());
  return words.flatMap((_, i) =>
    range(MAX_BRAND_WORDS).map((less) => words.slice(i, i + MAX_BRAND_WORDS - less).join(' ')),
  );
}

/**
 * The brands that are safe to look for in queries. A brand such as Ring is also an ordinary word, so it counts only if
 * most of the products that mention it are of that brand.
 */
export function extractBrands(products: readonly Pick<Product, 'brand' | 'title'>[]): string[] {
  const votes = new Map(products.flatMap(({ brand }) => (brand ? [[brand.toLowerCase(), 0]] : [])));
  for (const { brand, title } of products) {
    if (!brand) continue;
    const brandPhrases = new Set(listPhrases(brand));
    for (const name of new Set([...brandPhrases, ...listPhrases(title)])) {
      const current = votes.get(name);
      if (current !== undefined) votes.set(name, current + (brandPhrases.has(name) ? 1 : -1));
    }
  }
  return [...votes].flatMap(([name, count]) => (count > 0 ? name : []));
}

/**
 * Returns a rule-based parser from a query to its requirements. Whatever follows "preferably" or "ideally" is a soft
 * requirement.
 */
export function createRequirementParser(brands: readonly string[]): (query: string) => Requirement[] {
  const knownBrands = new Set(brands.map((brand) => brand.toLowerCase()).filter(({ length }) => length > 2));
  return (query) => {
    let rest = query.toLowerCase().replace(/[\s+]/g, ' ');
    const softFrom = findMatches(rest, 'preferably|ideally')[0]?.index ?? Infinity;
    const mentionedBrands = listPhrases(rest)
      .filter((phrase) => knownBrands.has(phrase))
      .map(escapeRegExp);
    const rules: typeof RULES = mentionedBrands.length
      ? [...RULES, [mentionedBrands.join('|'), (value) => ({ type: 'brand', value })]]
      : RULES;

    const requirements = rules.flatMap(([pattern, make]) =>
      findMatches(rest, pattern).map((match) => {
        rest = rest.slice(0, match.index) + '|'.repeat(match[0].length) + rest.slice(match.index + match[0].length);
        return requirementSchema.parse({ ...make(...match), strength: match.index > softFrom ? 'soft' : 'hard' });
      }),
    );
    return [...new Map(requirements.map((requirement) => [JSON.stringify(requirement), requirement])).values()];
  };
}
