import { buildSchema, type DataSchema } from '../../datasets/schema.js';
import { type ClientStatistics, keepOnlyClasses, mergeStatistics } from '../../datasets/statistics.js';
import { summarizeData } from '../../datasets/summary.js';
import { getReadOptions, resolveCohortRules } from '../../federation/job.js';
import { MAX_SUMMANDS } from '../../federation/statistics/multiword.js';
import { SecureStatistics, STATISTICS_TASK } from '../../federation/statistics/secure-statistics.js';
import type { Tensors } from '../../shared/tensor/tensor.js';
import { aggregate } from '../rounds/aggregate.js';
import { RoundJournal } from '../rounds/journal.js';
import { TaskDispatcher } from '../rounds/task-dispatcher.js';
import { writeStatistics } from '../storage/statistics-file.js';
import type { Run } from './run.js';

/** As with any secure sum, a restart takes it up where it was: a second one over other sites would show the difference. */
async function sumStatisticsSecurely(run: Run): Promise<ClientStatistics> {
  const { checked, folder, openRound } = run.options;
  const layout = run.roster.sessions.find(({ description }) => description)?.description as ClientStatistics;
  const secureStatistics = new SecureStatistics(checked.job, layout);
  const { task, sent } = secureStatistics.pipeline;
  const members = run.roster.present.slice(0, MAX_SUMMANDS);
  const quorum = Math.min(resolveCohortRules(checked.job).quorum, members.length);
  run.roster.enrol();
  const { values } = await aggregate({
    how: 'sum',
    pipeline: secureStatistics.pipeline,
    poll: {
      task: task.name,
      turn: STATISTICS_TASK.turn,
      members,
      quorum,
      fields: task.request,
      values: {},
      reply: sent,
    },
    dispatcher: new TaskDispatcher(run.createDispatchContext(), STATISTICS_TASK.round),
    journal: new RoundJournal(
      folder,
      run.roster,
      openRound ?? { round: STATISTICS_TASK.round, cohort: [], entries: {}, charges: 0 },
    ),
  });
  return secureStatistics.decode(values.sums as Tensors);
}

/** Pools the statistics of the sites that are there for round 1, and tells them the schema. */
export async function agreeOnSchema(run: Run): Promise<DataSchema> {
  const { checked, out } = run.options;
  await run.waitForClients(1);
  const siteStatistics = checked.job.privacy.secureAggregation
    ? [await sumStatisticsSecurely(run)]
    : run.roster.sessions.flatMap(({ description }) => (description as ClientStatistics | undefined) ?? []);
  const pooled = mergeStatistics(
    run.testDescription ? [...siteStatistics, keepOnlyClasses(run.testDescription)] : siteStatistics,
  );
  const schema = buildSchema(pooled, getReadOptions(checked.job));
  await writeStatistics(out, summarizeData(pooled, schema));
  run.setSchema(schema);
  return schema;
}
