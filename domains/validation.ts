import type { RankingExamples } from '../datasets/ranking/dataset.js';
import { type AnyRows, type Dataset, holdOut } from '../datasets/rows.js';
import type { Client, Domain, Task, TaskSpec } from '../federation/contract.js';
import type { Job } from '../federation/job.js';
import { SeededRandom } from '../shared/random/seeded.js';
import { getJobAdapter } from './index.js';
import { selectValidationRecords } from './ranking/splits.js';

/** Sets aside the job's `data.validationFraction` of the training rows: of one client's, or of a whole simulation's. */
export function holdOutValidationRows(job: Job, data: Dataset<AnyRows>, clientId = ''): Dataset<AnyRows> {
  const fraction = job.data.validationFraction;
  if (!fraction || getJobAdapter(job).hasOwnSplits) return data;
  const random = new SeededRandom(job.seed, clientId, 'validationFraction');
  const { train, test: validation } = holdOut({ train: data.train }, fraction, random);
  return { ...data, train, validation };
}

/** The same client, with its validation rows where its test rows were. */
function switchToValidation(client: Client<unknown, Domain>): Client<unknown, Domain> {
  const { train, validation } = client.data;
  const isRanking = client.model.kind === 'ranking';
  return {
    ...client,
    data: isRanking ? { train: selectValidationRecords(train as RankingExamples) } : { train, test: validation },
  };
}

/** A task that scores test rows, under the name by which it scores validation rows. */
export const renameForValidation = <Spec extends TaskSpec>(task: Spec): Spec => ({
  ...task,
  name: `${task.name}-validation`,
  plainTask: task.plainTask && `${task.plainTask}-validation`,
});

/** If the job has validation rows, a copy of each task that releases scores. So a method needs no code for validation. */
export function createValidationTasks(job: Job, tasks: readonly Task[]): Task[] {
  if (!job.data.validationFraction) return [];
  return tasks
    .filter(({ release }) => release === 'scores')
    .map((task) => ({
      ...renameForValidation(task),
      run: (request, client) => task.run(request, switchToValidation(client)),
    }));
}
