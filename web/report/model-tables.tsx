import { formatNumber } from '../../federation/metrics/descriptions.js';
import type { ModelTable } from '../../models/classifiers/predictor.js';
import { pluralize } from '../../shared/format.js';
import { Card } from '../components/card.js';
import { CsvButton } from '../components/download.js';
import { nameColumn, numberColumn, Table } from '../components/table.js';
import { Bar } from './bars.js';

const MAX_ROWS = 200;

type Cell = ModelTable['rows'][number][number];

/** `standardError` becomes "Standard error". A single letter, such as `p`, is a symbol and stays as it is. */
const toHeading = (name: string) =>
  name
    .replace(/(?<=[a-z])[A-Z]/g, (letter) => ` ${letter.toLowerCase()}`)
    .replace(/^.(?=.)/, (first) => first.toUpperCase());

function formatCell(column: string, cell: Cell) {
  if (typeof cell !== 'number') return cell ?? '–';
  if (column !== 'importance') return formatNumber(cell);
  return (
    <span class="with-bar">
      <Bar fraction={cell} />
      {(100 * cell).toFixed(1)}%
    </span>
  );
}

/** What a model has learnt, such as its coefficients, or a table of the method `stats`. */
export function ModelTableCard({ table: { name, columns, rows, notes = [] } }: { readonly table: ModelTable }) {
  const title = toHeading(name);
  const shown = columns
    .map((column, index) => ({ column, index, hasNumbers: rows.some((row) => typeof row[index] === 'number') }))
    .filter(({ index }) => index === 0 || rows.some((row) => row[index] !== '' && row[index] !== null));
  const csvRows = [columns, ...rows.map((row) => row.map((cell) => String(cell ?? '')))];
  const more = rows.length > MAX_ROWS ? [`The CSV file has ${pluralize(rows.length - MAX_ROWS, 'more row')}.`] : [];
  return (
    <Card title={title} aside={<CsvButton fileName={`${name}.csv`} rows={csvRows} />}>
      <Table
        label={title}
        columns={shown.map(({ column, hasNumbers }) => (hasNumbers ? numberColumn : nameColumn)(toHeading(column)))}
        rows={rows.slice(0, MAX_ROWS).map((row) => shown.map(({ column, index }) => formatCell(column, row[index])))}
      />
      <p class="muted small">{[...more, ...notes].join(' ')}</p>
    </Card>
  );
}
