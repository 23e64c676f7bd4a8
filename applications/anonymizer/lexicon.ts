import type { ExposureLevel, PersonalAttribute } from '../../datasets/ranking/attribute-and-intent-labels.js';
import type { Hierarchy } from './cues.js';
import { findJobField, JOB, JOBS_BY_FIELD } from './jobs.js';
import {
  CASE_SENSITIVE,
  FUNCTION_WORDS,
  inAnyCase,
  PROPER_WORD,
  RELATIVES,
  raw,
  wholeWordPattern,
} from './patterns.js';

// The English phrases that state a personal attribute other than a place. Most words count only where the author says
// them of a person: "I'm a manager" is a cue, and "the package manager" is not. Each replacement is the same part of
// speech as its phrase. The vaguer words are entries too, at their own levels, so that a stricter budget finds them.

export interface LexiconEntry {
  readonly attribute: PersonalAttribute;
  readonly level: ExposureLevel;
  readonly pattern: RegExp;
  getHierarchy(match: string): Hierarchy;
}

const entriesFor =
  (attribute: PersonalAttribute) =>
  (
    level: ExposureLevel,
    source: string,
    hierarchy: Hierarchy | LexiconEntry['getHierarchy'] = {},
    flags?: string,
  ): LexiconEntry => ({
    attribute,
    level,
    pattern: wholeWordPattern(source, flags),
    getHierarchy: typeof hierarchy === 'function' ? hierarchy : () => hierarchy,
  });

const [age, education, sex, occupation, relationship, income] = (
  ['age', 'education', 'sex', 'occupation', 'relationship', 'income'] as const
).map(entriesFor);

/** The replacement of an adjective that the sentence can do without. */
const OMITTED = '';

const ADVERBS =
  '(?:(?:also|now|still|just|only|already|almost|nearly|about|currently|recently|newly|happily|finally) ){0,2}';
const I_AM = raw`\b(?:I['’]?m|I am|I was|I['’]ve been|I have been|we['’]re|we are|we['’]ve been|we have been) ${ADVERBS}`;
const A_PERSON_IS = raw`(?:${I_AM}|\b(?:s?he|(?:my|our) (?:${RELATIVES})(?: \[removed\])?)(?:['’]s| is| was) ${ADVERBS})`;
const MY = raw`\b(?:my|our) `;
const CONTENT_WORD = raw`(?!(?:${FUNCTION_WORDS})(?![\p{L}-]))[\p{L}\d][\p{L}\d'’-]{0,30}`;
/** Ends where the noun of a self-description may start, as in "I'm a tired young" and "speaking as a mother and". */
const I_AM_A = raw`(?:${I_AM}|\b(?:I became|being|becoming|(?<!\b(?:such|acts?|acting|serves?|known|well|same|it|used) )as) )(?:an?|the) (?:${CONTENT_WORD},? (?:and (?:an? )?)?){0,4}`;
const PHRASE_END = raw`(?![\p{L}\p{N}-]| (?!\p{L}+ing\b)${CONTENT_WORD})`;

const ADULT = 'woman|man|girl|guy|lady|gal|dude';
const PARENT = 'mother|father|mom|mum|dad';
const PERSON = `(?:${JOB}|${ADULT}|${RELATIVES}|female|male|boy|student|person|parent|worker|professional|patient)`;
const BEFORE_PERSON = `(?= (?:${CONTENT_WORD} )?${PERSON}s?\\b)`;

const AGE_GROUPS = 'fairly young|middle-aged|older';
const DECADES = ['teens', 'twenties', 'thirties', 'forties', 'fifties', 'sixties', 'seventies', 'eighties', 'nineties'];

function readYears(match: string): number {
  const decade = DECADES.findIndex((name) => match.toLowerCase().includes(name));
  return decade >= 0 ? 10 * (decade + 1) : Number(/\d+/.exec(match)?.[0]);
}

function toAgeGroup(years: number): string {
  if (years < 35) return 'fairly young';
  return years < 60 ? 'middle-aged' : 'older';
}

