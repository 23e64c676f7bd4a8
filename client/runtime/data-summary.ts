import { findAbsentNames } from '../../datasets/layouts.js';
import type { ClientStatistics, ColumnStatistics } from '../../datasets/statistics.js';
import { isUnnamedColumn } from '../../datasets/tables/column-roles.js';
import type { DataSummary, ReportedColumn } from '../sdk/types.js';

function summarizeColumn(name: string, { numbers, strings, values }: ColumnStatistics): ReportedColumn {
  return { name, moments: numbers > 0, wordCount: strings > 0, values: values.map(([value]) => value) };
}

/** Every name and value in what a client tells the server on joining. */
export function summarizeDescription({ label, columns = [], header, statistics }: ClientStatistics): DataSummary {
  const names = header?.filter((name) => !isUnnamedColumn(name));
  return {
    label: { ...summarizeColumn(label ?? '', statistics.labels), wordCount: false },
    columns: columns.map((name, i) => summarizeColumn(name, statistics.columns[i])),
    otherColumns: findAbsentNames(names, [...columns, label ?? '']),
  };
}
