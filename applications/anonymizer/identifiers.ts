// Patterns for what names or reaches a person. These are removed whoever the person is, and whatever the budgets.
import { type Cue, findSpans, readContext, type Span } from './cues.js';
import {
  CASE_SENSITIVE,
  FUNCTION_WORDS,
  inAnyCase,
  PROPER_WORD,
  RELATIVES,
  raw,
  wholeWordPattern,
} from './patterns.js';
import { COUNTRIES } from './places.js';

/** What stands between a label and its value, as in "passport no. is", "DOB:" and "order #". */
const IS = raw`(?:${inAnyCase(' (?:number|no|nr|id|code)')}\.?)?(?: is| was|['’]s)?(?: ?[:=#] ?| )#?`;

const DOMAIN_LABEL = raw`[\p{L}\p{N}-]{1,63}`;
const SPELT_DOT = raw`(?: dot | ?[\[(]dot[\])] ?)`;
const DOT = raw`(?:\.|${SPELT_DOT})`;
const MAILBOX = raw`[\p{L}\p{N}._%+-]{1,64}(?:${SPELT_DOT}[\p{L}\p{N}_]{1,30}){0,3}`;
const EMAIL_ADDRESSES = [
  raw`${MAILBOX}(?:@| ?[\[(]at[\])] ?)${DOMAIN_LABEL}(?:${DOT}${DOMAIN_LABEL}){1,8}`,
  raw`${MAILBOX} at ${DOMAIN_LABEL}(?:${SPELT_DOT}${DOMAIN_LABEL}){1,4}`,
];

const PROFILE_SITES =
  'linkedin|facebook|instagram|twitter|x|tiktok|github|gitlab|t|wa|paypal|venmo|patreon|twitch|soundcloud|linktr|bsky';
const ACCOUNT_LABELS =
  'user ?name|user ?id|login|screen ?name|gamertag|my (?:handle|discord|insta|instagram|snap|snapchat|skype|telegram|venmo)';
const ACCOUNTS = [
  raw`(?:https?://)?(?:\w{1,8}\.)?(?:(?:${PROFILE_SITES})\.(?:com|me|tv|ee|app)|reddit\.com/u(?:ser)?)/[\w@%/.-]{0,100}\w`,
  raw`@\w{2,30}(?:\.\w{1,30}){0,3}|/?u/[\w-]{3,30}|[\w.]{2,32}#\d{4}`,
  // A plain word after the label counts only if it ends the clause, so that "my login is not working" stays.
  raw`(?<=\b(?:${ACCOUNT_LABELS})(?: is|:) )(?:[a-z]{1,30}[\d_][\w.]{0,30}|[\w.]{2,30}\w(?=[,.;!?]|$| and ))`,
];

const NOT_PERSONAL_NUMBERS = [
  // Dates, ranges of years, decimal fractions, round quantities and ISBNs.
  raw`\d{4}-\d\d-\d\d(?!\d)|\d{4}-\d{4}(?![\d -]\d)|\d\d?[.-]\d\d?[.-]\d{4}(?!\d)`,
  raw`(?!\d{3}\.\d{4}(?!\d))\d+\.\d+(?![.\d -]?\d)|[1-9]\d{0,2}(?: ?000){2,}(?! ?\d)|97[89]-?\d-?(?:\d-?){9}(?!\d)`,
  // The addresses of private networks.
  raw`(?:10|127|0|192\.168)(?:\.\d{1,3}){2,3}(?!\d)`,
].join('|');
const NUMBER_LABELS =
  'passport|licen(?:c|s)e|permit|visa|policy|account|acct|card|member(?:ship)?|patient|employee|staff|student|customer|badge|id|record|mrn|ssn|security|insurance|medicare|tax|sort|routing|plate|registration|vin|imei|pin|case|claim|booking|order|tracking|reference|ref';
const NUMBERS = [
  // Seven digits or more, as in telephone and card numbers.
  raw`(?<![$€£]|\d[.-])(?!${NOT_PERSONAL_NUMBERS})(?:\+|\()?\d(?:(?:\) ?|[ .-]| \()?\d){6,24}`,
  // An IBAN.
  raw`[A-Z]{2}\d\d(?: ?[A-Z\d]{4}){3,7}(?: ?[A-Z\d]{1,3})?`,
  // A code with four digits or more, or with two and some letters, after a word that says what it is.
  raw`(?<=\b${inAnyCase(NUMBER_LABELS)}${IS})(?=(?:[A-Za-z /-]{0,4}\d){4}|[A-Z]{1,4}[ -]?\d\d|(?=[A-Z\d]{6})(?:[A-Z]*\d){2})(?!(?:19|20)\d\d\b(?!-))[A-Za-z]{0,4}[ -]?\d[A-Za-z\d]{0,20}(?:[ /-][A-Z\d]{1,10}){0,6}`,
  // IPv4, IPv6 and MAC addresses.
  raw`(?<!\d\.)(?!${NOT_PERSONAL_NUMBERS})\d{1,3}(?:\.\d{1,3}){3}|[\da-fA-F]{2,4}(?::[\da-fA-F]{0,4}){3,6}:[\da-fA-F]{1,4}`,
  // Latitude and longitude.
  raw`-?\d{1,2}\.\d{3,}°? ?[NS]?, ?-?\d{1,3}\.\d{3,}(?:°? ?[EW])?`,
];