/** An age as an adjective. `vaguest` is its replacement at L0, and `noun` follows the other replacements. */
const ageAs =
  (vaguest: string, noun = '') =>
  (match: string): Hierarchy => {
    const years = readYears(match);
    const decade = years >= 20 && { L2: `${years - (years % 10)}-something${noun}` };
    return { ...decade, L1: toAgeGroup(years) + noun, L0: vaguest };
  };

const CERTAIN_AGE = 'of a certain age';
const YEARS_OLD = raw`\d{1,2}(?:[ -](?:years?|yrs?)[ -]old| ?y/?o)`;
const DECADE_OF_LIFE = raw`(?:early |mid[ -]|late )?(?:\d0['’]?s|${DECADES.join('|')})`;

const AGE = [
  age('L3', raw`(?<=${A_PERSON_IS})(?:${YEARS_OLD}|\d\d(?![.,:/]\d| ?%| to )${PHRASE_END})`, ageAs(CERTAIN_AGE)),
  age('L3', raw`(?<=${I_AM_A}|${MY})${YEARS_OLD}${PHRASE_END}`, ageAs('person', ' person')),
  age('L3', `(?<=${I_AM_A})${YEARS_OLD}|${YEARS_OLD}${BEFORE_PERSON}`, ageAs(OMITTED)),
  age(
    'L3',
    raw`(?<=\b(?:I|I['’]ve|I['’]ll|s?he|just|to|(?:${RELATIVES})) ${ADVERBS}turn(?:s|ed)? |\bturning )\d\d(?![.,]\d)${PHRASE_END}`,
    {
      L0: 'a year older',
    },
  ),
  age('L3', raw`(?<=\bat )(?:the )?age (?:of )?\d\d?|(?<=(?:^|[.!?] )at )\d\d(?=,? I\b)`, { L0: 'a certain age' }),
  age('L3', raw`(?<=(?:${PERSON}|\]),? )aged \d\d?`, { L0: CERTAIN_AGE }),
  // As on forums, in "I (34F)".
  age(
    'L3',
    raw`(?<=(?:\bI|\bme|${PERSON}) [(\[]|${I_AM}(?:a )?)(?:\d\d ?[mf]|[mf] ?\d\d)|(?<=(?:\bI|\bme|${PERSON}) \()\d\d(?=\))|\d\d[mf](?= here)`,
  ),
  age('L3', raw`(?<=\bborn in )(?:19|20)\d\d`, (year) => ({ L2: `the ${year.slice(0, 3)}0s`, L0: 'a certain year' })),
  age('L2', raw`(?<=${A_PERSON_IS})(?:in my ${DECADE_OF_LIFE}|\d0-something)`, ageAs(CERTAIN_AGE)),
  age('L2', `in my ${DECADE_OF_LIFE}`, { L0: 'at a certain age' }),
  age('L2', raw`\d0-something${BEFORE_PERSON}`, ageAs(OMITTED)),
  age('L2', `(?<=${I_AM})retired`, { L1: 'older', L0: CERTAIN_AGE }),
  age('L2', `(?<=${I_AM_A})retired`, { L0: 'former' }),
  age('L2', `(?<=${I_AM_A})(?:pensioner|retiree)`, { L1: 'older person', L0: 'person' }),
  age('L2', `(?<=${I_AM_A})teen(?:ager)?${PHRASE_END}`, { L1: 'fairly young person', L0: 'person' }),
  age('L1', `(?<=${I_AM})(?:${AGE_GROUPS})(?! than)`, { L0: CERTAIN_AGE }),
  age('L1', `(?<=${I_AM_A})(?:${AGE_GROUPS})${BEFORE_PERSON}`, { L0: OMITTED }),
];

const DEGREE = raw`(?:ph\.?d|doctorate|(?:master|bachelor)(?:['’]s|s(?= degree| in | thesis| program)|(?<=${MY}\p{L}+)s)|mba|msc|bsc)(?: degree)?`;

const STUDIES = 'phd|doctorate|mba|degree|studied|studying|graduated|student';

