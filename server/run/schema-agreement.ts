import { summarizeData } from '../../datasets/pooled-column-summary.js';
import { buildSchema, type DataSchema } from '../../datasets/schema.js';
import { type ClientStatistics, keepOnlyClasses, mergeStatistics } from '../../datasets/statistics.js';
import { getReadOptions, resolveCohortRules } from '../../federation/job.js';
import { MAX_SUMMANDS } from '../../federation/statistics/multiword-integers.js';
import { SecureStatistics, STATISTICS_TASK } from '../../federation/statistics/secure-statistics.js';
import type { Tensors } from '../../shared/tensor/tensor.js';
import { aggregate } from '../rounds/aggregate.js';
import { RoundJournal } from '../rounds/round-journal.js';
import { TaskDispatcher } from '../rounds/task-dispatcher.js';
import { writeStatistics } from '../storage/statistics-file.js';
import type { Run } from './run.js';
import { waitForClients } from './wait-for-clients.js';

/** As with any secure sum, a restart resumes it: a second sum over other sites would show the difference. */
async function sumStatisticsSecurely(run: Run): Promise<ClientStatistics> {
  const { job, roster } = run;
  const { round, turn } = STATISTICS_TASK;
  const layout = roster.sessions.find(({ description }) => description)?.description as ClientStatistics;
  const secureStatistics = new SecureStatistics(job, layout);
  const { pipeline } = secureStatistics;
  const members = roster.present.slice(0, MAX_SUMMANDS);
  const quorum = Math.min(resolveCohortRules(job).quorum, members.length);
  roster.enrol();
  const openRound = run.stored.openRound ?? { round, cohort: [], entries: {}, charges: 0 };
  const journal = new RoundJournal(run.folder, roster, openRound);
  const dispatcher = new TaskDispatcher(run.createDispatchContext(), round);
  const request = { task: pipeline.task.name, turn, members, quorum, fields: pipeline.task.request, values: {} };
  const { values } = await aggregate(request, { how: 'sum', pipeline, dispatcher, journal });
  return secureStatistics.decode(values.sums as Tensors);
}

/** Pools the statistics of the sites that are there for round 1, builds the schema from them, and tells the sites. */
export async function agreeOnSchema(run: Run): Promise<DataSchema> {
  await waitForClients(run, 1);
  const statistics = run.job.privacy.secureAggregation
    ? [await sumStatisticsSecurely(run)]
    : run.roster.sessions.flatMap(({ description }) => (description as ClientStatistics | undefined) ?? []);
  if (run.testDescription) statistics.push(keepOnlyClasses(run.testDescription));
  const pooled = mergeStatistics(statistics);
  const schema = buildSchema(pooled, getReadOptions(run.job));
  await writeStatistics(run.folder.path, summarizeData(pooled, schema));
  run.setSchema(schema);
  return schema;
}
