import { inputError } from '../../shared/errors.js';
import { hashText } from '../../shared/random/seeded.js';
import type { LabelledRows } from '../labelled-rows.js';
import type { Catalogue } from './catalogue.js';
import { isItemDescription, type RankingRecord, type Split } from './records.js';

/** A site's records, of every split: a test needs those before it, or the papers beside it. */
export interface RankingDataset extends LabelledRows {
  readonly kind: 'ranking';
  readonly records: readonly RankingRecord[];
  /** As much of it as lay beside the records. */
  readonly listed: Partial<Catalogue>;
}

/** The catalogue is the server's, so sites have nothing to agree on. */
export interface RankingSchema {
  readonly kind: 'ranking';
}

export interface RankingExamples {
  /** Of `train`. */
  readonly size: number;
  readonly train: readonly RankingRecord[];
  /** What the run is scored on. */
  readonly test: readonly RankingRecord[];
  readonly all: readonly RankingRecord[];
  /** Whether `test` is the validation split. */
  readonly validating: boolean;
}

/** Records with one owner stay together when a simulation deals them out. A paper or a product has none, and everyone gets it. */
export function getRecordOwner(record: RankingRecord): string | undefined {
  if (record.kind === 'impression') return record.user || record.where;
  if (record.kind === 'search') return record.document ?? record.question ?? record.paper;
  if (record.kind === 'post') return record.author || record.where;
  if (record.kind === 'listing') return `item ${record.item}`;
  return record.kind === 'fact' ? record.relation : undefined;
}

/** A label serves only to skew a simulation's clients: it is the category that was clicked, or else the record's group. */
export function createRankingDataset(
  source: string,
  records: readonly RankingRecord[],
  listed: RankingDataset['listed'] = {},
): RankingDataset {
  const categories = new Map(listed.items?.map(({ id, category }) => [id, category]));
  const getLabel = (record: RankingRecord) =>
    record.group ?? (record.kind === 'impression' ? categories.get(record.clicked[0]) : undefined) ?? '';
  const groups = records.some(({ group }) => group !== undefined) ? records.map(({ group = '' }) => group) : undefined;
  return { kind: 'ranking', source, records, listed, labels: records.map(getLabel), groups };
}

export const getSplit = (record: RankingRecord): Split | undefined =>
  isItemDescription(record) ? undefined : (record.split ?? 'train');

/** The latest times, or else whole owners by a hash, so that none crosses over as the data grows. Never everything. */
function selectHoldout(records: readonly RankingRecord[], fraction: number, targetSplit: Split): Set<RankingRecord> {
  const times = [...new Set(records.flatMap((record) => (record.kind === 'fact' ? (record.time ?? []) : [])))];
  const cutoffTime = times.sort((a, b) => b - a)[Math.round(fraction * times.length) - 1] ?? Infinity;
  const holdout = records.filter((record) =>
    record.kind === 'fact'
      ? (record.time ?? 0) >= cutoffTime
      : hashText(targetSplit + getRecordOwner(record)) < fraction * 2 ** 32,
  );
  return new Set(holdout.length < records.length ? holdout : []);
}

/** The records with a test split, and if it is wanted a validation split, unless they came with those. */
export function assignSplits(inputRecords: readonly RankingRecord[], fraction: number, validating: boolean) {
  const requiredSplits: Split[] = validating ? ['test', 'validation'] : ['test'];
  return requiredSplits.reduce((records, split) => {
    if (records.some((record) => getSplit(record) === split)) return records;
    const training = records.filter((record) => getSplit(record) === 'train');
    const holdout = selectHoldout(training, fraction, split);
    return records.map((record) => (holdout.has(record) ? { ...record, split } : record));
  }, inputRecords);
}

export function toRankingExamples({ records: all, source }: RankingDataset, validating: boolean): RankingExamples {
  const recordsInSplit = (split: Split) => all.filter((record) => getSplit(record) === split);
  const train = recordsInSplit('train');
  if (train.length === 0 && !all.some(({ kind }) => kind === 'listing'))
    throw inputError(`${source} leaves this client nothing to train on.`);
  return { size: train.length, train, test: recordsInSplit(validating ? 'validation' : 'test'), all, validating };
}
