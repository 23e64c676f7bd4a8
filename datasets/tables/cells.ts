/** What a column is known by: letter case and stray spaces do not count. */
export const nameKey = (name: string) => tidy(name).toLowerCase();

/** Text with single spaces and one Unicode form. */
export const tidy = (text: string) => (/^[!-~]*$/.test(text) ? text : text.normalize().replace(/\s+/g, ' ').trim());

/** What a label is known by. C4.5's files, such as Adult's, end some labels with a full stop. */
export const labelKey = (label: string) => label.replace(/(?<=.)\.$/, '');

export type DecimalMark = '.' | ',';

const PLAIN = /^[+-]?(?:\d+(?:\.\d*)?|\.\d+)(?:e[+-]?\d+)?$/i;
const WHOLE = /^[+-]?\d+$/;

const written = (mark: string, grouping: string) =>
  new RegExp(
    `^([+−-]?)(?:[$€£¥] ?)?(-?)([1-9]\\d{0,2}(?:[${grouping} '’]\\d{3})+|\\d*)(?:[${mark}](\\d*))?(e[+-]?\\d+)?(?: ?([$€£¥%]))?$`,
    'i',
  );
const WRITTEN = { '.': written('.', ','), ',': written(',', '.') };

export const isPlain = (text: string, mark?: DecimalMark) => (mark === '.' ? PLAIN : WHOLE).test(text);

/** A number as people write it: with its thousands grouped, say, or a currency or percent sign. */
export function numberIn(text: string, mark: DecimalMark): number | undefined {
  if (isPlain(text, mark)) return Number(text);
  if (!/^[^a-z]/i.test(text)) return undefined;
  const [, sign, innerSign, whole, fraction = '', exponent = '', unit] = WRITTEN[mark].exec(text) ?? [];
  if (!whole && !fraction) return undefined;
  const size = Number(`${whole.replace(/\D/g, '')}.${fraction}${exponent}`) / (unit === '%' ? 100 : 1);
  return innerSign || (sign && sign !== '+') ? -size : size;
}

export const isNumber = (text: string) => (numberIn(text, '.') ?? numberIn(text, ',')) !== undefined;

const TRUTHS = new Map([
  ['true', true],
  ['false', false],
]);

export const truthIn = (text: string) => (text.length > 5 ? undefined : TRUTHS.get(text.toLowerCase()));

export function missingTest(markers: readonly string[]): (text: string) => boolean {
  const known = new Set(['', ...markers.map(nameKey)]);
  const longest = Math.max(0, ...markers.map(({ length }) => length));
  return (text) => text.length <= longest && known.has(text.toLowerCase());
}
