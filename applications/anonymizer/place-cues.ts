// Which mentions of a place say where an author lives or comes from, and what each becomes.
import type { ExposureLevel } from '../../datasets/ranking/attribute-and-intent-labels.js';
import { type Cue, findSpans, type Hierarchy, readContext, type Span } from './cues.js';
import { JOB } from './jobs.js';
import { anyOf, CASE_SENSITIVE, PROPER_WORD, raw, wholeWordPattern } from './patterns.js';
import { CONTINENTS, COUNTRIES } from './places.js';

interface Place {
  readonly level: ExposureLevel;
  /** As a noun. */
  readonly hierarchy: Hierarchy;
  /** Its country's adjective, which replaces it before a noun. */
  readonly adjective?: string;
}

const UNLISTED_PLACE: Place = { level: 'L3', hierarchy: { L0: 'a certain place' } };

/** By name in lower case. */
const PLACES = new Map<string, Place>();
for (const name of CONTINENTS) PLACES.set(name.toLowerCase(), { level: 'L1', hierarchy: { L0: 'a certain region' } });
for (const { continent, names, adjectives, cities } of COUNTRIES) {
  const country: Place = { level: 'L2', hierarchy: { L1: continent, L0: 'a certain country' } };
  const hierarchy = { L2: names[0], L1: continent, L0: 'a certain place' };
  for (const name of names) PLACES.set(name.toLowerCase(), country);
  for (const name of cities) PLACES.set(name.toLowerCase(), { level: 'L3', hierarchy, adjective: adjectives[0] });
}

const LISTED_PLACE = wholeWordPattern(anyOf([...PLACES.keys()]));
const PLACE_OF_LIVING = wholeWordPattern(
  raw`(?<=\b(?:[Ll]ive|[Ll]iving|[Bb]ased|[Bb]orn|[Rr]aised|[Gg]rew up|[Hh]ere|${JOB}) (?:in|near) |\bI['’]m from )${PROPER_WORD}(?: ${PROPER_WORD}){0,2}`,
  CASE_SENSITIVE,
);
const ADJECTIVE = anyOf(COUNTRIES.flatMap(({ adjectives }) => adjectives));
const NATIONALITY = wholeWordPattern(
  raw`(?<=\b(?:I['’]m|I am|[Bb]eing|(?:I['’]m|I am|[Aa]s) an?|[Ww]e|[Uu]s|[Ff]ellow) )(?:${ADJECTIVE})s?`,
  CASE_SENSITIVE,
);

/** The country of the first listed place in a text, such as a profile's "Graz, Austria". */
export function findCountry(text: string) {
  const [name] = text.toLowerCase().match(LISTED_PLACE) ?? [];
  return COUNTRIES.find(({ names, cities }) => [...names, ...cities].some((each) => each.toLowerCase() === name));
}

/** These are places only with a capital. */
const ORDINARY_WORDS =
  /^(?:turkey|cork|china|chile|phoenix|cologne|bologna|lima|manila|brussels|wellington|manhattan)$/;
const FIRST_PERSON = /\b(?:I|[Mm]y|[Mm]e|[Mm]ine|[Ww]e|[Oo]urs?|us|[Hh]ere|i|[Ii]m)\b(?!\.\w)/;
const AFTER_PREPOSITION = /\b(?:in|near|from|to|around|outside|downtown) (?:the )?$/i;
const AFTER_DETERMINER = /\b(?:an?|the|my|our|this|these|those) $/i;
const BEFORE_NOUN =
  /^[ -](?!(?:and|or|but|is|was|has|had|for|to|in|on|at|with|as|since|when|where|now|last|this|too)\b)\p{Ll}/u;
const AFTER_BIRTH =
  /\b(?:born|grew up|raised|hometown|originally|native of)\b(?:(?!\b(?:moved|live|now|but)\b)[^.!?])*$/i;

/** Whether a text speaks of its author. In one that does not, a place may be only a topic. */
export const speaksOfAuthor = (text: string) => FIRST_PERSON.test(text);

/** The cue for a mention of a place, unless it is only a topic. */
export function toPlaceCues(text: string, span: Span, reason: string, isPersonal: boolean): Cue[] {
  const name = text.slice(span.start, span.end);
  const { before, after } = readContext(text, span);
  if (ORDINARY_WORDS.test(name) || !(isPersonal || AFTER_PREPOSITION.test(before))) return [];

  const { level, hierarchy, adjective } = PLACES.get(name.toLowerCase()) ?? UNLISTED_PLACE;
  const attribute = AFTER_BIRTH.test(before) ? 'birthplace' : 'location';
  const cue = { ...span, attribute, level, reason, hierarchy } as const;
  if (!AFTER_DETERMINER.test(before)) return [cue];
  if (BEFORE_NOUN.test(after)) return [{ ...cue, hierarchy: { L2: adjective, L0: 'local' } }];
  // The article belongs to the name, as in "the UK".
  return [/\bthe $/i.test(before) ? { ...cue, start: span.start - 'the '.length } : cue];
}

export function findPlaceCues(text: string, isPersonal: boolean): Cue[] {
  const nationalities = findSpans(text, NATIONALITY).map((span): Cue => {
    const { before, after } = readContext(text, span);
    const isPredicate = /(?:m|being) $/i.test(before);
    const noun = text[span.end - 1] === 's' && !BEFORE_NOUN.test(after) ? 'locals' : 'local';
    const hierarchy = { L0: isPredicate ? 'from a certain country' : noun };
    return { ...span, attribute: 'birthplace', level: 'L2', reason: 'it is a nationality', hierarchy };
  });
  return [
    ...nationalities,
    ...findSpans(text, LISTED_PLACE).flatMap((span) => toPlaceCues(text, span, 'it is a listed term', isPersonal)),
    ...findSpans(text, PLACE_OF_LIVING).flatMap((span) => toPlaceCues(text, span, 'it is named as a home', true)),
  ];
}