const EDUCATION = [
  education(
    'L3',
    raw`${DEGREE} (?:in|of) ${CONTENT_WORD}(?: (?:science|engineering|administration|design|studies|history|biology|health|literature|arts))?`,
    (match) => ({ L2: match.replace(/ (in|of) .*/i, ''), L1: 'degree', L0: 'qualification' }),
  ),
  education('L2', `${DEGREE} (?:student|candidate)|postdoc|(?<=${I_AM_A})(?:undergrad(?:uate)?|grad student)`, {
    L1: 'university student',
    L0: 'student',
  }),
  education(
    'L3',
    `(?<=${inAnyCase(STUDIES)} (?:at|from) )${PROPER_WORD}(?: (?:of )?${PROPER_WORD}){0,3}`,
    { L0: 'a certain school' },
    CASE_SENSITIVE,
  ),
  education('L2', DEGREE, { L1: 'degree', L0: 'qualification' }),
  education('L2', '(?:grad|graduate|law|med|medical|trade) school', { L1: 'college', L0: 'school' }),
  education('L2', 'high school diploma|ged', { L1: 'school certificate', L0: 'qualification' }),
  education('L1', raw`(?<=${MY}|\b(?:have|got|earned) a )(?:degree(?! of)|school certificate)`, {
    L0: 'qualification',
  }),
  education('L1', `(?<=${I_AM_A})(?:university|college) student`, { L0: 'student' }),
];

const SEX = [
  // To be the only one of a sex somewhere singles a person out.
  sex('L3', raw`(?<=${I_AM}|\b(?:as|being) )the (?:only|first) (?:fe)?male(?!${PHRASE_END})`, { L0: 'a' }),
  sex('L3', raw`(?<=${I_AM}|\b(?:as|being) )the (?:only|first) (?:${ADULT}|female|male)`, { L0: 'someone' }),
  sex('L1', `(?<=${I_AM_A})(?:fe)?male${BEFORE_PERSON}`, { L0: OMITTED }),
  sex('L1', `(?<=${I_AM_A})(?:${ADULT}|(?:fe)?male${PHRASE_END})`, { L0: 'person' }),
  sex('L1', `(?<=${I_AM_A})(?:${PARENT})`, { L0: 'parent' }),
  sex('L1', `(?<=${I_AM})(?:fe)?male`, { L0: 'a person' }),
];

const WORKER = 'working professional';
const FIELD_WORKER = `(?:${Object.keys(JOBS_BY_FIELD).join('|')}) worker`;
/** A word that narrows a job title, as in "paediatric nurse", and so goes with it. Other entries see to these. */
const SPECIALITY = raw`(?!(?:only|first|former|retired|fairly|young|middle-aged|older|(?:fe)?male|single|married) |\d)${CONTENT_WORD}`;

function jobHierarchy(match: string): Hierarchy {
  const field = findJobField(match);
  const plural = /[^s]s$/i.test(match) ? 's' : '';
  return { ...(field && { L2: `${field} worker${plural}` }), L1: WORKER + plural, L0: `worker${plural}` };
}

const OCCUPATION = [
  occupation('L1', WORKER, { L0: 'worker' }),
  occupation('L2', FIELD_WORKER, { L1: WORKER, L0: 'worker' }),
  occupation('L3', `(?<=${I_AM_A})(?:${SPECIALITY} ){0,2}(?:${JOB}|partner(?= at))(?: (?:${JOB}))?`, jobHierarchy),
  occupation('L3', raw`(?<=(?:^|[.!?,:—–-] ?))(?:${SPECIALITY} )?(?:${JOB})(?= here\b)`, jobHierarchy),
  occupation('L3', raw`(?<=\b(?:us|we|fellow) )(?:${JOB})s`, jobHierarchy),
  // Whatever someone works as is a job, listed or not.
  occupation(
    'L3',
    raw`(?<=\b(?:I work|I worked|working|job|career) as an? )(?!(?:${WORKER}|${FIELD_WORKER}|worker|team|whole)\b)(?:${SPECIALITY} ){0,2}${SPECIALITY}(?<!ing)${PHRASE_END}`,
    jobHierarchy,
  ),
];

const LOVED_ONE = 'loved one';
const BEING = raw`(?:${I_AM}|\b(?:got|getting|get|being|been|newly|happily|recently) )`;
const MY_OWN = `${MY}(?:${CONTENT_WORD} )?`;

