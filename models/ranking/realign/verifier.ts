import { type Product, REQUIREMENTS, type Requirement } from '../../../datasets/ranking/records.js';
import { escapeRegExp } from '../../../shared/format.js';
import { mean, total } from '../../../shared/math.js';
import type { RequirementEvidence } from '../ranker.js';
import { AMOUNT_PATTERN, canonicalWord, findMatches, parseNumber, parseUnit, WORD_LISTS } from './vocabulary.js';

type ProductField = 'title' | 'bullets' | 'description' | 'brand' | 'color' | 'material';
type EvidenceSpan = Omit<RequirementEvidence, 'type' | 'value'>;

const TEXT_FIELDS: readonly ProductField[] = ['title', 'bullets', 'description'];
const MARKS = ['satisfied', 'violated', 'unsupported'] as const;
/** Converted units are rounded. */
const TOLERANCE = 0.02;

/** The first of the fields to say anything decides. Within it, one mention that `isSatisfied` outweighs those that do not. */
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

function findEvidence({ type, value, operator, unit = '' }: Requirement, product: Product): EvidenceSpan | undefined {
  const { price, brand } = product;
  const phrase = escapeRegExp(String(value));
  if (type === 'budget')
    return typeof price === 'number'
      ? {
          mark: meetsBound(price, operator, Number(value)) ? 'satisfied' : 'violated',
          field: 'price',
          start: 0,
          end: String(price).length,
        }
      : undefined;
  if (type === 'quantity') {
    const required = parseUnit(unit);
    if (!required)
      return findFirstMention(
        product,
        TEXT_FIELDS,
        String.raw`(\d+(?:\.\d+)?)[ -]?${escapeRegExp(unit)}`,
        ([, actual]) => meetsBound(Number(actual), operator, Number(value)),
      );
    return findFirstMention(product, TEXT_FIELDS, AMOUNT_PATTERN, ([, actual, unitText]) => {
      const { measure, size = 1 } = parseUnit(unitText) ?? {};
      return measure === required.measure
        ? meetsBound(parseNumber(actual) * size, operator, Number(value) * required.size, TOLERANCE)
        : undefined;
    });
  }
  if (type === 'exclusion') {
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

export const verifyRequirement = (requirement: Requirement, product: Product): RequirementEvidence => ({
  type: requirement.type,
  value: requirement.value,
  ...(findEvidence(requirement, product) ?? { mark: 'unsupported' }),
});

/** What its marks say of one product. */
export interface ConstraintState {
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
  const credit = marked.map(
    ({ mark, evidence, weight }) => weight * (mark === 'satisfied' ? 1 : mark === 'unsupported' && !evidence ? 0.5 : 0),
  );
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
  const flags = REQUIREMENTS.map((type) => Number(faults.includes(type)));
  return {
    ...scores,
    faults,
    state: [...Object.values(scores), ...MARKS.map((mark) => markFraction(marked, mark)), ...flags],
  };
}
