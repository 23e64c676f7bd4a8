import { getModelAdapter } from '../domains/index.js';
import type { Domain, Method, Setup, Task } from '../federation/contract.js';
import { isSummable } from '../federation/fields.js';
import { computeDpSgdEpsilon, type DpSgdPlan } from '../federation/privacy/dp-sgd.js';
import { pickBy } from '../shared/objects.js';
import { SettingError } from '../shared/settings.js';

type AnyMethod = Method<unknown, unknown, Domain>;

const isSummed = ({ release, reply }: Task) => (release ? release === 'sum' : Object.values(reply).every(isSummable));

/** Throws unless the method has one task that DP-SGD covers, beside those that only score. */
function requireTrainingTask({ tasks }: AnyMethod, { job }: Setup<unknown, Domain>): Task {
  const needed = tasks.filter(({ release }) => release !== 'scores');
  const refuse = (problem: string) =>
    new SettingError(
      ['privacy', 'dp', 'unit'],
      `"${job.method.name}" ${problem}. Use a method that averages trained weights, such as fedavg.`,
    );
  for (const task of needed) {
    if (!task.trainsOnly)
      throw refuse(`computes its "${task.name}" reply from the data by other means than DP-SGD, so no noise covers it`);
    if (!isSummed(task)) throw refuse(`does not sum "${task.name}" in rounds, and the budget is counted in those`);
  }
  if (needed.length !== 1) throw refuse(`trains ${needed.length} times in a round, and the budget is for once`);
  return needed[0];
}

/** The same task on sealed examples, with a weight of 1 and without its metrics. */
function sealTask(task: Task, plan: DpSgdPlan): Task {
  const reply = pickBy(task.reply, ({ metric }) => !metric);
  return {
    ...task,
    reply,
    weightedByRows: false,
    async run(request, client) {
      const train = getModelAdapter(client.model).sealExamples?.(client.data.train, plan, client.warn);
      const result = await task.run(request, { ...client, data: { train: train as Domain['data'] } });
      return { reply: pickBy(result.reply, (_, field) => field in reply), weight: 1, state: result.state };
    },
  };
}

/**
 * The method as it runs under `privacy.dp.unit`. Its replies are private when they leave the handler, so the server adds
 * them up as any others. Each round reports the epsilon of a site that has trained in every round.
 */
export function withDpSgd(method: AnyMethod, setup: Setup<unknown, Domain>, plan: DpSgdPlan): AnyMethod {
  const training = requireTrainingTask(method, setup);
  return {
    ...method,
    tasks: method.tasks.map((task) => (task === training ? sealTask(task, plan) : task)),
    round(state, federation) {
      federation.report({
        epsilon: computeDpSgdEpsilon(plan, federation.round),
        noiseMultiplier: plan.noiseMultiplier,
      });
      return method.round(state, federation);
    },
  };
}
