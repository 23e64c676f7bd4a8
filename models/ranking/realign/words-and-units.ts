// The English words and units that the parser and the verifier recognise.

const splitWords = (list: string) => list.split(' ');

export const WORD_LISTS = {
  color: splitWords(
    'black white grey gray silver gold red maroon burgundy pink orange yellow green teal blue navy purple brown tan beige ivory',
  ),
  material: splitWords(
    'cotton wool linen silk polyester nylon fleece denim leather suede canvas rubber silicone plastic acrylic glass ceramic wood wooden bamboo steel aluminum copper brass',
  ),
};

const SYNONYMS: Readonly<Record<string, string>> = { gray: 'grey', wooden: 'wood', navy: 'blue', burgundy: 'maroon' };

export const canonicalWord = (word: string) =>
  Object.hasOwn(SYNONYMS, word.toLowerCase()) ? SYNONYMS[word.toLowerCase()] : word.toLowerCase();

/** Each unit's spellings, what it measures, and its size in the first unit listed for that measure. */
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

export const NUMBER_PATTERN = String.raw`\d{1,3}(?:,\d{3})+(?:\.\d+)?|\d+/[1-9]\d*|\d+(?:\.\d+)?`;

export function parseNumber(text: string): number {
  const [value, divisor = 1] = text.replaceAll(',', '').split('/').map(Number);
  return value / divisor;
}

/** Matches a number and its unit, as two groups. */
export const AMOUNT_PATTERN = `(${NUMBER_PATTERN})[ -]?(${UNITS.map(([spelling]) => spelling).join('|')})`;

const UNIT_PATTERNS = UNITS.map(([spelling]) => new RegExp(`^(?:${spelling})$`, 'i'));

export function parseUnit(text: string) {
  const [, measure, size] = UNITS[UNIT_PATTERNS.findIndex((spelling) => spelling.test(text))] ?? [];
  return measure === undefined ? undefined : { measure, size: size as number };
}

/** Every match of a pattern on word boundaries, ignoring case. */
export const findMatches = (text: string, pattern: string) => [...text.matchAll(compilePattern(pattern))];

const patternCache = new Map<string, RegExp>();
const MAX_PATTERNS = 4096;

function compilePattern(pattern: string): RegExp {
  if (patternCache.size > MAX_PATTERNS) patternCache.clear();
  if (!patternCache.has(pattern))
    patternCache.set(pattern, new RegExp(`(?<![\\p{L}\\p{N}]|\\d[./])(?:${pattern})(?![\\p{L}\\p{N}])`, 'giu'));
  return patternCache.get(pattern) as RegExp;
}
