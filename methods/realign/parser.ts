import type { z } from 'zod';
import { type Requirement, requirementSchema } from '../../datasets/ranking/records.js';
import { wordsOf } from '../../datasets/words.js';
import { literally } from '../../shared/words.js';
import { AMOUNT, canonical, matchesIn, NUMBER, numberOf, WORD_LISTS } from './vocabulary.js';

type Draft = z.input<typeof requirementSchema>;

const MOST = 'under|below|less than|at most|up to|cheaper than';
const LEAST = 'over|above|more than|at least';
const BOUND = `(?:(${MOST})|(${LEAST}))`;

const operatorOf = (most?: string, least?: string) => (most ? 'atMost' : least ? 'atLeast' : 'is');

/** In order of precedence: the words that one rule takes are lost to the later ones. */
const RULES: readonly (readonly [pattern: string, make: (...groups: string[]) => Draft])[] = [
  ['(?:free|(?:same|next)[ -]day) (?:shipping|delivery)', (value) => ({ type: 'delivery', value })],
  [
    `(?:${BOUND} )?${AMOUNT}`,
    (_, most, least, value, unit) => ({
      type: 'quantity',
      operator: operatorOf(most, least),
      value: numberOf(value),
      unit,
    }),
  ],
  [
    `${BOUND} (?:[$€£] ?(${NUMBER})|(${NUMBER}) ?(?:[$€£]|dollars?|euros?))`,
    (_, most, least, before, after) => ({
      type: 'budget',
      operator: operatorOf(most, least),
      value: numberOf(before ?? after),
    }),
  ],
  [
    String.raw`(?:without|no) (?:(?:a|an|any|the) )?(\p{L}+)|(\p{L}+)[ -]free`,
    (_, after, before) => ({ type: 'exclusion', value: after ?? before }),
  ],
  [WORD_LISTS.color.join('|'), (word) => ({ type: 'color', value: canonical(word) })],
  [WORD_LISTS.material.join('|'), (word) => ({ type: 'material', value: canonical(word) })],
];

const MAX_BRAND_WORDS = 3;

/** Gives the parser of a shop that sells these brands. All that follows "preferably" or "ideally" is soft. */
export function parserFor(brands: readonly string[]): (query: string) => Requirement[] {
  const known = new Set(brands.map((brand) => brand.toLowerCase()).filter(({ length }) => length > 2));
  return (query) => {
    let rest = query.toLowerCase().replace(/[\s+]/g, ' ');
    const softFrom = matchesIn(rest, 'preferably|ideally')[0]?.index ?? Infinity;
    const words = wordsOf(rest);
    const phrases = words.flatMap((_, i) =>
      Array.from({ length: MAX_BRAND_WORDS }, (_, less) => words.slice(i, i + MAX_BRAND_WORDS - less).join(' ')),
    );
    const named = phrases.filter((phrase) => known.has(phrase)).map(literally);
    const rules: typeof RULES = named.length
      ? [...RULES, [named.join('|'), (value) => ({ type: 'brand', value })]]
      : RULES;

    const found = rules.flatMap(([pattern, make]) =>
      matchesIn(rest, pattern).map((match) => {
        rest = rest.slice(0, match.index) + '|'.repeat(match[0].length) + rest.slice(match.index + match[0].length);
        return requirementSchema.parse({ ...make(...match), strength: match.index > softFrom ? 'soft' : 'hard' });
      }),
    );
    return [...new Map(found.map((each) => [JSON.stringify(each), each])).values()];
  };
}
