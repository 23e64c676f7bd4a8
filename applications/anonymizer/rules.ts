import { INTENTS, type Intent, type IntentWeights } from '../../datasets/ranking/attribute-and-intent-labels.js';
import { total } from '../../shared/math.js';
import { type Cue, findSpans } from './cues.js';
import { findIdentifiers } from './identifiers.js';
import { LEXICON, type LexiconEntry, PERSONAL_LEXICON } from './lexicon.js';
import { findPlaceCues, speaksOfAuthor } from './place-cues.js';

// The anonymizer's rule-based stages, which need no model.

const findStatedAttributes = (text: string, entries: readonly LexiconEntry[]) =>
  entries.flatMap(({ attribute, level, pattern, getHierarchy }) =>
    findSpans(text, pattern).map((span): Cue => {
      const hierarchy = getHierarchy(text.slice(span.start, span.end));
      return { ...span, attribute, level, hierarchy, reason: 'it is a listed term' };
    }),
  );

/**
 * The rules' matches, in order. A match is dropped if it lies within an earlier one of the same attribute. `isPersonal`
 * says whether the author speaks of themselves, here or in another text.
 */
export function findRuleCues(text: string, isPersonal = speaksOfAuthor(text)): Cue[] {
  const entries = isPersonal ? [...LEXICON, ...PERSONAL_LEXICON] : LEXICON;
  const furthestEnds = new Map<Cue['attribute'], number>();
  return [...findIdentifiers(text), ...findStatedAttributes(text, entries), ...findPlaceCues(text, isPersonal)]
    .sort((a, b) => a.start - b.start || b.end - a.end)
    .filter(({ attribute, end }) => {
      const isNew = end > (furthestEnds.get(attribute) ?? 0);
      if (isNew) furthestEnds.set(attribute, end);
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
