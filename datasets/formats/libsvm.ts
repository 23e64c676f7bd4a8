// The format of LIBSVM and SVMlight: on each line a label, and then `index:value` for each feature that is not zero.
import { inputError } from '../../shared/errors.js';
import { range } from '../../shared/math.js';
import type { DataFile } from '../data-file.js';
import type { ReadOptions } from '../read-options.js';
import { isPlainNumber } from '../tables/cells.js';
import { MAX_COLUMNS } from '../tables/column-roles.js';
import { TableBuilder } from '../tables/table-builder.js';
import type { TableRows } from '../tables/table-types.js';
import { forEachLine } from './text-stream.js';

interface SparseRow {
  readonly label: string;
  readonly indices: readonly number[];
  readonly values: readonly string[];
}

function parseRow([label, ...pairs]: readonly string[], where: string): SparseRow {
  if (!isPlainNumber(label, '.')) throw inputError(`${where}: a LIBSVM row must start with one number, its label.`);
  const indices: number[] = [];
  const values: string[] = [];
  for (const pair of pairs) {
    const [, index, value] = /^(\d+):([^:]+)$/.exec(pair) ?? [];
    if (pair.startsWith('qid:')) throw inputError(`${where}: Covey does not read LIBSVM files with query ids (qid).`);
    if (!index) throw inputError(`${where}: "${pair}" is not index:value, as LIBSVM needs.`);
    if (Number(index) <= (indices.at(-1) ?? -1)) throw inputError(`${where}: LIBSVM's indices must increase.`);
    if (Number(index) >= MAX_COLUMNS)
      throw inputError(`${where}: this LIBSVM file has the index ${index}, and the limit is ${MAX_COLUMNS} columns.`);
    indices.push(Number(index));
    values.push(value);
  }
  return { label, indices, values };
}

/** The features that the job names. A file in which one is always zero does not mention it, and still has it. */
const findNamedIndices = ({ columns = [], only = [], types }: ReadOptions) =>
  [...columns, ...only, ...Object.keys(types)]
    .map((name) => Number(/^x(\d+)$/.exec(name)?.[1]))
    .filter((index) => index < MAX_COLUMNS);

/** The feature with the index 7 is the column `x7`, and the label is `label`. */
export async function readLibsvm(file: DataFile, options: ReadOptions): Promise<TableRows> {
  const placeOf = (line: number) => `${file.name}, line ${line}`;
  const forEachRow = (visit: (row: SparseRow, line: number) => void) =>
    forEachLine(file, (text, line) => {
      const fields = text.split('#', 1)[0].match(/\S+/g);
      if (fields) visit(parseRow(fields, placeOf(line)), line);
    });

  // No header gives the width, so a first pass finds it. Indices start at 1, or at 0 in scikit-learn's files.
  const namedIndices = findNamedIndices(options);
  let first = Math.min(1, ...namedIndices);
  let last = Math.max(0, ...namedIndices);
  await forEachRow(({ indices }) => {
    first = Math.min(first, indices[0] ?? first);
    last = Math.max(last, indices.at(-1) ?? last);
  });

  const width = last - first + 1;
  const names = [...range(width).map((i) => `x${first + i}`), 'label'];
  const table = new TableBuilder({ source: file.name, names, where: file.name, placeOf, mark: '.' }, options);
  await forEachRow(({ label, indices, values }, line) => {
    const row = new Array<string | number>(width).fill(0);
    for (const [i, index] of indices.entries()) row[index - first] = values[i];
    row.push(label);
    table.add(row, line);
  });
  return table.finish();
}
