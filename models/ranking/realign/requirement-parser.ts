import type * as z from 'zod';
import { type Product, type Requirement, requirementSchema } from '../../../datasets/ranking/records.js';
import { splitWords } from '../../../datasets/word-hashing.js';
import { escapeRegExp } from '../../../shared/format.js';
import { range } from '../../../shared/math.js';
import { AMOUNT_PATTERN, canonicalWord, findMatches, NUMBER_PATTERN, parseNumber, WORD_LISTS } from './vocabulary.js';

type RequirementInput = z.input<typeof requirementSchema>;

const AT_MOST_PATTERN = 'under|below|less than|at most|up to|cheaper than';
const AT_LEAST_PATTERN = 'over|above|more than|at least';
const BOUND_PATTERN = `(?:(${AT_MOST_PATTERN})|(${AT_LEAST_PATTERN}))`;

const parseOperator = (atMost?: string, atLeast?: string) => (atMost ? 'atMost' : atLeast ? 'atLeast' : 'is');

/** In order of precedence: the words that one rule takes are lost to the later ones. */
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

/** The runs of words that could be a brand, with the longer first. */
function listPhrases(text: string): string[] {
  const words = splitWords(text.toLowerCase());
  return words.flatMap((_, i) =>
    range(MAX_BRAND_WORDS).map((less) => words.slice(i, i + MAX_BRAND_WORDS - less).join(' ')),
  );
}

/** A brand such as Ring or Drop is also a word. So it counts only if most of the products that show its name are its own. */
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

/** Gives the parser of a shop that sells these brands. All that follows "preferably" or "ideally" is soft. */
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
