// The words and units that requirements are made of. They are English.

const words = (list: string) => list.split(' ');

export const WORD_LISTS = {
  color: words(
    'black white grey gray silver gold red maroon burgundy pink orange yellow green teal blue navy purple brown tan beige ivory',
  ),
  material: words(
    'cotton wool linen silk polyester nylon fleece denim leather suede canvas rubber silicone plastic acrylic glass ceramic wood wooden bamboo steel aluminum copper brass',
  ),
};

const SAME: Readonly<Record<string, string>> = { gray: 'grey', wooden: 'wood', navy: 'blue', burgundy: 'maroon' };

export const canonical = (word: string) =>
  Object.hasOwn(SAME, word.toLowerCase()) ? SAME[word.toLowerCase()] : word.toLowerCase();

/** Each with what it measures, and its size in the first unit of that. */
const UNITS: readonly (readonly [spelling: string, measure: string, size: number])[] = [
  ['mm|millimeters?', 'length', 1],
  ['cm|centimeters?', 'length', 10],
  ['inch(?:es)?|in\\.|["”]', 'length', 25.4],
  ['ft|feet|foot', 'length', 304.8],
  ['meters?', 'length', 1000],
  ['ml', 'volume', 1],
  ['fl\\.? ?oz', 'volume', 29.5735],
  ['quarts?|qt', 'volume', 946.353],
  ['liters?|litres?', 'volume', 1000],
  ['gallons?|gal', 'volume', 3785.41],
  ['mg', 'mass', 1],
  ['grams?', 'mass', 1000],
  ['oz|ounces?', 'mass', 28349.5],
  ['lbs?|pounds?', 'mass', 453592],
  ['kg', 'mass', 1e6],
  ['gb', 'storage', 1],
  ['tb', 'storage', 1000],
  ['watts?|w', 'power', 1],
  ['volts?|v', 'voltage', 1],
  ['pack|count|ct|pcs|pieces?', 'count', 1],
];

export const NUMBER = String.raw`\d{1,3}(?:,\d{3})+(?:\.\d+)?|\d+/[1-9]\d*|\d+(?:\.\d+)?`;

export function numberOf(written: string): number {
  const [value, divisor = 1] = written.replaceAll(',', '').split('/').map(Number);
  return value / divisor;
}

/** A number and its unit, as two groups. */
export const AMOUNT = `(${NUMBER})[ -]?(${UNITS.map(([spelling]) => spelling).join('|')})`;

const SPELLINGS = UNITS.map(([spelling]) => new RegExp(`^(?:${spelling})$`, 'i'));

export function unitOf(written: string) {
  const [, measure, size] = UNITS[SPELLINGS.findIndex((spelling) => spelling.test(written))] ?? [];
  return measure === undefined ? undefined : { measure, size: size as number };
}

/** Every match on word boundaries, whatever its case. */
export const matchesIn = (text: string, pattern: string) => [...text.matchAll(compiled(pattern))];

const patterns = new Map<string, RegExp>();
const MAX_PATTERNS = 4096;

function compiled(pattern: string): RegExp {
  if (patterns.size > MAX_PATTERNS) patterns.clear();
  if (!patterns.has(pattern))
    patterns.set(pattern, new RegExp(`(?<![\\p{L}\\p{N}]|\\d[./])(?:${pattern})(?![\\p{L}\\p{N}])`, 'giu'));
  return patterns.get(pattern) as RegExp;
}