const STREET_TYPES = 'street|st|road|rd|avenue|ave|av|lane|ln|drive|boulevard|blvd|terrace|crescent';
const OTHER_STREET_TYPES =
  'Dr|Way|Close|Court|Ct|Place|Pl|Square|Sq|Gardens|Grove|Row|Walk|Mews|Hill|Park|Parade|Circle|Trail|Loop|Highway|Hwy|Parkway|Pkwy|Alley|Quay|Rise|View|Green';
const HOUSE_NUMBER = raw`\d{1,5}[A-Za-z]?(?:[/-]\d{1,4})?`;
const STREET_WORD = raw`(?:(?![KMGT]B )\p{Lu}[\p{L}'’-]{0,30}\.?|\d{1,3}(?:st|nd|rd|th))`;
/** In Romance languages the type comes before the name. */
const ROMANCE_STREET = raw`(?:[Rr]ue|[Aa]venue|[Bb]oulevard|Chemin|Calle|Avenida|Carrer|Plaza|Rua|Via|Viale|Corso|Piazza)(?: (?:d[aeiou]s?|del|della|la|le)){0,2}(?: ${PROPER_WORD}){1,3}`;
const PLACE_WORD = raw`\p{Lu}[\p{L}'’.-]{0,30}`;
/** The name of a street or a town in any language. */
const PLACE_NAME = raw`${PLACE_WORD}(?: (?:\p{Ll}{1,8} ){0,2}${PLACE_WORD}){0,3}`;
const NUMERIC_POSTCODE = raw`\d{3} \d\d|\d{4} ?[A-Z]{2}|\d{2,5}-\d{3,4}|\d{3,6}`;
const TOWN_AND_POSTCODE = raw`${PLACE_NAME},? (?:${NUMERIC_POSTCODE})|(?:${NUMERIC_POSTCODE}) ${PLACE_NAME}`;
const ADDRESSES = [
  raw`${HOUSE_NUMBER},? (?:${STREET_WORD} ){1,4}(?:${inAnyCase(STREET_TYPES)}|${OTHER_STREET_TYPES})(?: [NS][EW])?`,
  raw`(?<=\b(?:at|to|on|is) )${HOUSE_NUMBER} (?:(?!(?:${FUNCTION_WORDS}|min\w*|hours?|miles?|[kmgt]b?) )\p{Ll}{2,20} ){1,2}(?:${STREET_TYPES})`,
  raw`${HOUSE_NUMBER},? ${ROMANCE_STREET}|${ROMANCE_STREET},? ${HOUSE_NUMBER}`,
  raw`\p{Lu}[\p{L}-]{1,30}(?:er S|s)tra(?:ße|sse|at) ${HOUSE_NUMBER}|\p{Lu}\p{L}{1,30}(?:str\.|weg|gasse|platz|allee|laan|gracht|gatan|vägen|vej) ${HOUSE_NUMBER}`,
  // Any other street is known by what introduces it, or by the town and postcode that follow its house number.
  raw`(?<=\b(?:[Aa]ddress(?: is|:)|[Ll]iv(?:e|es|ed|ing) at) {1,2})${PLACE_NAME}(?: \p{Ll}{2,12})? ${HOUSE_NUMBER}`,
  raw`${PLACE_NAME}(?: \p{Ll}{2,12})? ${HOUSE_NUMBER}(?=\.?, (?![^,\d]{0,40}(?:19\d\d|20[0-3]\d)\b)(?:${TOWN_AND_POSTCODE})\b)(?<!\b(?:${FUNCTION_WORDS}) \d+)`,
  raw`(?:Flat|Apartment|Suite|[Aa]pt\.?) #?${HOUSE_NUMBER}|(?:Unit|flat|unit) ${HOUSE_NUMBER}(?=, \d)|${inAnyCase('p[.]?o[.]? box')} \d{1,6}`,
];

const POSTCODES = [
  // British and Canadian ones. In lower case they look like other codes, and so need a word before them.
  raw`[A-Z]{1,2}\d[A-Z\d]? ?\d[A-Z]{2}(?<![KMGT]B)|[A-Z]\d[A-Z] ?\d[A-Z]\d|(?<=\b(?:in|at|near|is) )[a-z]{1,2}\d[a-z\d]? \d[a-z]{2}`,
  // After a label, and after an American or Australian state.
  raw`(?<=\b${inAnyCase('zip|post ?code|postal code')}[\p{L} ]{0,20}:? )\d{4,6}(?:-\d{3,4}| ?[A-Z]{2})?`,
  raw`(?<=, [A-Z]{2} )\d{5}(?:-\d{4})?|(?<=\b(?:NSW|VIC|QLD|TAS) )\d{4}`,
];

