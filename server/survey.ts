import { agree, type DataSchema } from '../datasets/schema.js';
import { classesOnly, type Described, pool } from '../datasets/statistics.js';
import { summarise } from '../datasets/summary.js';
import { cohortRules, readingOf } from '../methods/job.js';
import { SURVEY, Survey } from '../methods/survey/index.js';
import { MAX_SUMMANDS } from '../methods/survey/limbs.js';
import type { Tensors } from '../shared/tensor.js';
import { Asker } from './rounds/asker.js';
import { Journal } from './rounds/journal.js';
import { sumOf } from './rounds/summing.js';
import type { Run } from './run.js';
import { writeStatistics } from './storage/statistics-file.js';

/** As with any secure sum, a restart takes it up where it was: a second one over other sites would show the difference. */
async function inSecret(run: Run): Promise<Described> {
  const { checked, folder, openRound } = run.options;
  const layout = run.roster.sessions.find(({ description }) => description)?.description as Described;
  const survey = new Survey(checked.job, layout);
  const { task, sent } = survey.route;
  const members = run.roster.present.slice(0, MAX_SUMMANDS);
  const quorum = Math.min(cohortRules(checked.job).quorum, members.length);
  run.roster.enrol();
  const { values } = await sumOf({
    how: 'sum',
    route: survey.route,
    poll: { task: task.name, turn: SURVEY.turn, members, quorum, fields: task.request, values: {}, reply: sent },
    asker: new Asker(run.channel(), SURVEY.round),
    journal: new Journal(folder, run.roster, openRound ?? { round: SURVEY.round, cohort: [], entries: {}, charges: 0 }),
  });
  return survey.decode(values.sums as Tensors);
}

/** Pools the statistics of the sites that are there for round 1, and tells them the schema. */
export async function agreeOnSchema(run: Run): Promise<DataSchema> {
  const { checked, out } = run.options;
  await run.gather(1);
  const sites = checked.job.privacy.secureAggregation
    ? [await inSecret(run)]
    : run.roster.sessions.flatMap(({ description }) => (description as Described | undefined) ?? []);
  const pooled = pool(run.testDescription ? [...sites, classesOnly(run.testDescription)] : sites);
  const schema = agree(pooled, readingOf(checked.job));
  await writeStatistics(out, summarise(pooled, schema));
  run.adopt(schema);
  return schema;
}
