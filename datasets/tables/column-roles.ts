import { inputError } from '../../shared/errors.js';
import { range } from '../../shared/math.js';
import { suggestName } from '../../shared/suggest.js';
import type { ReadOptions } from '../read-options.js';
import { normalizeColumnName } from './cells.js';

/** A client's description of its table must fit in one message. */
export const MAX_COLUMNS = 2 ** 14;

/** A spreadsheet's padding, or the row numbers that pandas saves. */
const UNNAMED_COLUMN = /^(|unnamed: \d+|__index_level_\d+__)$/;

/** The position of each column that is read. */
export interface ColumnRoles {
  readonly label?: number;
  readonly group?: number;
  readonly features: readonly number[];
}

/**
 * Decides which columns are the label, the partition's group and the features. `where` locates the names, for errors.
 */
export function assignColumnRoles(names: readonly string[], options: ReadOptions, where: string): ColumnRoles {
  const makeError = (problem: string) => inputError(`${where}: ${problem}`);
  if (names.length > MAX_COLUMNS) throw makeError(`it has ${names.length} columns, and the limit is ${MAX_COLUMNS}.`);
  const positions = new Map<string, number>();
  for (const [position, key] of names.map(normalizeColumnName).entries()) {
    if (positions.has(key)) throw makeError(`two columns are named "${names[position]}". Rename one.`);
    if (!UNNAMED_COLUMN.test(key)) positions.set(key, position);
  }
  const requireColumn = (name: string, what: string) => {
    const position = positions.get(normalizeColumnName(name));
    if (position !== undefined) return position;
    throw makeError(`${what} "${name}", but no column has that name. ${suggestName(name, names.filter(Boolean))}`);
  };
  if (options.only) return { features: options.only.map((name) => requireColumn(name, 'an input of the model is')) };

  const ignored = new Set(options.ignore.map(normalizeColumnName));
  for (const name of Object.keys(options.types))
    if (!ignored.has(normalizeColumnName(name))) requireColumn(name, 'data.types has');
  const group = options.groupBy === undefined ? undefined : requireColumn(options.groupBy, 'data.partition.column is');
  const usable = [...positions].flatMap(([key, position]) => (position === group || ignored.has(key) ? [] : position));
  const defaultLabel = usable.find((position) => position === positions.get('label')) ?? usable.at(-1);
  let label: number | undefined;
  if (!options.unlabelled && options.label !== false)
    label = options.label ? requireColumn(options.label, 'data.label is') : defaultLabel;
  const features = usable.filter((position) => position !== label);
  if (features.length > 0) return { label, group, features };
  throw makeError(
    names.length > 1
      ? 'no column is left to use as a feature.'
      : 'it has one column, and needs a feature and a label. Separate them with commas, semicolons or tabs.',
  );
}

export const numberedNames = (prefix: string, count: number) => range(count).map((i) => `${prefix}${i + 1}`);
