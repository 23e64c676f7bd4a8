import { type Product, REQUIREMENT_TYPES, type Requirement } from '../../../datasets/ranking/records.js';
import { escapeRegExp } from '../../../shared/format.js';
import { mean, total } from '../../../shared/math.js';
import type { RequirementEvidence } from '../ranker.js';
import { AMOUNT_PATTERN, canonicalWord, findMatches, parseNumber, parseUnit, WORD_LISTS } from './words-and-units.js';

type ProductField = 'title' | 'bullets' | 'description' | 'brand' | 'color' | 'material';
type EvidenceSpan = Omit<RequirementEvidence, 'type' | 'value'>;

const TEXT_FIELDS: readonly ProductField[] = ['title', 'bullets', 'description'];
const MARKS = ['satisfied', 'violated', 'unsupported'] as const;
/** The relative tolerance for quantities, since product texts round converted units. */
const TOLERANCE = 0.02;

/**
 * Finds the evidence in the first of `fields` that mentions `pattern`. Within that field, a satisfying mention wins
 * over a violating one. `isSatisfied` returns undefined for a match that is irrelevant, such as a weight where a length
 * is required.
 */
function findFirstMention(
  product: Product,
  fields: readonly ProductField[],
  pattern: string,
  isSatisfied: (match: RegExpMatchArray) => boolean | undefined,
): EvidenceSpan | undefined {
  for (const field of fields) {
    const mentions = findMatches(product[field] ?? '', pattern).filter((match) => isSatisfied(match) !== undefined);
    const match = mentions.find(isSatisfied) ?? mentions[0];
    if (match)
      return {
        mark: isSatisfied(match) ? 'satisfied' : 'violated',
        field,
        start: match.index,
        end: match.index + match[0].length,
      };
  }
}

const meetsBound = (actual: number, operator: Requirement['operator'], required: number, tolerance = 0) =>
  (operator === 'atMost' || actual >= required * (1 - tolerance)) &&
  (operator === 'atLeast' || actual <= required * (1 + tolerance));

function verifyPrice({ value, operator }: Requirement, { price }: Product): EvidenceSpan | undefined {
  if (typeof price !== 'number') return undefined;
  const mark = meetsBound(price, operator, Number(value)) ? 'satisfied' : 'violated';
  return { mark, field: 'price', start: 0, end: String(price).length };
}

/** Known units are converted. An unknown one must appear as it is written. */
function verifyQuantity({ value, operator, unit = '' }: Requirement, product: Product): EvidenceSpan | undefined {
  const required = parseUnit(unit);
  if (!required) {
    const pattern = String.raw`(\d+(?:\.\d+)?)[ -]?${escapeRegExp(unit)}`;
    return findFirstMention(product, TEXT_FIELDS, pattern, ([, actual]) =>
      meetsBound(Number(actual), operator, Number(value)),
    );
  }
  return findFirstMention(product, TEXT_FIELDS, AMOUNT_PATTERN, ([, actual, unitText]) => {
    const found = parseUnit(unitText);
    if (found?.measure !== required.measure) return undefined;
    return meetsBound(parseNumber(actual) * found.size, operator, Number(value) * required.size, TOLERANCE);
  });
}

/** Undefined if the product says nothing about the requirement. */
function findEvidence(requirement: Requirement, product: Product): EvidenceSpan | undefined {
  const { type, value } = requirement;
  const { brand } = product;
  const phrase = escapeRegExp(String(value));
  if (type === 'budget') return verifyPrice(requirement, product);
  if (type === 'quantity') return verifyQuantity(requirement, product);
  if (type === 'exclusion') {
    // A mention, singular or plural, violates the exclusion unless it is negated, as in "no fringe" or "wireless".
    const excludedPattern = `${phrase.replace(/(?<=...)s$/i, '')}(?:e?s)?`;
    return findFirstMention(
      product,
      ['material', 'color', ...TEXT_FIELDS],
      `((?:without|no|non|zero|free of)[ -](?:(?:an?|any|the) )?)?${excludedPattern}([ -]?(?:free|less))?`,
      ([, before, after]) => Boolean(before ?? after),
    );
  }
  if (type === 'color' || type === 'material')
    return findFirstMention(
      product,
      [type, ...TEXT_FIELDS],
      [phrase, ...WORD_LISTS[type]].join('|'),
      ([word]) => canonicalWord(word) === canonicalWord(String(value)),
    );
  if (type === 'brand' && brand)
    return (
      findFirstMention(product, ['brand'], phrase, () => true) ?? {
        mark: 'violated',
        field: 'brand',
        start: 0,
        end: brand.length,
      }
    );
  return findFirstMention(product, TEXT_FIELDS, phrase, () => true);
}

/**
 * Marks a requirement as satisfied, violated or unsupported by a product's visible fields, with the span that shows it.
 */
export const verifyRequirement = (requirement: Requirement, product: Product): RequirementEvidence => ({
  type: requirement.type,
  value: requirement.value,
  ...(findEvidence(requirement, product) ?? { mark: 'unsupported' }),
});

/** A summary of the verifier's marks for one product. */
export interface ConstraintState {
  /** The weighted mean of `satisfactionCredit`. A soft requirement has half the weight of a hard one. */
  readonly satisfaction: number;
  /** The fraction of the requirements that need evidence which are satisfied. */
  readonly evidence: number;
  /** 1 if it violates a hard requirement. */
  readonly violation: number;
  /** The types of requirement that it violates, and `evidence` if needed evidence is missing. */
  readonly faults: readonly string[];
  /**
   * The scorer's features: the three numbers above, the fraction of each mark, and a flag for each type that is
   * violated.
   */
  readonly state: readonly number[];
}

export const STATE_WIDTH = 3 + MARKS.length + REQUIREMENT_TYPES.length;

/** Silence earns half where no evidence is needed, as for an exclusion. */
function satisfactionCredit(mark: RequirementEvidence['mark'], needsEvidence: boolean): number {
  if (mark === 'satisfied') return 1;
  return mark === 'unsupported' && !needsEvidence ? 0.5 : 0;
}

export function computeConstraintState(
  requirements: readonly Requirement[],
  marks: readonly Pick<RequirementEvidence, 'mark'>[],
): ConstraintState {
  const marked = requirements.map((requirement, i) => ({
    ...requirement,
    mark: marks[i].mark,
    weight: requirement.strength === 'hard' ? 1 : 0.5,
  }));
  const markFraction = (subset: typeof marked, mark: RequirementEvidence['mark']) =>
    mean(subset.map((requirement) => Number(requirement.mark === mark))) || 0;
  const credit = marked.map(({ mark, evidence, weight }) => weight * satisfactionCredit(mark, evidence));
  const violated = marked.filter(({ mark }) => mark === 'violated');
  const needingEvidence = marked.filter(({ evidence }) => evidence);
  const scores = {
    satisfaction: total(credit) / total(marked.map(({ weight }) => weight)) || 0,
    evidence: markFraction(needingEvidence, 'satisfied'),
    violation: Number(violated.some(({ strength }) => strength === 'hard')),
  };
  const faults: string[] = [
    ...violated.map(({ type }) => type),
    ...(markFraction(needingEvidence, 'unsupported') ? ['evidence'] : []),
  ];
  const flags = REQUIREMENT_TYPES.map((type) => Number(faults.includes(type)));
  return {
    ...scores,
    faults,
    state: [...Object.values(scores), ...MARKS.map((mark) => markFraction(marked, mark)), ...flags],
  };
}
