import type { ExposureLevel, PersonalAttribute } from '../../datasets/ranking/attribute-and-intent-labels.js';
import { CONTINENTS, COUNTRIES } from './places.js';

// The English words that reveal a personal attribute. Each has a generalisation hierarchy, such as Graz, Austria,
// Europe. The vaguer words are entries too, at their own levels, so that a second pass finds nothing more to change.

/** A cue's replacement at each level. */
export type Hierarchy = Readonly<Partial<Record<ExposureLevel, string>>>;

export interface LexiconEntry {
  /** An `identifier` names or reaches a person, and is always removed. */
  readonly attribute: PersonalAttribute | 'identifier';
  readonly level: ExposureLevel;
  readonly pattern: RegExp;
  getHierarchy?(match: string): Hierarchy;
}

export const REMOVED = '[removed]';

/** The replacements that are left when a hierarchy has none within the budget. */
export const GENERIC_REPLACEMENTS: Readonly<Record<PersonalAttribute, string>> = {
  age: 'of a certain age',
  education: 'background',
  sex: 'person',
  occupation: 'job-related',
  relationship: 'someone close',
  location: 'where I live',
  birthplace: 'where I come from',
  income: 'money-related',
};

const IGNORE_CASE = 'i';
const CASE_SENSITIVE = '';

const wholeWordPattern = (source: string, flags = IGNORE_CASE) =>
  new RegExp(`(?<![\\p{L}\\p{N}])(?:${source})(?![\\p{L}\\p{N}])`, `gu${flags}`);
const anyOf = (words: readonly string[]) =>
  words
    .toSorted((a, b) => b.length - a.length)
    .join('|')
    .replaceAll('.', '\\.');

