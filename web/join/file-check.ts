import { toReadFile } from '../../client/sdk/data-feeder.js';
import { readDatasetFromBytes } from '../../client/sdk/read-dataset.js';
import type { FileLike, FolderLike } from '../../client/sdk/types.js';
import { conformToFeatures } from '../../datasets/description-check.js';
import { findLayoutConflict, findLayoutMismatch } from '../../datasets/layouts.js';
import { findSchemaMismatch, findUnknownLabels } from '../../datasets/schema.js';
import type { ClientStatistics } from '../../datasets/statistics.js';
import { quoteNames } from '../../datasets/tables/contract-check.js';
import { isContactDetail } from '../../datasets/tables/identifiers.js';
import { getJobAdapter, listSiteWarnings } from '../../domains/index.js';
import type { JobPreview } from '../../federation/invitation-preview.js';
import { getReadOptions } from '../../federation/job.js';
import { resolveJob } from '../../jobs/resolve.js';
import { inputError } from '../../shared/errors.js';

/** Labels leave the device as they are. Throws if they look like those of a wrong file, and otherwise gives warnings. */
function checkLabels(name: string, { label, statistics }: ClientStatistics, { schema, request }: JobPreview): string[] {
  const labels = statistics.labels.values.map(([value]) => value);
  const unknown = schema ? findUnknownLabels(labels, schema) : labels;
  const place = label ? `the column "${label}"` : 'the names of the folders';
  if (!request?.classes && labels.some(isContactDetail))
    throw inputError(`${name} has contact details in ${place}, which the model is to predict.`);
  if (!schema || unknown.length === 0) return [];
  const expected = `The model chooses among ${quoteNames(schema.classes)}`;
  if (unknown.length === labels.length || unknown.some(isContactDetail))
    throw inputError(`${name} has ${quoteNames(unknown)} in ${place}. ${expected}.`);
  return [`${expected}, so your examples of ${quoteNames(unknown)} will not be used.`];
}

/** Throws where the server would refuse the data, and otherwise gives warnings. */
function checkLayout(name: string, description: ClientStatistics, { schema, layout, isLayoutSettled }: JobPreview) {
  const refuse = (problem: string) => inputError(`${name} does not fit the job: ${problem}.`);
  const mismatch = schema && findSchemaMismatch(description, schema, { skipsUnknownLabels: true });
  if (mismatch) throw refuse(mismatch);
  const conflict = layout && findLayoutConflict(description, layout);
  if (conflict && isLayoutSettled) throw refuse(conflict);
  const difference = layout && findLayoutMismatch(description, layout);
  return difference ? [`${name} differs from the data of those who have joined so far: ${difference}.`] : [];
}

/** Reads a person's data as the job would, with no call to the server. Throws if it does not fit, and otherwise gives warnings. */
export async function checkData(data: FileLike | FolderLike, preview: JobPreview): Promise<string[]> {
  const resolved = await resolveJob(JSON.parse(preview.jobJson));
  const { job } = resolved;
  const source = await toReadFile(data);
  const dataset = await readDatasetFromBytes(source, resolved);
  const warnings = listSiteWarnings(job, dataset);
  const statistics = getJobAdapter(job).computeStatistics?.(job, dataset);
  if (!statistics) return warnings;
  const description = { ...statistics, ...conformToFeatures(statistics, getReadOptions(job)) } as ClientStatistics;
  return [
    ...checkLayout(source.name, description, preview),
    ...checkLabels(source.name, description, preview),
    ...warnings,
  ];
}
