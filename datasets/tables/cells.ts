/** The key by which column names are compared. Letter case and stray spaces do not count. */
export const normalizeColumnName = (name: string) => normalizeText(name).toLowerCase();

/** Text with single spaces and one Unicode form. */
export const normalizeText = (text: string) =>
  /^[!-~]*$/.test(text) ? text : text.normalize().replace(/\s+/g, ' ').trim();

/** The key by which labels are compared. C4.5's files, such as Adult's, end some labels with a full stop. */
export const normalizeLabel = (label: string) => label.replace(/(?<=.)\.$/, '');

/** The key by which categories are compared, unless they are case-sensitive. */
export const normalizeCategory = (value: string) => value.toLowerCase();

export type DecimalMark = '.' | ',';

const PLAIN_NUMBER = /^[+-]?(?:\d+(?:\.\d*)?|\.\d+)(?:e[+-]?\d+)?$/i;
const INTEGER = /^[+-]?\d+$/;

const formattedNumberPattern = (mark: string, grouping: string) =>
  new RegExp(
    `^([+−-]?)(?:[$€£¥] ?)?(-?)([1-9]\\d{0,2}(?:[${grouping} '’]\\d{3})+|\\d*)(?:[${mark}](\\d*))?(e[+-]?\\d+)?(?: ?([$€£¥%]))?$`,
    'i',
  );
const FORMATTED_NUMBER = { '.': formattedNumberPattern('.', ','), ',': formattedNumberPattern(',', '.') };

export const isPlainNumber = (text: string, mark?: DecimalMark) => (mark === '.' ? PLAIN_NUMBER : INTEGER).test(text);

/** A number as people write it: with its thousands grouped, say, or a currency or percent sign. */
export function parseNumber(text: string, mark: DecimalMark): number | undefined {
  if (isPlainNumber(text, mark)) return Number(text);
  if (!/^[^a-z]/i.test(text)) return undefined;
  const [, sign, innerSign, integerPart, fraction = '', exponent = '', unit] = FORMATTED_NUMBER[mark].exec(text) ?? [];
  if (!integerPart && !fraction) return undefined;
  const magnitude = Number(`${integerPart.replace(/\D/g, '')}.${fraction}${exponent}`) / (unit === '%' ? 100 : 1);
  return innerSign || (sign && sign !== '+') ? -magnitude : magnitude;
}

export const isNumber = (text: string) => (parseNumber(text, '.') ?? parseNumber(text, ',')) !== undefined;

const BOOLEANS = new Map([
  ['true', true],
  ['false', false],
]);

export const parseBoolean = (text: string) => (text.length > 5 ? undefined : BOOLEANS.get(text.toLowerCase()));

export function createMissingPredicate(markers: readonly string[]): (text: string) => boolean {
  const known = new Set(['', ...markers.map(normalizeColumnName)]);
  const longest = Math.max(0, ...markers.map(({ length }) => length));
  return (text) => text.length <= longest && known.has(text.toLowerCase());
}
