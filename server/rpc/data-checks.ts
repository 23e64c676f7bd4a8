import { conformToFeatures, findContractMismatch } from '../../datasets/description-check.js';
import { findAbsentNames, findLayoutMismatch } from '../../datasets/layouts.js';
import { type DataDescription, parseDescription } from '../../datasets/statistics.js';
import { quoteNames } from '../../datasets/tables/contract-check.js';
import { getJobAdapter } from '../../domains/index.js';
import { getReadOptions } from '../../federation/job.js';
import type { JoinRequest } from '../../protos/messages.js';
import { toPrintable } from '../../shared/printable.js';
import type { TensorSpecs } from '../../shared/tensor/tensor.js';
import type { Run } from '../run/run.js';
import type { SiteLayout } from '../run/site-layouts.js';
import { StatusError } from '../transport/status-error.js';
import { checkTensors } from './tensor-checks.js';

export interface CheckedData {
  readonly description?: DataDescription;
  /** Set if the other sites are all that the data can be held against. */
  readonly layout?: SiteLayout;
  /** The site of an external model describes these in place of its data. */
  readonly tensors?: TensorSpecs;
}

/** Throws unless a joining client's data fits the schema or, until there is one, the job and the other sites. */
export function checkData(run: Run, { descriptionJson, report }: JoinRequest, clients: string[]): CheckedData {
  const { schema, job, testDescription } = run;
  const { findMismatch, isRunBySites } = getJobAdapter(job);
  if (isRunBySites) return { tensors: checkTensors(run, descriptionJson, clients) };
  if (schema && !(findMismatch && descriptionJson)) return {};
  const sent = parseDescription(descriptionJson);
  if (!sent) throw new StatusError('INVALID_ARGUMENT', 'The description of the data is missing or malformed.');
  const needsStatistics = !schema && !job.privacy.secureAggregation;
  if (sent.statistics ? sent.statistics.rows === 0 : needsStatistics)
    throw new StatusError('INVALID_ARGUMENT', 'The data has no rows.');
  const refuseIf = (problem: string | undefined) => {
    if (problem) throw new StatusError('INVALID_ARGUMENT', `This client's data does not fit the run: ${problem}.`);
  };
  const options = getReadOptions(job);
  refuseIf(findContractMismatch(sent, options));
  const description = conformToFeatures(sent, options);
  // Only clients from before there were reports send none.
  const isCurrent = report !== null;

  if (schema) {
    refuseIf(findMismatch?.(description, schema, { skipsUnknownLabels: isCurrent }));
    const known =
      'columns' in schema ? [...(schema.columns ?? []).map(({ name }) => name), ...(schema.unused ?? [])] : [];
    const extra = findAbsentNames(description.columns, known);
    if (extra.length > 0)
      run.reports.warnOnce(
        clients[0],
        `${clients[0]} has columns that the run does not use: ${toPrintable(quoteNames(extra))}.`,
      );
    return { description };
  }
  const needsSameColumns = !isCurrent && job.privacy.secureAggregation !== undefined;
  const layout = { ...description, needsSameColumns };
  refuseIf(testDescription && findLayoutMismatch(description, testDescription));
  refuseIf(run.siteLayouts.findRefusal(layout, clients));
  return { description, layout };
}
