import { listTaskWarnings } from '../../datasets/column-warnings.js';
import { findAbsentNames, mergeLayouts } from '../../datasets/layouts.js';
import { summarizeData } from '../../datasets/pooled-column-summary.js';
import { buildSchema, type DataSchema } from '../../datasets/schema.js';
import { type ClientStatistics, keepOnlyClasses, mergeStatistics } from '../../datasets/statistics.js';
import { quoteNames } from '../../datasets/tables/contract-check.js';
import { addBalancedWeights } from '../../domains/classification/job-loss.js';
import { getReadOptions } from '../../federation/job.js';
import { SecureStatistics, STATISTICS_TASK } from '../../federation/statistics/secure-statistics.js';
import { CoveyError, inputError } from '../../shared/errors.js';
import { toPrintable } from '../../shared/printable.js';
import type { Tensors } from '../../shared/tensor/tensor.js';
import { aggregate } from '../rounds/aggregate.js';
import type { RoundAttempt } from '../rounds/round-attempt.js';
import { writeStatistics } from '../storage/statistics-file.js';
import { RoundScheduler } from './round-scheduler.js';
import type { Run } from './run.js';

/** The descriptions of the sites that are here. The operator is told which sites cost the run which columns. */
function listDescriptions({ roster, reports, siteLayouts }: Run): ClientStatistics[] {
  const conflict = siteLayouts.describeConflict();
  if (conflict) throw inputError(conflict);
  const descriptions = roster.sessions.flatMap(
    ({ description }) => (description as ClientStatistics | undefined) ?? [],
  );
  const { columns, leftOut = [] } = mergeLayouts(descriptions);
  const absent = findAbsentNames(
    leftOut.map(({ name }) => name),
    columns,
  );
  if (columns?.length === 0) throw inputError('No column is at every site. Declare the columns in data.features.');
  for (const { clients, description } of absent.length > 0 ? roster.sessions : []) {
    const missing = findAbsentNames(absent, description?.columns);
    if (missing.length > 0)
      reports.warnOnce(clients[0], `${clients[0]} lacks ${toPrintable(quoteNames(missing))}, which other sites have.`);
  }
  return descriptions;
}

/** As with any secure sum, a restart resumes it: a second sum over other sites would show the difference. */
async function sumStatisticsSecurely(run: Run, attempt: RoundAttempt): Promise<ClientStatistics> {
  const { cohort: members, quorum, dispatcher, journal, waitRules } = attempt;
  const descriptions = listDescriptions(run);
  const layout = mergeLayouts(descriptions);
  const secureStatistics = new SecureStatistics(run.job, layout);
  const { pipeline } = secureStatistics;
  const columnsDiffer = descriptions.some(({ columns }) => columns?.length !== layout.columns?.length);
  const rules = { members, quorum: Math.min(quorum, members.length), waitRule: waitRules.training };
  const request = { ...secureStatistics.buildRequest(columnsDiffer), turn: STATISTICS_TASK.turn, ...rules };
  const { values } = await aggregate(request, { how: 'sum', pipeline, dispatcher, journal });
  return secureStatistics.decode(values.sums as Tensors);
}

async function gatherStatistics(run: Run): Promise<ClientStatistics[]> {
  const scheduler = new RoundScheduler(run, STATISTICS_TASK.round);
  if (run.job.privacy.secureAggregation)
    return [await scheduler.attemptUntilDone((attempt) => sumStatisticsSecurely(run, attempt))];
  await scheduler.waitForOpening();
  return listDescriptions(run);
}

/**
 * Pools the statistics of the sites that are there for round 1, builds the schema and the method from them, and tells the
 * sites.
 */
export async function agreeOnSchema(run: Run): Promise<DataSchema> {
  try {
    const statistics = await gatherStatistics(run);
    if (run.testDescription) statistics.push(keepOnlyClasses(run.testDescription));
    const pooled = mergeStatistics(statistics);
    const options = getReadOptions(run.job);
    const schema = addBalancedWeights(run.job, buildSchema(pooled, options), pooled);
    for (const message of listTaskWarnings(pooled, schema, options)) run.warn(message);
    // The statistics are worth seeing even if the job turns out not to suit them.
    await writeStatistics(run.folder.path, summarizeData(pooled, schema));
    run.inputs.buildMethod(schema);
    run.setSchema(schema);
    return schema;
  } catch (error) {
    // The remedy is to change a site's data or the job, and a stored sum of the statistics would outlast either.
    if (error instanceof CoveyError && error.code === 'input') run.record = { ...run.record, isDiscarded: true };
    throw error;
  }
}
