import { inputError } from '../../shared/errors.js';
import { range } from '../../shared/records.js';
import { suggest } from '../../shared/suggest.js';
import type { Reading } from '../options.js';
import { nameKey } from './cells.js';

/** A site's description of its table must fit in one message. */
export const MAX_COLUMNS = 2 ** 14;

/** A spreadsheet's padding, or the row numbers that pandas saves. */
const NAMELESS = /^(|unnamed: \d+|__index_level_\d+__)$/;

/** The position of each column that is read. */
export interface Roles {
  readonly label?: number;
  readonly group?: number;
  readonly features: readonly number[];
}

/** Says which column is what. `where` is the place of the names. */
export function rolesOf(names: readonly string[], options: Reading, where: string): Roles {
  const fail = (problem: string) => inputError(`${where}: ${problem}`);
  if (names.length > MAX_COLUMNS) throw fail(`it has ${names.length} columns, and the limit is ${MAX_COLUMNS}.`);
  const positions = new Map<string, number>();
  for (const [position, key] of names.map(nameKey).entries()) {
    if (positions.has(key)) throw fail(`two columns are named "${names[position]}". Rename one.`);
    if (!NAMELESS.test(key)) positions.set(key, position);
  }
  const find = (name: string, what: string) => {
    const position = positions.get(nameKey(name));
    if (position !== undefined) return position;
    throw fail(`${what} "${name}", but no column has that name. ${suggest(name, names.filter(Boolean))}`);
  };
  if (options.only) return { features: options.only.map((name) => find(name, 'an input of the model is')) };

  const ignored = new Set(options.ignore.map(nameKey));
  for (const name of Object.keys(options.types)) if (!ignored.has(nameKey(name))) find(name, 'data.types has');
  const group = options.groupBy === undefined ? undefined : find(options.groupBy, 'data.partition.column is');
  const usable = [...positions].flatMap(([key, position]) => (position === group || ignored.has(key) ? [] : position));
  const usual = usable.find((position) => position === positions.get('label')) ?? usable.at(-1);
  const label =
    options.unlabelled || options.label === false
      ? undefined
      : options.label
        ? find(options.label, 'data.label is')
        : usual;
  const features = usable.filter((position) => position !== label);
  if (features.length > 0) return { label, group, features };
  throw fail(
    names.length > 1
      ? 'no column is left to use as a feature.'
      : 'it has one column, and needs a feature and a label. Separate them with commas, semicolons or tabs.',
  );
}

export const numbered = (stem: string, count: number) => range(count).map((i) => `${stem}${i + 1}`);
