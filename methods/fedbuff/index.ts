import * as z from 'zod';
import { trainable } from '../../models/layer.js';
import { mean } from '../../shared/records.js';
import { SettingError } from '../../shared/settings.js';
import { add, moved, scale, withRole, zerosLike } from '../../shared/weights.js';
import { changeTask } from '../common/averaging.js';
import { sharedEvaluation } from '../common/evaluation.js';
import { checkSupervised } from '../common/supervised.js';
import { defineMethod } from '../contract.js';
import { cohortRules } from '../job.js';

const USUAL_BUFFER = 10;

/** Nguyen et al., "Federated Learning with Buffered Asynchronous Aggregation", 2022. */
export default defineMethod({
  name: 'fedbuff',
  version: 1,
  summary: 'Asynchronous FedAvg: a round takes the next few changes, and slow clients join a later one.',
  trains: 'any',
  options: z.strictObject({
    /** Replies in a round. By default 10, or half of `clients.perRound` if that is fewer. */
    buffer: z.int().positive().optional(),
    lr: z.number().positive().max(1e6).default(1),
    maxStaleness: z.int().min(0).default(20),
  }),

  create(setup) {
    const { perRound } = cohortRules(setup.job);
    const { buffer: size = Math.min(USUAL_BUFFER, Math.ceil(perRound / 2)), lr, maxStaleness } = setup.options;
    if (size > perRound)
      throw new SettingError(
        ['method', 'buffer'],
        `${size} is more than the ${perRound} clients that train at a time.`,
      );
    const train = { ...changeTask(setup), release: 'buffer' } as const;
    const evaluation = sharedEvaluation(setup.model);

    return {
      tasks: [train, evaluation.task],
      checkData: checkSupervised,
      initial: ({ weights }) => ({ weights }),
      async round({ weights }, federation) {
        let sum = zerosLike(weights);
        const [losses, ages]: number[][] = [[], []];
        for await (const { values, staleness } of await federation.buffer(train, { weights }, { size, maxStaleness })) {
          const { delta, loss } = values;
          sum = add(sum, { ...scale(delta, (1 + staleness) ** -0.5), ...withRole(delta, 'counter') });
          losses.push(loss);
          ages.push(staleness);
        }
        federation.report({ trainLoss: mean(losses), staleness: mean(ages) });
        // Statistics and counters are averaged, never stepped.
        return { weights: moved(weights, { ...scale(sum, 1 / size), ...scale(trainable(sum), lr / size) }) };
      },
      evaluate: evaluation.report,
      model: ({ weights }) => weights,
    };
  },
});