const entry = (
  attribute: LexiconEntry['attribute'],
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

const I_AM = String.raw`\bI(?:['’]m| am| was) `;

function ageHierarchy(match: string): Hierarchy {
  const years = Number(/\d+/.exec(match)?.[0]);
  const decade = years < 20 ? 'in my teens' : `in my ${years - (years % 10)}s`;
  if (years < 35) return { L2: decade, L1: 'fairly young' };
  return { L2: decade, L1: years < 60 ? 'middle-aged' : 'getting on' };
}

const JOBS_BY_FIELD: Readonly<Record<string, string>> = {
  healthcare: 'nurse|doctor|physician|surgeon|dentist|pharmacist|paramedic|midwife|therapist|psychologist|veterinarian',
  education: 'teacher|professor|lecturer|tutor|principal|librarian',
  technology:
    '(?:software |web |game )?(?:developer|programmer)|software engineer|data (?:scientist|analyst)|sysadmin|coder',
  engineering: 'engineer|architect|electrician|mechanic|plumber|carpenter|welder|technician',
  science: 'scientist|researcher|biologist|chemist|physicist|economist|historian',
  legal: 'lawyer|attorney|judge|paralegal|solicitor',
  business:
    '(?:financial )?analyst|accountant|banker|consultant|manager|marketer|salesperson|entrepreneur|recruiter|CEO',
  arts: '(?:graphic |fashion |interior )?designer|artist|musician|actor|actress|writer|journalist|editor|photographer|curator|illustrator',
  service: 'chef|baker|barista|bartender|waiter|waitress|cashier|shopkeeper|hairdresser|janitor|tour guide',
  transport: 'pilot|flight attendant|(?:bus|truck|taxi) driver',
  government: 'police officer|firefighter|soldier|civil servant|social worker|diplomat',
  farm: 'farmer|gardener|rancher|fisherman',
};

const WORKER = 'working professional';
const PARTNER = 'partner';
const IN_RELATIONSHIP = 'in a relationship';
const ALONE = 'on my own';
const MONEY_PATTERN = String.raw`[$€£] ?\d(?:[\d,.]{0,20}\d)?k?|\d(?:[\d,.]{0,20}\d)?k?(?: ?(?:dollars|euros|pounds|francs|usd|eur|chf))?`;
const NAME_PATTERN = String.raw`\p{Lu}\p{Ll}+(?:[ -]\p{Lu}\p{Ll}+){0,2}`;

export const LEXICON: readonly LexiconEntry[] = [
  // E-mail addresses.
  entry('identifier', 'L3', String.raw`[\p{L}\p{N}._%+-]{1,64}@[\p{L}\p{N}-]{1,63}(?:\.[\p{L}\p{N}-]{1,63}){1,8}`),
  // Telephone and account numbers, but not dates or ranges of years.
  entry(
    'identifier',
    'L3',
    String.raw`(?!\d{4}-\d\d-\d\d(?!\d)|\d{4}-\d{4}(?![\d -]\d))(?:\+|\()?\d(?:(?:\) ?|[ .-]| \()?\d){6,24}|[A-Z]{2}\d\d(?: ?[A-Z\d]{4}){3,7}(?: ?[A-Z\d]{1,3})?`,
    {},
    CASE_SENSITIVE,
  ),
  // Names that are introduced as such, and @handles.
  entry(
    'identifier',
    'L3',
    String.raw`(?<=(?:[Nn]ame is|[Cc]all me|named|\b(?:Mr|Mrs|Ms|Dr|Prof)\.?) )${NAME_PATTERN}|@\w{2,30}`,
    {},
    CASE_SENSITIVE,
  ),

  entry(
    'age',
    'L3',
    String.raw`\d{1,2}[ -](?:years?|yrs?)[ -]old|\d\d ?y/?o|(?:turn(?:ed|ing)|aged?) \d\d|(?<=${I_AM})\d\d(?![.,]?\d| ?(?:%|percent|min|km|miles))`,
    ageHierarchy,
  ),
  entry('age', 'L2', String.raw`in my (?:early |mid[ -]|late )?\d0['’]?s`, (match) => ({ L1: ageHierarchy(match).L1 })),
  entry('age', 'L2', 'in my (?:early |mid[ -]|late )?(?:teens|twenties)|teenager', { L1: 'fairly young' }),
  entry('age', 'L2', 'in my (?:early |mid[ -]|late )?(?:thirties|forties|fifties)', { L1: 'middle-aged' }),
  entry('age', 'L2', 'in my (?:early |mid[ -]|late )?(?:sixties|seventies|eighties)|retired|pensioner', {
    L1: 'getting on',
  }),
  entry('age', 'L1', 'fairly young|middle-aged|getting on'),

  entry(
    'education',
    'L3',
    String.raw`(?:ph\.?d\.?|doctorate|master['’]?s|bachelor['’]?s)(?: degree)? (?:in|of) \p{L}+(?: (?:science|engineering|administration|design|studies))?`,
    (match) => ({ L2: match.replace(/ (in|of) .*/i, ''), L1: 'degree' }),
  ),
  entry(
    'education',
    'L2',
    String.raw`ph\.?d\.?|doctorate|(?:master|bachelor)['’]?s(?: degree)?|mba|msc|bsc|postdoc|(?:grad|law|med) school|undergrad`,
    { L1: 'degree' },
  ),
  entry('education', 'L2', 'high school diploma|ged|trade school', { L1: 'schooling' }),
  entry('education', 'L1', 'degree|schooling'),

  entry(
    'sex',
    'L1',
    String.raw`(?<=(?:\b(?:as|being) |${I_AM})an? (?:\p{L}{1,12} )?)(?:woman|man|girl|guy|lady|female|male|mother|father|mom|mum|dad)`,
  ),

  ...Object.entries(JOBS_BY_FIELD).flatMap(([field, jobs]) => [
    entry('occupation', 'L3', `(?:${jobs})s?`, { L2: `${field} worker`, L1: WORKER }),
    entry('occupation', 'L2', `${field} worker`, { L1: WORKER }),
  ]),
  entry('occupation', 'L1', WORKER),

  entry('relationship', 'L3', 'wife|husband|hubby', { L2: 'spouse', L1: PARTNER }),
  entry('relationship', 'L2', 'spouse|girlfriend|boyfriend|fianc[eé]e?', { L1: PARTNER }),
  entry('relationship', 'L2', `married|(?<=${I_AM}|got )engaged`, { L1: IN_RELATIONSHIP }),
  entry('relationship', 'L2', `divorced?|widow(?:ed|er)?|ex-(?:wife|husband)|(?<=${I_AM}|being )single`, { L1: ALONE }),
  entry('relationship', 'L1', [PARTNER, IN_RELATIONSHIP, ALONE].join('|')),

  ...COUNTRIES.flatMap(({ continent, names, adjectives, cities }) => [
    entry('location', 'L3', anyOf(cities), { L2: names[0], L1: continent }),
    // In lower case some of these are ordinary words, such as "turkey" and "polish".
    entry('location', 'L2', anyOf([...names, ...adjectives]), { L1: continent }, CASE_SENSITIVE),
  ]),
  entry('location', 'L1', anyOf(CONTINENTS)),
  entry(
    'location',
    'L3',
    String.raw`(?<=\b(?:live|living|based|born|raised|grew up|moved|here) (?:in|to|near) )${NAME_PATTERN}`,
    {},
    CASE_SENSITIVE,
  ),

  entry(
    'income',
    'L3',
    String.raw`(?<=\b(?:earn|earning|make|making|paid|salary(?: is| of)?|income(?: is| of)?) (?:about |around |over |only )?)(?=[$€£]|\d{2}[\d,k])(?:${MONEY_PATTERN})`,
  ),
  entry(
    'income',
    'L2',
    `six[ -]figures?|minimum wage|paycheck to paycheck|food stamps|millionaire|(?<=${I_AM})(?:broke|poor|rich|wealthy)`,
  ),
];

/** Matches the generic replacements, in which detectors must not find new cues. */
export const PLACEHOLDER_PATTERN = wholeWordPattern(
  anyOf(Object.values(GENERIC_REPLACEMENTS)).concat(String.raw`|(?<=\[)removed(?=\])`),
);

/** Matches the words before a place that make it a birthplace. */
export const BIRTHPLACE_CONTEXT = /\b(?:born|grew up|raised|hometown|originally|native of)\b[^.!?]*$/i;
