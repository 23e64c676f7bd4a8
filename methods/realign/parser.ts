import type * as z from 'zod';
import { type Product, type Requirement, requirementSchema } from '../../datasets/ranking/records.js';
import { wordsOf } from '../../datasets/words.js';
import { range } from '../../shared/records.js';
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

/** The runs of words that could be a brand, with the longer first. */
function phrasesIn(text: string): string[] {
  const words = wordsOf(text.toLowerCase());
  return words.flatMap((_, i) =>
    range(MAX_BRAND_WORDS).map((less) => words.slice(i, i + MAX_BRAND_WORDS - less).join(' ')),
  );
}

/** A brand such as Ring or Drop is also a word. So it counts only if most of the products that show its name are its own. */
export function brandsOf(products: readonly Pick<Product, 'brand' | 'title'>[]): string[] {
  const lead = new Map(products.flatMap(({ brand }) => (brand ? [[brand.toLowerCase(), 0]] : [])));
  for (const { brand, title } of products) {
    if (!brand) continue;
    const own = new Set(phrasesIn(brand));
    for (const name of new Set([...own, ...phrasesIn(title)])) {
      const sofar = lead.get(name);
      if (sofar !== undefined) lead.set(name, sofar + (own.has(name) ? 1 : -1));
    }
  }
  return [...lead].flatMap(([name, count]) => (count > 0 ? name : []));
}

/** Gives the parser of a shop that sells these brands. All that follows "preferably" or "ideally" is soft. */
export function parserFor(brands: readonly string[]): (query: string) => Requirement[] {
  const known = new Set(brands.map((brand) => brand.toLowerCase()).filter(({ length }) => length > 2));
  return (query) => {
    let rest = query.toLowerCase().replace(/[\s+]/g, ' ');
    const softFrom = matchesIn(rest, 'preferably|ideally')[0]?.index ?? Infinity;
    const named = phrasesIn(rest)
      .filter((phrase) => known.has(phrase))
      .map(literally);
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
