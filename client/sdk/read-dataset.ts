import { inMemoryFile, type NamedBytes, withEncoding } from '../../datasets/data-file.js';
import type { AnyRows, Dataset } from '../../datasets/rows.js';
import { getJobAdapter } from '../../domains/index.js';
import { type DataContext, getSiteRecordFields } from '../../jobs/data-reading-context.js';
import { sha256 } from '../../shared/digest.js';

/** A file that is in memory, read as the job needs it. */
export async function readDatasetFromBytes(
  file: NamedBytes,
  context: DataContext,
): Promise<Dataset<AnyRows> & { digest: string }> {
  const { job } = context;
  const train = await getJobAdapter(job).readFile(
    withEncoding(inMemoryFile(file), job.data.encoding),
    job,
    getSiteRecordFields(context),
  );
  return { train, digest: await sha256(file.bytes) };
}
