import { createTypeLookup, type ReadOptions } from '../datasets/read-options.js';
import type { Dataset } from '../datasets/rows.js';
import { type ColumnStatistics, computeStatistics, extractLayout } from '../datasets/statistics.js';
import { normalizeColumnName } from '../datasets/tables/cells.js';
import { IDENTIFIER_NOUNS } from '../datasets/tables/identifiers.js';
import { pluralize } from '../shared/format.js';
import { toPrintableLine } from '../shared/printable.js';
import { formatTable } from './format.js';

/** What a site would tell the server about one column of its file, before round 1. */
export interface ColumnDisclosure {
  readonly name: string;
  readonly role: 'label' | 'feature' | 'entity' | 'time' | 'left out';
  /** Whether the server learns that the site has a column of this name. */
  readonly nameLeaves: boolean;
  readonly statistics?: ColumnStatistics;
  readonly note?: string;
}

/**
 * Every column of a site's data, with the statistics that the client itself would compute. They cover all the training
 * rows. A site holds some of those out, and so may report fewer values.
 */
export function listColumnDisclosures(data: Dataset, options: ReadOptions, sharesStatistics: boolean) {
  const { train } = data;
  const description = sharesStatistics ? computeStatistics(data, options) : undefined;
  const { header = [], columns = [], label = 'label' } = extractLayout(train);
  const nameLeaves = sharesStatistics && train.kind === 'table';
  const typeOf = createTypeLookup(options);
  const labelColumn = { name: label, role: 'label', nameLeaves, statistics: description?.statistics.labels } as const;
  if (train.kind !== 'table') return [labelColumn];

  const features = new Map(columns.map((name, i) => [normalizeColumnName(name), i]));
  const reasons = new Map(description?.leftOut?.map(({ name, reason }) => [name, reason]));
  return train.header.flatMap((name, position): ColumnDisclosure | ColumnDisclosure[] => {
    const key = normalizeColumnName(name);
    const feature = features.get(key);
    const column = { name, nameLeaves: nameLeaves && header[position] === name };
    const reason = reasons.get(name);
    if (name === '') return [];
    // In a forecast the label's column is a feature too.
    if (name === train.label && feature !== undefined)
      return [labelColumn, { ...column, role: 'feature', statistics: description?.statistics.columns[feature] }];
    if (name === train.label) return labelColumn;
    if (key === normalizeColumnName(options.event ?? '')) return { ...column, role: 'label' };
    const flag = options.labelColumns?.find((each) => normalizeColumnName(each) === key);
    if (flag !== undefined) {
      const [, rows = 0] = labelColumn.statistics?.values.find(([value]) => value === flag) ?? [];
      return {
        ...column,
        role: 'label',
        note: sharesStatistics ? `that ${pluralize(rows, 'row')} have it` : undefined,
      };
    }
    if (feature === undefined && key === normalizeColumnName(options.window?.time ?? ''))
      return { ...column, role: 'time' };
    if (key === normalizeColumnName(options.entity ?? '')) return { ...column, role: 'entity' };
    if (feature === undefined) return { ...column, role: 'left out' };
    if (reason && reason !== 'absent')
      return { ...column, role: 'left out', note: `that it looks like ${IDENTIFIER_NOUNS[reason]}` };
    const note = typeOf(name) === 'text' ? 'no values, but the model learns from its hashed words' : undefined;
    return { ...column, role: 'feature', statistics: description?.statistics.columns[feature], note };
  });
}

function describeStatistics({ numbers, strings, words, mean, deviation, values }: ColumnStatistics): string[] {
  const round = (value: number) => Number(value.toPrecision(5));
  return [
    numbers > 0 ? `${pluralize(numbers, 'number')} with mean ${round(mean)} and deviation ${round(deviation)}` : '',
    words > 0 ? `${pluralize(strings, 'cell')} with ${pluralize(words, 'word')}` : '',
    values.map(([value, rows]) => `"${value}" (${rows})`).join(', '),
  ];
}

export function formatColumnDisclosures(columns: readonly ColumnDisclosure[]): string {
  const rows = columns.map(({ name, role, nameLeaves, statistics, note }) => {
    const parts = [nameLeaves ? 'its name' : '', ...(statistics ? describeStatistics(statistics) : []), note];
    return [name, role, parts.filter(Boolean).join('; ') || 'nothing'].map(toPrintableLine);
  });
  return formatTable([['column', 'role', 'what leaves before round 1'], ...rows], 'left');
}
