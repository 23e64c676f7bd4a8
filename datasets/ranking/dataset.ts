import { inputError } from '../../shared/errors.js';
import { hashText } from '../../shared/random/seeded.js';
import type { LabelledRows } from '../rows-interface.js';
import type { Catalogue } from './catalogue.js';
import { isItemDescription, type RankingRecord, type Split } from './records.js';

/** A client's records. All splits are kept together, because a test query needs earlier facts, or the papers to search. */
export interface RankingDataset extends LabelledRows {
  readonly kind: 'ranking';
  readonly records: readonly RankingRecord[];
  /** The parts of the catalogue that the dataset's files list. */
  readonly listed: Partial<Catalogue>;
  /** Whether the records are the clicks of an interaction log, with each user's in time order. */
  readonly isLog?: boolean;
}

/** The server supplies the catalogue, so there is no schema for clients to agree on. */
export interface RankingSchema {
  readonly kind: 'ranking';
}

/** A client's records by split, as a ranker receives them. */
export interface RankingExamples {
  /** The number of training records. */
  readonly size: number;
  readonly train: readonly RankingRecord[];
  /** The records to evaluate on. */
  readonly test: readonly RankingRecord[];
  /** The records of every split, and those that have none, such as papers and products. */
  readonly all: readonly RankingRecord[];
  /** Whether `test` is the validation split. */
  readonly validating: boolean;
}

/**
 * The key that keeps related records together, in one client of a simulation and in one split. A paper or a product has
 * no owner, and every client gets it.
 */
export function getRecordOwner(record: RankingRecord): string | undefined {
  if (record.kind === 'impression') return record.user || record.where;
  if (record.kind === 'search') return record.document ?? record.question ?? record.paper;
  if (record.kind === 'post') return record.author || record.where;
  if (record.kind === 'listing') return `item ${record.item}`;
  return record.kind === 'fact' ? record.relation : undefined;
}

/** Labels serve only for non-IID partitions. A record's label is its group, or else the category that was clicked. */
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

/**
 * Holds out the facts with the latest times. Other records are held out by a hash of their owner, so that none changes
 * split as the data grows. If that would hold out everything, nothing is held out.
 */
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

/** Moves a `fraction` of the training records to the test split, and to validation if asked, where those are empty. */
export function assignSplits(
  inputRecords: readonly RankingRecord[],
  fraction: number,
  validating: boolean,
  validationFraction = fraction,
) {
  const requiredSplits: Split[] = validating ? ['test', 'validation'] : ['test'];
  let records = inputRecords;
  for (const split of requiredSplits) {
    if (records.some((record) => getSplit(record) === split)) continue;
    const training = records.filter((record) => getSplit(record) === 'train');
    const holdout = selectHoldout(training, split === 'test' ? fraction : validationFraction, split);
    records = records.map((record) => (holdout.has(record) ? { ...record, split } : record));
  }
  return records;
}

export function toRankingExamples({ records: all, source }: RankingDataset, validating: boolean): RankingExamples {
  const recordsInSplit = (split: Split) => all.filter((record) => getSplit(record) === split);
  const train = recordsInSplit('train');
  if (train.length === 0 && !all.some(({ kind }) => kind === 'listing'))
    throw inputError(`${source} leaves this client nothing to train on.`);
  return { size: train.length, train, test: recordsInSplit(validating ? 'validation' : 'test'), all, validating };
}
