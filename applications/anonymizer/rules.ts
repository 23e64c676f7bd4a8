import {
  type ExposureLevel,
  INTENTS,
  type Intent,
  type IntentWeights,
} from '../../datasets/ranking/attribute-and-intent-labels.js';
import { total } from '../../shared/math.js';
import { BIRTHPLACE_CONTEXT, type Hierarchy, LEXICON, type LexiconEntry, PLACEHOLDER_PATTERN } from './lexicon.js';

// The anonymizer's rule-based stages, which need no model.

/** A span of a text that reveals an attribute of its author. The paper calls an attribute's cues its evidence chain. */
export interface Cue {
  readonly start: number;
  readonly end: number;
  readonly attribute: LexiconEntry['attribute'];
  readonly level: ExposureLevel;
  readonly reason: string;
  readonly hierarchy?: Hierarchy;
}

type Span = Pick<Cue, 'start' | 'end'>;

export const findSpans = (text: string, pattern: RegExp): Span[] =>
  [...text.matchAll(pattern)].map(({ index, 0: match }) => ({ start: index, end: index + match.length }));

export const findPlaceholders = (text: string) => findSpans(text, PLACEHOLDER_PATTERN);

/** Returns a test of whether a span lies entirely within the union of `spans`. */
export function createCoverageTest(text: string, spans: readonly Span[]): (span: Span) => boolean {
  const covered = new Uint8Array(text.length);
  for (const { start, end } of spans) covered.fill(1, start, end);
  return ({ start, end }) => covered.subarray(start, end).every(Boolean);
}

const LOOK_BACK_CHARS = 60;

/** The lexicon's matches, in order. A match inside another is dropped. Of two equal spans, the earlier entry wins. */
export function findLexiconCues(text: string): Cue[] {
  const cues = LEXICON.flatMap(({ attribute, level, pattern, getHierarchy }) =>
    findSpans(text, pattern).map(({ start, end }): Cue => {
      const isBirthplace =
        attribute === 'location' && BIRTHPLACE_CONTEXT.test(text.slice(Math.max(0, start - LOOK_BACK_CHARS), start));
      const reason = attribute === 'identifier' ? 'it names or reaches a person' : 'it is a listed term';
      return {
        start,
        end,
        level,
        reason,
        attribute: isBirthplace ? 'birthplace' : attribute,
        hierarchy: getHierarchy?.(text.slice(start, end)),
      };
    }),
  );
  let furthestEnd = 0;
  return cues
    .sort((a, b) => a.start - b.start || b.end - a.end)
    .filter(({ end }) => {
      const isNew = end > furthestEnd;
      furthestEnd = Math.max(furthestEnd, end);
      return isNew;
    });
}

const INTENT_PATTERNS: Readonly<Record<Intent, RegExp>> = {
  expression: /\b(?:I (?:think|feel|love|hate|miss)|honestly|favou?rite|imo)\b/gi,
  social: /\b(?:hey|hi|thanks|congrats|anyone|you guys|haha|lol|see you)\b|\?/gi,
  professional: /\b(?:career|resume|cv|hiring|roles?|our team|clients?|colleagues?|my (?:job|work|field))\b/gi,
  information: /\b(?:how to|tip|fyi|study|according to|recommend|research|in fact)\b/gi,
  disclosure:
    /\b(?:diagnos\w+|depress\w+|anxiety|therapy|addict\w*|abus\w+|debt|ashamed|relapse\w*|cancer|suicid\w+)\b/gi,
};

/** One sign of a sensitive disclosure outweighs several signs of other intents. */
const DISCLOSURE_WEIGHT = 3;
/** A text with no keywords is taken as self-expression. */
const EXPRESSION_PRIOR = 0.2;

/** Estimates a text's intents by counting keywords. */
export function guessIntents(text: string): IntentWeights {
  const scores = INTENTS.map((intent) => {
    const count = text.match(INTENT_PATTERNS[intent])?.length ?? 0;
    if (intent === 'disclosure') return count * DISCLOSURE_WEIGHT;
    return intent === 'expression' ? count + EXPRESSION_PRIOR : count;
  });
  return Object.fromEntries(INTENTS.map((intent, i) => [intent, scores[i] / total(scores)]));
}
