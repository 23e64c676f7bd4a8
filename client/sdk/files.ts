import { bytesIn, fileOfBytes, type NamedBytes } from '../../datasets/file.js';
import { holdingsOf } from '../../datasets/ranking/holdings.js';
import { recordsIn } from '../../datasets/ranking/json-lines.js';
import type { AnyRows, Dataset } from '../../datasets/rows.js';
import { readTexts } from '../../datasets/texts.js';
import { domainOf, type Job, readingOf, trainsLanguage } from '../../methods/job.js';

/** A CSV or JSON file that is in memory, read as the job needs it. */
export async function readBytes(given: NamedBytes, job: Job): Promise<Dataset<AnyRows>> {
  const file = fileOfBytes(given);
  if (trainsLanguage(job)) return { train: readTexts(await bytesIn(file)) };
  if (domainOf(job) === 'ranking') return { train: holdingsOf(file.name, await recordsIn(file)) };
  const { formatOf, readTextTable } = await import('../../datasets/formats/detect.js');
  return { train: await readTextTable(file, await formatOf(file), readingOf(job)) };
}
