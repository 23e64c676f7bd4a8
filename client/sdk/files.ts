import { bytesIn, fileOfBytes, type NamedBytes } from '../../datasets/file.js';
import type { AnyRows, Dataset } from '../../datasets/rows.js';
import { readTexts } from '../../datasets/texts.js';
import { type Job, readingOf, trainsLanguage } from '../../methods/job.js';

/** A CSV or JSON file that is in memory, read as the job needs it. */
export async function readBytes(given: NamedBytes, job: Job): Promise<Dataset<AnyRows>> {
  const file = fileOfBytes(given);
  if (trainsLanguage(job)) return { train: readTexts(await bytesIn(file)) };
  const { formatOf, readTextTable } = await import('../../datasets/formats/detect.js');
  return { train: await readTextTable(file, await formatOf(file), readingOf(job)) };
}
