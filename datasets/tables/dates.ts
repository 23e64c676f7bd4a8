// Dates are read by these patterns and not by `Date.parse`, whose result for anything but ISO 8601 differs between
// browsers and time zones. Every site must get the same number from the same cell.

const MS_PER_DAY = 86_400_000;
const MONTHS = ['jan', 'feb', 'mar', 'apr', 'may', 'jun', 'jul', 'aug', 'sep', 'oct', 'nov', 'dec'];

const WEEKDAY = '(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?';
const MONTH = `(?<month>${MONTHS.join('|')})(?:uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?\\.?`;
const DAY = '(?<day>\\d\\d?)(?:st|nd|rd|th)?';
const YEAR = '(?<year>\\d{4}|\\d\\d)';
const CLOCK = '(?<hour>\\d\\d?):(?<minute>\\d\\d)(?::(?<second>\\d\\d)(?:[.,]\\d+)?)?(?: ?(?<half>[ap])m)?';
const ZONE = '(?: ?(?<zone>[a-z]{1,5})?(?:(?<sign>[+-])(?<zoneHours>\\d\\d):?(?<zoneMinutes>\\d\\d)?)?)';
const TIME = `(?:(?:t|,? )${CLOCK}${ZONE})?`;

const DATE_PATTERNS = [
  `(?<year>\\d{4})[-/.](?<month>\\d\\d?)[-/.](?<day>\\d\\d?)${TIME}`,
  '(?<year>(?:19|20)\\d\\d)-(?<month>0\\d|1[0-2])',
  // With dots, a short year would make version numbers dates.
  `(?<left>\\d\\d?)(?:[-/]|\\.(?=\\d\\d?\\.\\d{4}))(?<right>\\d\\d?)[-/.]${YEAR}${TIME}`,
  `${WEEKDAY}${DAY}[- ]?${MONTH},?[- ]?${YEAR}${TIME}`,
  `${WEEKDAY}${MONTH} ${DAY},? ${YEAR}${TIME}`,
  // As the Unix command `date` prints it.
  `${WEEKDAY}${MONTH} ${DAY} ${CLOCK}${ZONE} (?<year>\\d{4})`,
].map((pattern) => new RegExp(`^${pattern}$`, 'i'));

type DateParts = Readonly<Record<string, string | undefined>>;

function matchDate(text: string): DateParts | undefined {
  for (const pattern of DATE_PATTERNS) {
    const parts = pattern.exec(text)?.groups;
    if (parts) return parts;
  }
}

export const looksLikeDate = (text: string) => matchDate(text) !== undefined;

/** Ways of writing a date, each with the one that the same column cannot also have. */
const CONFLICTING_FORMS = {
  'starts with its day': 'starts with its month',
  'starts with its month': 'starts with its day',
  'starts with its year': 'is a Unix time',
  'is a Unix time': 'starts with its year',
} as const;
type DateForm = keyof typeof CONFLICTING_FORMS;

/** A date in days since 1970 began, in UTC, or else the end of a sentence that says why the cell is none. */
export type ParsedDate = { days: number; form?: DateForm } | { problem: string };

const NOT_A_DATE = { problem: 'is not a date' };

function toDays(year: number, month: number, day: number, minutes = 0): ParsedDate {
  const midnight = new Date(Date.UTC(year, month - 1, day));
  if (midnight.getUTCMonth() !== month - 1 || midnight.getUTCFullYear() !== year) return NOT_A_DATE;
  return { days: midnight.getTime() / MS_PER_DAY + minutes / (24 * 60) };
}

const withForm = (date: ParsedDate, form: DateForm): ParsedDate => ('days' in date ? { ...date, form } : date);

const COMPACT_DATE = /^((?:18|19|20|21)\d\d)(\d\d)(\d\d)(?:([01]\d|2[0-3])([0-5]\d)([0-5]\d)?)?$/;

