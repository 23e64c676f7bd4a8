import { type Product, REQUIREMENTS, type Requirement } from '../../datasets/ranking/records.js';
import { mean, total } from '../../shared/records.js';
import { literally } from '../../shared/words.js';
import type { Evidence } from '../ranking/ranker.js';
import { AMOUNT, canonical, matchesIn, numberOf, unitOf, WORD_LISTS } from './vocabulary.js';

type Field = 'title' | 'bullets' | 'description' | 'brand' | 'color' | 'material';
type Finding = Omit<Evidence, 'type' | 'value'>;

const TEXTS: readonly Field[] = ['title', 'bullets', 'description'];
const MARKS = ['satisfied', 'violated', 'unsupported'] as const;
/** Converted units are rounded. */
const TOLERANCE = 0.02;

/** The first of the fields to say anything decides. Within it, one mention that `fits` outweighs those that do not. */
function firstWord(
  product: Product,
  fields: readonly Field[],
  pattern: string,
  fits: (match: RegExpMatchArray) => boolean | undefined,
): Finding | undefined {
  for (const field of fields) {
    const mentions = matchesIn(product[field] ?? '', pattern).filter((match) => fits(match) !== undefined);
    const match = mentions.find(fits) ?? mentions[0];
    if (match)
      return {
        mark: fits(match) ? 'satisfied' : 'violated',
        field,
        start: match.index,
        end: match.index + match[0].length,
      };
  }
}

const holds = (found: number, operator: Requirement['operator'], wanted: number, slack = 0) =>
  (operator === 'atMost' || found >= wanted * (1 - slack)) && (operator === 'atLeast' || found <= wanted * (1 + slack));

function find({ type, value, operator, unit = '' }: Requirement, product: Product): Finding | undefined {
  const { price, brand } = product;
  const phrase = literally(String(value));
  if (type === 'budget')
    return typeof price === 'number'
      ? {
          mark: holds(price, operator, Number(value)) ? 'satisfied' : 'violated',
          field: 'price',
          start: 0,
          end: String(price).length,
        }
      : undefined;
  if (type === 'quantity') {
    const wanted = unitOf(unit);
    if (!wanted)
      return firstWord(product, TEXTS, String.raw`(\d+(?:\.\d+)?)[ -]?${literally(unit)}`, ([, found]) =>
        holds(Number(found), operator, Number(value)),
      );
    return firstWord(product, TEXTS, AMOUNT, ([, found, written]) => {
      const { measure, size = 1 } = unitOf(written) ?? {};
      return measure === wanted.measure
        ? holds(numberOf(found) * size, operator, Number(value) * wanted.size, TOLERANCE)
        : undefined;
    });
  }
  if (type === 'exclusion') {
    const thing = `${phrase.replace(/(?<=...)s$/i, '')}(?:e?s)?`;
    return firstWord(
      product,
      ['material', 'color', ...TEXTS],
      `((?:without|no|non|zero|free of)[ -](?:(?:an?|any|the) )?)?${thing}([ -]?(?:free|less))?`,
      ([, before, after]) => Boolean(before ?? after),
    );
  }
  if (type === 'color' || type === 'material')
    return firstWord(
      product,
      [type, ...TEXTS],
      [phrase, ...WORD_LISTS[type]].join('|'),
      ([word]) => canonical(word) === canonical(String(value)),
    );
  if (type === 'brand' && brand)
    return (
      firstWord(product, ['brand'], phrase, () => true) ?? {
        mark: 'violated',
        field: 'brand',
        start: 0,
        end: brand.length,
      }
    );
  return firstWord(product, TEXTS, phrase, () => true);
}

export const verify = (requirement: Requirement, product: Product): Evidence => ({
  type: requirement.type,
  value: requirement.value,
  ...(find(requirement, product) ?? { mark: 'unsupported' }),
});

/** What its marks say of one product. */
export interface Standing {
  readonly satisfaction: number;
  readonly evidence: number;
  /** 1 if it violates a hard requirement. */
  readonly violation: number;
  /** The ways in which it misses: the types that it violates, and `evidence` if some is lacking. */
  readonly faults: readonly string[];
  /** For the ranker: those three figures, the share of each mark, and a flag for each type that is violated. */
  readonly state: readonly number[];
}

export const STATE_WIDTH = 3 + MARKS.length + REQUIREMENTS.length;

export function standingOf(requirements: readonly Requirement[], marks: readonly Pick<Evidence, 'mark'>[]): Standing {
  const all = requirements.map((each, i) => ({
    ...each,
    mark: marks[i].mark,
    weight: each.strength === 'hard' ? 1 : 0.5,
  }));
  const share = (some: typeof all, mark: Evidence['mark']) => mean(some.map((each) => Number(each.mark === mark))) || 0;
  const credit = all.map(
    ({ mark, evidence, weight }) => weight * (mark === 'satisfied' ? 1 : mark === 'unsupported' && !evidence ? 0.5 : 0),
  );
  const violated = all.filter(({ mark }) => mark === 'violated');
  const needy = all.filter(({ evidence }) => evidence);
  const figures = {
    satisfaction: total(credit) / total(all.map(({ weight }) => weight)) || 0,
    evidence: share(needy, 'satisfied'),
    violation: Number(violated.some(({ strength }) => strength === 'hard')),
  };
  const faults: string[] = [...violated.map(({ type }) => type), ...(share(needy, 'unsupported') ? ['evidence'] : [])];
  const flags = REQUIREMENTS.map((type) => Number(faults.includes(type)));
  return { ...figures, faults, state: [...Object.values(figures), ...MARKS.map((mark) => share(all, mark)), ...flags] };
}
