import { inMemoryFile, withEncoding } from '../../datasets/data-file.js';
import type { AnyRows, Dataset } from '../../datasets/rows.js';
import { getJobAdapter } from '../../domains/index.js';
import { getReadOptions } from '../../federation/job.js';
import { type DataContext, getSiteRecordFields } from '../../jobs/data-reading-context.js';
import { sha256 } from '../../shared/digest.js';
import { inputError } from '../../shared/errors.js';
import type { ReadFile } from './worker-messages.js';

/** A file that is in memory, or a folder of images in a browser, read as the job needs it. */
export async function readDatasetFromBytes(
  file: ReadFile,
  context: DataContext,
): Promise<Dataset<AnyRows> & { digest: string }> {
  const { job } = context;
  if ('files' in file) {
    if (getJobAdapter(job).fixedSchema)
      throw inputError(`The job reads one file of records, and ${file.name} is a folder.`);
    return (await import('../../datasets/images/image-folder.js')).readImageFolder(file, getReadOptions(job));
  }
  const train = await getJobAdapter(job).readFile(
    withEncoding(inMemoryFile(file), job.data.encoding),
    job,
    getSiteRecordFields(context),
  );
  return { train, digest: await sha256(file.bytes) };
}
