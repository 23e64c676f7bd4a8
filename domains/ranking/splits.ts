import { assignSplits, getSplit, type RankingDataset, type RankingExamples } from '../../datasets/ranking/dataset.js';
import type { Split } from '../../datasets/ranking/records.js';
import { subsetRows } from '../../datasets/rows.js';
import type { Job } from '../../federation/job.js';
import { range } from '../../shared/math.js';
import { SeededRandom } from '../../shared/random/seeded.js';

/** Assigns each record to the split that the job trains or scores it in. */
export const applyJobSplits = ({ data, evaluate }: Job, dataset: RankingDataset): RankingDataset => ({
  ...dataset,
  records: assignSplits(
    dataset.records,
    data.testFraction,
    evaluate.on === 'validation' || data.validationFraction !== undefined,
    data.validationFraction,
  ),
});

/** The same examples, to be scored on their validation records. */
export const selectValidationRecords = (examples: RankingExamples): RankingExamples => ({
  ...examples,
  test: examples.all.filter((record) => getSplit(record) === 'validation'),
  validating: true,
});

/** Drops records at random until each split is within `data.trainRows` or `data.testRows`. */
export function applyRowLimits({ seed, data }: Job, dataset: RankingDataset): RankingDataset {
  const rows = new SeededRandom(seed, 'trainRows').shuffled(range(dataset.records.length));
  const rowsOverLimit = (split: Split, limit?: number) =>
    limit ? rows.filter((row) => getSplit(dataset.records[row]) === split).slice(limit) : [];
  const dropped = new Set([
    ...rowsOverLimit('train', data.trainRows),
    ...rowsOverLimit('validation', data.testRows),
    ...rowsOverLimit('test', data.testRows),
  ]);
  return subsetRows(
    dataset,
    range(rows.length).filter((row) => !dropped.has(row)),
  );
}