/** YYYYMMDD[hhmm[ss]], or a Unix time: in seconds, or from 11 digits on in milliseconds. */
function parseNumericDate(value: number): ParsedDate {
  const [, year, month, day, hour = 0, minute = 0, second = 0] = COMPACT_DATE.exec(String(value)) ?? [];
  const minutes = 60 * Number(hour) + Number(minute) + Number(second) / 60;
  const date = year ? toDays(Number(year), Number(month), Number(day), minutes) : NOT_A_DATE;
  if ('days' in date) return withForm(date, 'starts with its year');
  const magnitude = Math.abs(value);
  // A smaller number is more likely a year, a spreadsheet's day number or DDMMYYYY than a time near 1970.
  if (magnitude < 1e8 || magnitude >= 1e13)
    return { problem: 'is not a Unix time of 9 to 13 digits, nor a date written as YYYYMMDD[hhmm[ss]]' };
  return { days: (magnitude < 1e10 ? 1000 * value : value) / MS_PER_DAY, form: 'is a Unix time' };
}

/** The minutes since midnight in UTC. A time with no zone is taken as it stands. */
function toUtcMinutes({ hour = '0', minute = '0', second = '0', half, sign, zoneHours, zoneMinutes }: DateParts) {
  if (Number(hour) > (half ? 12 : 24) || Number(minute) > 59 || Number(second) > 60) return undefined;
  const hours = half ? (Number(hour) % 12) + (half.toLowerCase() === 'p' ? 12 : 0) : Number(hour);
  const offset = (sign === '-' ? -1 : 1) * (60 * Number(zoneHours ?? 0) + Number(zoneMinutes ?? 0));
  return 60 * hours + Number(minute) + Number(second) / 60 - offset;
}

/** `dayFirst` settles a date such as 01/02/2024. */
export function parseDate(cell: string | number, dayFirst?: boolean): ParsedDate {
  if (typeof cell === 'number') return parseNumericDate(cell);
  const parts = matchDate(cell);
  const minutes = parts && toUtcMinutes(parts);
  if (!parts || minutes === undefined) return NOT_A_DATE;
  const { year = '', month = '', day = '1', left, right, zone = 'Z' } = parts;
  if (year.length < 4) return { problem: 'does not say its century. Write the year with four digits' };
  if (!/^(z|utc|gmt)$/i.test(zone)) return { problem: 'names its time zone. Write it as an offset, such as +01:00' };
  if (left === undefined)
    return toDays(Number(year), MONTHS.indexOf(month.toLowerCase()) + 1 || Number(month), Number(day), minutes);

  const [first, second] = [Number(left), Number(right)];
  if (dayFirst === undefined && first !== second && Math.max(first, second) <= 12)
    return { problem: 'could start with the day or with the month. Set data.dayFirst to true or false' };
  if (first === second) return toDays(Number(year), first, second, minutes);
  const startsWithDay = dayFirst ?? first > 12;
  if (Math.min(first, second) <= 12 && (startsWithDay ? second : first) > 12)
    return { problem: `is not a date, since data.dayFirst is ${dayFirst}` };
  return startsWithDay
    ? withForm(toDays(Number(year), second, first, minutes), 'starts with its day')
    : withForm(toDays(Number(year), first, second, minutes), 'starts with its month');
}

/** Returns a `parseDate` for the cells of one column, which refuses a cell whose form conflicts with an earlier one's. */
export function createDateParser(dayFirst?: boolean): (cell: string | number) => ParsedDate {
  const examples = new Map<DateForm, string | number>();
  return (cell) => {
    const date = parseDate(cell, dayFirst);
    if (!('days' in date) || !date.form) return date;
    const other = CONFLICTING_FORMS[date.form];
    if (examples.has(other))
      return {
        problem: `${date.form}, but "${examples.get(other)}" ${other}. Write all of the column's dates one way`,
      };
    if (!examples.has(date.form)) examples.set(date.form, cell);
    return date;
  };
}

/** The year, the week and the day, in days. A model gets a date's place in each as a sine and a cosine. */
export const DATE_PERIODS = [Math.fround(365.2425), 7, 1];
