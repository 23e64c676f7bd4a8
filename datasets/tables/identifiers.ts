import { range } from '../../shared/math.js';
import { looksLikeDate } from './dates.js';
import type { TableColumn } from './table-types.js';

export const IDENTIFIER_KINDS = ['name', 'id', 'contact', 'date'] as const;
export type IdentifierKind = (typeof IDENTIFIER_KINDS)[number];

export const IDENTIFIER_NOUNS: Readonly<Record<IdentifierKind, string>> = {
  name: "people's names",
  id: 'ids',
  contact: 'contact details',
  date: 'dates',
};

/** `PatientID`, `patient_id` and `Patient Id 2 (old)` all give "patient id". */
const toWords = (columnName: string) =>
  columnName
    .replace(/(?<=.)\([^()]*\)$/, '')
    .replace(/(\p{Ll})(\p{Lu})/gu, '$1 $2')
    .toLowerCase()
    .replace(/[^\p{L}#]+/gu, ' ')
    .trim();

const endsWith = (words: string) => new RegExp(`(^| )(${words})$`);
const contains = (words: string) => new RegExp(`(^| )(${words})( |$)`);

const PEOPLE = 'patient|person|user|customer|client|participant|employee|doctor|physician';
const ENTITIES = `${PEOPLE}|pt|pat|subject|member|student|passenger|account|device`;
const RECORDS = `${ENTITIES}|record|case|encounter|visit|admission|serial|card|policy|order|invoice|row|licen[cs]e|nhs`;
const NUMBER = '(id|no|nr|nbr|num|number|key|#)';
const PERSONAL_IDS = `mrn|ssn|(hospital|chart) ?(no|nr|nbr|num|number|#)|social security( ${NUMBER})?|passport( ${NUMBER})?|iban|imei`;

const ENTITY_HEADER = new RegExp(`^(${PEOPLE})$|(^| )((${ENTITIES}|medical record) ?${NUMBER}|${PERSONAL_IDS})$`);
const ID_HEADER = endsWith(`id|uid|uuid|guid|identifier|(${RECORDS}) ?${NUMBER}|${PERSONAL_IDS}`);
const ID_WORDS = contains(`((${RECORDS}) ?${NUMBER}|${PERSONAL_IDS})(?! of )`);
const ROW_NUMBER_HEADER = endsWith(`${NUMBER}|index|idx|row|rownames|serial|sno`);
const PERSON_HEADER = new RegExp(`^(${PEOPLE})$`);
const ROLES = 'contact|owner|nurse|surgeon|consultant|clinician|gp|mother|father|parent|spouse|guardian|carer';
const NAME_HEADER = contains(
  [
    '^name$',
    `(first|last|full|given|family|middle|maiden|legal|sur|fore|nick|${ROLES}|${ENTITIES})( s)? ?names?`,
    `name of (the )?(${ROLES}|${ENTITIES})`,
    '(seen|signed|treated|examined|reviewed|entered) by',
    '(next of kin|nok)(?! relation)',
  ].join('|'),
);
/** Things whose names are capitalised as people's are. */
const THING_HEADER = endsWith(
  '(diagnos[ie]s|dx|condition|disease|complaint|procedure|drug|medication|specialty|department|ward|category|type|occupation|job title|product|country)( name| description)?',
);
const CODES_HEADER = endsWith('(icd( cm)?|cpt|drg|snomed)( code)?|(diagnosis|procedure) code');
const ADDRESS_HEADER = endsWith('address( line)?|addr');
const POSTCODE_HEADER = endsWith('zip|(zip|post|postal) ?code');
const CONTACT_WORDS = contains('zip|(zip|post|postal) ?code|address|phone|telephone');
const PHONE_HEADER = endsWith(`(phone|telephone|tel|mobile|fax)( ?${NUMBER})?`);
const DATE_HEADER = /(^| )(date|datetime|timestamp|dob|birthdate|birthday)( |$)/;

const CONTACT_VALUE = new RegExp(
  [
    '^[^\\s@]{1,64}@[^\\s@.]+(\\.[^\\s@.]+)+$',
    // A phone number has a prefix or three groups, which a range such as 1000-2000 does not.
    '^(?=(\\D*\\d){9})(\\+[\\d ()./-]+|\\(?\\d+\\)?([ ./-]\\d+){2,}|\\(\\d+\\) ?[\\d -]+)$',
    '^(\\d{1,3}\\.){3}\\d{1,3}$',
  ].join('|'),
);
/** A UUID, a hash or a MAC address. */
const HEX_VALUE = /^(?=.*\d)([\da-f]{2}[:-]?){6,}$/i;
/** A prefix and a number, such as MRN7000 or P-012. */
const CODE_VALUE = /^(\p{L}+[ _#-]?)\d{3,}$/u;
/** Two or three capitalised words, such as "Ada King" or "King, Ada B.". */
const NAME_VALUE = /^\p{Lu}[\p{L}\d'’-]*\p{Ll}[\p{L}\d'’-]*,?( \p{Lu}[\p{L}\d'’.-]*){1,2}$/u;
/** Such as "KING Ada", "KING, ADA" or "A. King". */
const OTHER_NAME_VALUE = /^(\p{Lu}[\p{Lu}'’-]+( \p{Lu}\p{Ll}+|, \p{Lu}[\p{L} .-]+)|(\p{Lu}\. ?)+\p{Lu}[\p{L}'’-]+)$/u;
/** Few other things are written as "KING, Ada" or "Dr. King" are, so these need not be many. */
const SURNAME_FIRST_VALUE = /^\p{Lu}[\p{Lu}'’ -]+, \p{Lu}\p{Ll}[\p{L} .'’-]*$/u;
const TITLED_VALUE = /^((Dr|Mr|Mrs|Ms|Miss|Mx|Prof)(\. ?| )|(DR|MRS|PROF)\.? )\p{Lu}/u;
const CLINICAL_TERM =
  /\b(acute|chronic|failure|shock|fracture|disease|syndrome|disorder|infection|injury|cancer|pain|stroke)\b|(itis|a?emia|ectomy|pathy)\b/i;
const FLAG_VALUE = /^(0|1|y|n|t|f|yes|no|true|false)$/i;

/** With fewer different values, a column of codes or of capitalised words is more likely a category. */
const MIN_DISTINCT_VALUES = 8;
/** In a smaller table, a running number may be chance. */
const MIN_ROWS_OF_RUNNING_NUMBER = 20;
const SAMPLE_CELLS = 1000;
/** No identifier is longer, and the patterns need not run over whole documents. */
const MAX_IDENTIFIER_LENGTH = 100;

export const isContactDetail = (text: string) =>
  text.length <= MAX_IDENTIFIER_LENGTH && CONTACT_VALUE.test(text) && !looksLikeDate(text);

/** Whether a column's name says that it tells people or devices apart. */
export const isNamedLikeEntity = (columnName: string) => ENTITY_HEADER.test(toWords(columnName));

/** Whether a column's name says that its numbers are the codes of a clinical classification. */
export const isNamedLikeCodes = (columnName: string) => CODES_HEADER.test(toWords(columnName));

export const isRunningNumber = ({ size, numberAt }: TableColumn) =>
  size >= MIN_ROWS_OF_RUNNING_NUMBER && range(size).every((row) => numberAt(row) === numberAt(0) + row);

/** The distinct values among cells from all over the column. Gaps do not count, so that a sparse column is judged too. */
function sampleValues({ size, textAt }: TableColumn): string[] {
  const values = new Set<string>();
  const stride = Math.ceil(size / SAMPLE_CELLS);
  for (let row = 0; row < size; ) {
    const text = textAt(row);
    if (text !== undefined) values.add(text);
    row += text === undefined ? 1 : stride;
  }
  return [...values];
}

/** From 2001 to 2038, in seconds or milliseconds. */
const isUnixTime = (value: number) => [1, 1000].some((unit) => value >= 1e9 * unit && value < 2 ** 31 * unit);

function classifyNumbers(header: string, values: readonly number[], column: TableColumn): IdentifierKind | undefined {
  if (ROW_NUMBER_HEADER.test(header) && isRunningNumber(column)) return 'id';
  if (PERSON_HEADER.test(header) && values.every(Number.isInteger)) return 'id';
  // Smaller numbers under these names are counts, years or durations.
  const areLarge = values.some((value) => Math.abs(value) > 1e4);
  if (areLarge && PHONE_HEADER.test(header)) return 'contact';
  if (areLarge && DATE_HEADER.test(header)) return 'date';
  return values.length >= MIN_DISTINCT_VALUES && values.every(isUnixTime) ? 'date' : undefined;
}

const looksLikeName = (value: string) => NAME_VALUE.test(value) || OTHER_NAME_VALUE.test(value);

function classifyStrings(header: string, values: readonly string[]): IdentifierKind | undefined {
  const fractionOf = (matches: (value: string) => boolean) =>
    values.filter((value) => value.length <= MAX_IDENTIFIER_LENGTH && matches(value)).length / values.length;
  const hasDigits = fractionOf((value) => /\d/.test(value)) >= 0.5;
  if (fractionOf(looksLikeDate) >= 0.5 || (hasDigits && DATE_HEADER.test(header))) return 'date';
  if (fractionOf(isContactDetail) >= 0.5) return 'contact';
  if (ADDRESS_HEADER.test(header)) return 'contact';
  if (hasDigits && (PHONE_HEADER.test(header) || CONTACT_WORDS.test(header))) return 'contact';
  if (NAME_HEADER.test(header) || fractionOf((value) => TITLED_VALUE.test(value)) >= 0.5) return 'name';
  const namesThings = THING_HEADER.test(header) || fractionOf((value) => CLINICAL_TERM.test(value)) >= 0.25;
  if (!namesThings && fractionOf((value) => SURNAME_FIRST_VALUE.test(value)) >= 0.5) return 'name';
  if (PERSON_HEADER.test(header)) return fractionOf(looksLikeName) >= 0.5 ? 'name' : 'id';
  if (fractionOf((value) => HEX_VALUE.test(value)) >= 0.5) return 'id';
  if (values.length < MIN_DISTINCT_VALUES) return undefined;
  // Diagnoses and other classifications have codes too, but not one prefix for all.
  const prefix = values.map((value) => CODE_VALUE.exec(value)?.[1]).find(Boolean);
  if (prefix && fractionOf((value) => CODE_VALUE.exec(value)?.[1] === prefix) >= 0.9) return 'id';
  return !namesThings && fractionOf(looksLikeName) >= 0.9 ? 'name' : undefined;
}

function classify(column: TableColumn): IdentifierKind | undefined {
  const header = toWords(column.name);
  const values = sampleValues(column);
  // Such as `has_id`. This also passes over an empty column.
  if (values.every((value) => FLAG_VALUE.test(value))) return undefined;
  if (ID_HEADER.test(header)) return 'id';
  // Within a longer name, these words may also head a count or a category.
  if (ID_WORDS.test(header) && values.every((value) => /^[^.]*\d{4}[^.]*$/.test(value))) return 'id';
  if (POSTCODE_HEADER.test(header)) return 'contact';
  return column.numeric ? classifyNumbers(header, values.map(Number), column) : classifyStrings(header, values);
}

/** A simulation's clients share their columns. */
const kindsByColumn = new WeakMap<TableColumn, IdentifierKind | undefined>();

/**
 * What a column looks like, by its name and its values, if that could identify a person. It is judged by all the rows
 * that were read, so the answer does not depend on how they are split.
 */
export function findIdentifierKind(column: TableColumn): IdentifierKind | undefined {
  if (!kindsByColumn.has(column)) kindsByColumn.set(column, classify(column));
  return kindsByColumn.get(column);
}
