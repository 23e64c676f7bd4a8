import type { ColumnSummary, DataSummary as Summary } from '../../datasets/pooled-column-summary.js';
import type { FinalReport } from '../../federation/final-report.js';
import { formatNumber } from '../../federation/metrics/descriptions.js';
import { pluralize } from '../../shared/format.js';
import { total } from '../../shared/math.js';
import { Card } from '../components/card.js';
import { CsvButton } from '../components/download.js';
import { nameColumn, Table } from '../components/table.js';
import { Bars } from './bars.js';

const MAX_COLUMNS = 200;
const MAX_LABEL_BARS = 12;
const MAX_LISTED_VALUES = 3;

const listValues = ({ values = {} }: ColumnSummary) => Object.entries(values).sort(([, a], [, b]) => b - a);

const formatShare = (count: number, rows: number) => {
  const percent = (100 * count) / rows;
  return `${percent > 0 && percent < 0.1 ? '<0.1' : Number(percent.toFixed(1))}%`;
};

function describeValues(column: ColumnSummary, rows: number): string {
  const { type, mean, deviation = 0, reason } = column;
  if (reason) return 'withheld by the sites as an identifier';
  if (type === 'number' && mean !== undefined)
    return `mean ${formatNumber(mean)}, deviation ${formatNumber(deviation)}`;
  const values = listValues(column);
  const listed = values.slice(0, MAX_LISTED_VALUES).map(([value, count]) => `${value} (${formatShare(count, rows)})`);
  const more = values.length - listed.length;
  return listed.join(', ') + (more > 0 ? ` and ${more} more` : '');
}

function ColumnValues({ column, rows }: { readonly column: ColumnSummary; readonly rows: number }) {
  const values = describeValues(column, rows);
  const missing = column.missing > 0 ? `, ${formatShare(column.missing, rows)} missing` : '';
  return (
    <>
      <span class="muted">{`${column.type}${missing}${values && ': '}`}</span>
      {values}
    </>
  );
}

function Label({ label, rows }: { readonly label: ColumnSummary; readonly rows: number }) {
  const values = listValues(label);
  const bars = values
    .slice(0, MAX_LABEL_BARS)
    .map(([value, count]) => ({ label: value, value: count, text: formatShare(count, rows) }));
  const more = values.length - bars.length;
  return (
    <div class="stack tight">
      <h3>The label, “{label.name}”</h3>
      {bars.length > 0 ? <Bars bars={bars} max={rows} /> : <p>{describeValues(label, rows)}</p>}
      {more > 0 && <p class="muted small">It has {pluralize(more, 'rarer value')} too.</p>}
    </div>
  );
}

function PooledStatistics({ data: { rows, label, columns, shape }, sites }: { data: Summary; sites: string }) {
  const cells = columns.map((column) => [
    column.name,
    column.type,
    formatShare(column.missing, rows),
    describeValues(column, rows),
  ]);
  const csv = <CsvButton fileName="columns.csv" rows={[['column', 'type', 'missing', 'values'], ...cells]} />;
  const form = columns.length > 0 ? pluralize(columns.length, 'column') : `the shape ${shape.join(' × ')}`;
  return (
    <Card title="Data" aside={columns.length > 0 && csv}>
      <p>
        {pluralize(rows, 'training row')} at {sites}, with {form}.
      </p>
      {label && <Label label={label} rows={rows} />}
      {columns.length > 0 && (
        <div class="data-columns">
          <Table
            label="Columns"
            columns={['Column', 'Values'].map(nameColumn)}
            rows={columns
              .slice(0, MAX_COLUMNS)
              .map((column) => [column.name, <ColumnValues column={column} rows={rows} />])}
          />
        </div>
      )}
      {columns.length > MAX_COLUMNS && <p class="muted small">The CSV file has all the columns.</p>}
    </Card>
  );
}

export function DataSummary({ report: { data, sites, siteCount } }: { readonly report: FinalReport }) {
  if (data) return <PooledStatistics data={data} sites={pluralize(siteCount, 'site')} />;
  const rows = sites.flatMap(({ trainingRows }) => trainingRows ?? []);
  if (siteCount === 0 || rows.length < siteCount) return null;
  return (
    <Card title="Data">
      <p>
        {pluralize(total(rows), 'training row')} at {pluralize(siteCount, 'site')}. The sites pooled no statistics of
        them.
      </p>
    </Card>
  );
}
