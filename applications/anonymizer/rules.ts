import {
  type ExposureLevel,
  INTENTS,
  type Intent,
  type IntentWeights,
} from '../../datasets/ranking/exposure-labels.js';
import { total } from '../../shared/math.js';
import { BIRTHPLACE_CONTEXT, type Hierarchy, LEXICON, type LexiconEntry, PLACEHOLDER_PATTERN } from './lexicon.js';

// The stages that need no model.

/** One step of an attribute's evidence chain: a span of the text, and why it reveals something. */
export interface Cue {
  readonly start: number;
  readonly end: number;
  readonly attribute: LexiconEntry['attribute'];
  readonly level: ExposureLevel;
  readonly reason: string;
  readonly ladder?: Hierarchy;
}

type Span = Pick<Cue, 'start' | 'end'>;

export const findSpans = (text: string, pattern: RegExp): Span[] =>
  [...text.matchAll(pattern)].map(({ index, 0: match }) => ({ start: index, end: index + match.length }));

export const findPlaceholders = (text: string) => findSpans(text, PLACEHOLDER_PATTERN);

/** Marks each place of a text that one of the spans covers. */
export function createCoverageTest(text: string, spans: readonly Span[]): (span: Span) => boolean {
  const covered = new Uint8Array(text.length);
  for (const { start, end } of spans) covered.fill(1, start, end);
  return ({ start, end }) => covered.subarray(start, end).every(Boolean);
}

const LOOK_BACK_CHARS = 60;

/** Of a match within another, only the outer counts, and of two alike the earlier entry's. */
export function findLexiconCues(text: string): Cue[] {
  const cues = LEXICON.flatMap(({ attribute, level, pattern, ladder }) =>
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
        ladder: ladder?.(text.slice(start, end)),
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

/** By counting telling words. A text with none is taken as self-expression, and one sign of a disclosure counts for several. */
export function guessIntents(text: string): IntentWeights {
  const counts = INTENTS.map(
    (intent) =>
      (text.match(INTENT_PATTERNS[intent])?.length ?? 0) * (intent === 'disclosure' ? 3 : 1) +
      (intent === 'expression' ? 0.2 : 0),
  );
  return Object.fromEntries(INTENTS.map((intent, i) => [intent, counts[i] / total(counts)]));
}