const RELATIONSHIP = [
  relationship('L2', `(?<=${MY})ex[ -](?:wife|husband|girlfriend|boyfriend)`, {
    L1: 'former partner',
    L0: 'old friend',
  }),
  relationship('L3', `(?<=${MY_OWN}|\\bthe )(?:wife|husband|hubby)`, { L2: 'spouse', L1: 'partner', L0: LOVED_ONE }),
  relationship('L2', `(?<=${MY_OWN})(?:spouse|girlfriend|boyfriend|fianc[eé]e?)`, { L1: 'partner', L0: LOVED_ONE }),
  relationship('L1', `(?<=${MY})partner`, { L0: LOVED_ONE }),
  relationship('L2', `(?<=${I_AM_A})(?:married|engaged|divorced|widowed|single)${BEFORE_PERSON}`, { L0: OMITTED }),
  relationship('L2', `(?<=${BEING})(?:married|engaged(?! in| with| by))`, { L1: 'partnered' }),
  relationship('L2', `(?<=${BEING})(?:divorced|widowed|single${PHRASE_END})`, { L1: 'unattached' }),
  relationship('L2', `(?<=${I_AM_A})(?:widow(?:er)?|divorc[eé]e)`, { L1: 'unattached person', L0: 'person' }),
  relationship('L2', raw`(?<=${MY}|\bpost[ -]|\b(?:after|since) (?:the )?)divorce`, {
    L1: 'breakup',
    L0: 'life change',
  }),
  relationship('L1', `(?<=${BEING})(?:partnered|unattached|in a relationship)`),
];

const EARNING = raw`\b(?:(?:I|we|I['’]m|we['’]re) ${ADVERBS}(?:earn(?:ed|ing)?|mak(?:e|ing)|made|(?:get|got|getting) paid|take home)|(?:earning|salary|income|wage)(?: is| was| of)?) `;
const AMOUNT = raw`[$€£] ?\d(?:[\d,.]{0,20}\d)?k?|\d(?:[\d,.]{0,20}\d)?(?:k|k? ?(?:dollars|euros|pounds|francs|usd|eur|chf))|\d{2,3}(?:,?\d{3})+`;
const CERTAIN_AMOUNT = 'a certain amount';

const INCOME = [
  income('L3', `(?<=${EARNING})(?:(?:about|around|roughly|over|under|only|just) )?(?:${AMOUNT})`, {
    L0: CERTAIN_AMOUNT,
  }),
  income('L2', raw`(?<=${EARNING}|\bon )(?:six figures|minimum wage|food stamps)`, { L0: CERTAIN_AMOUNT }),
  income('L2', 'paycheck to paycheck', { L0: 'on a certain amount' }),
  income('L2', `(?<=${I_AM})(?:broke|poor|rich|wealthy)(?! at| in)`, { L0: 'on a certain income' }),
  income('L2', `(?<=${I_AM_A})millionaire`, { L0: 'person' }),
];

/** Of two entries that match the same span, the earlier wins. */
export const LEXICON: readonly LexiconEntry[] = [AGE, EDUCATION, SEX, OCCUPATION, RELATIONSHIP, INCOME].flat();

/** Titles that are as often the name of a program, a verb or a figure of speech. */
const AMBIGUOUS_JOB =
  '(?:manager|editor|pilot|judge|principal|architect|writer|actor|designer|developer|engineer|mechanic|farmer|artist)';
/** Before the title of someone whom the author only deals with. */
const OF_ANOTHER = raw`\b(?:my|our|your|his|her|their|the|(?:see|saw|seen|call|called|ask|asked|need|find|hired?|visit|visited) an?) `;

/** These are only topics in an impersonal text. Someone who writes about themselves tends to mention their own. */
export const PERSONAL_LEXICON: readonly LexiconEntry[] = [
  occupation('L3', `(?<!${OF_ANOTHER})(?!${AMBIGUOUS_JOB}s?\\b)(?:${JOB})s?`, jobHierarchy),
  education('L2', '(?<!the )masters(?! of)', { L1: 'degree', L0: 'qualification' }),
  education('L1', raw`(?<!\d[ -]|\b(?:some|certain|a|first|second|third) )degree(?! of)`, { L0: 'qualification' }),
  relationship('L2', 'divorce', { L1: 'breakup', L0: 'life change' }),
];