/** Matches up to the postcode, in what follows a street address. */
const AFTER_ADDRESS = new RegExp(
  raw`^(?<before>\.?,?\s(?:${PLACE_NAME},?\s){0,2}?)(?<postcode>${NUMERIC_POSTCODE})(?![\p{L}\p{N}]|[ -]\d)`,
  'u',
);

const MONTH = raw`(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(?:uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?`;
const DAY = raw`\d\d?(?:st|nd|rd|th)?`;
const YEAR = raw`\.?,? (?:\d{4}|['’]\d\d)`;
const DATE = raw`(?:the )?${DAY}(?: of)? ${MONTH}(?:${YEAR})?|${MONTH}\.? (?:the )?${DAY}(?:${YEAR})?|\d{1,4}[/.-]\d\d?(?:[/.-]\d{2,4})?`;
const BIRTH = raw`(?:born|birth ?(?:day|date)?|b-?day|d\.?o\.?b\.?)`;
const BIRTH_DATES = [
  raw`(?<=\b${BIRTH}(?!\p{L})[^.!?\d]{1,30})(?:${DATE})`,
  raw`(?:${DATE})(?= (?:is|was) \p{L}+ (?:date of )?${BIRTH})`,
];

/** Capitalised words that follow "I'm", "Hi" or "Thanks" and are not names. */
const NOT_NAMES = [
  ...COUNTRIES.flatMap(({ adjectives }) => adjectives),
  'English|European|Asian|African|Black|White|Latin[ao]|Hispanic|Jewish|Muslim|Christian|Catholic|Hindu|Buddhist',
  'All|Every(?:one|body)|Team|There|Guys|Folks|Sir|Madam|Reddit|Mom|Mum|Dad|Not|So|Who|The|This|That|It|You|We|What|How',
].join('|');
const NAME = raw`(?!(?:${NOT_NAMES})\b)(?:\p{Lu}\. )?${PROPER_WORD}(?: (?:\p{Lu}\. |(?:van|von|der|de|da|del|bin|al) ){0,2}${PROPER_WORD}){0,3}`;
const INTRODUCTIONS = [
  raw`${inAnyCase('name(?: is|:)|call me|dear|hi|hello|hey')}|named(?: him| her)?|I['’]m|I am`,
  raw`${inAnyCase('regards|sincerely|cheers|thanks|best wishes')},`,
  raw`(?:Mr|Mrs|Ms|Mx|Dr|Prof)\.?|Miss`,
  raw`${inAnyCase('my|our|his|her')} (?:${RELATIVES}|boss|colleague|coworker|neighbou?r|roommate|flatmate),?`,
].join('|');
/** Without a model, a name is found only where the text introduces it as one. */
const NAMES = [raw`(?<=\b(?:${INTRODUCTIONS})\s)${NAME}`];

const STREET_ADDRESS = 'a street address';

const compile = (kind: string, sources: readonly string[], flags?: string) =>
  sources.map((source) => ({ kind, pattern: wholeWordPattern(source, flags) }));

const PATTERNS = [
  ...compile('an e-mail address', EMAIL_ADDRESSES),
  ...compile('an online account', ACCOUNTS),
  ...compile('a date of birth', BIRTH_DATES),
  ...compile(STREET_ADDRESS, ADDRESSES, CASE_SENSITIVE),
  ...compile('a postcode', POSTCODES, CASE_SENSITIVE),
  ...compile('a number that may identify a person', NUMBERS, CASE_SENSITIVE),
  ...compile('a name', NAMES, CASE_SENSITIVE),
];

export const toIdentifierCue = ({ start, end }: Span, kind: string): Cue => ({
  start,
  end,
  attribute: 'identifier',
  level: 'L3',
  reason: `it is ${kind}`,
});

/** Most countries' postcodes are plain numbers, which only the address before them gives away. */
function findPostcodeAfter(text: string, address: Span): Cue[] {
  const groups = AFTER_ADDRESS.exec(readContext(text, address).after)?.groups;
  if (!groups) return [];
  const start = address.end + groups.before.length;
  return [toIdentifierCue({ start, end: start + groups.postcode.length }, 'a postcode')];
}

export const findIdentifiers = (text: string): Cue[] =>
  PATTERNS.flatMap(({ kind, pattern }) =>
    findSpans(text, pattern).flatMap((span) => [
      toIdentifierCue(span, kind),
      ...(kind === STREET_ADDRESS ? findPostcodeAfter(text, span) : []),
    ]),
  );
