import { inMemoryFile, type NamedBytes, readDataBytes } from '../../datasets/data-file.js';
import { createRankingDataset } from '../../datasets/ranking/dataset.js';
import { readRecordFile } from '../../datasets/ranking/json-lines.js';
import type { AnyRows, Dataset } from '../../datasets/rows.js';
import { readTexts } from '../../datasets/text-records.js';
import { getJobDomain, getReadOptions, type Job, trainsLanguage } from '../../federation/job.js';

/** A CSV or JSON file that is in memory, read as the job needs it. */
export async function readDatasetFromBytes(namedBytes: NamedBytes, job: Job): Promise<Dataset<AnyRows>> {
  const file = inMemoryFile(namedBytes);
  if (trainsLanguage(job)) return { train: readTexts(await readDataBytes(file)) };
  if (getJobDomain(job) === 'ranking') return { train: createRankingDataset(file.name, await readRecordFile(file)) };
  const { detectFormat, readTextTable } = await import('../../datasets/formats/detect.js');
  return { train: await readTextTable(file, await detectFormat(file), getReadOptions(job)) };
}
