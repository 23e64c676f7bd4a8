import * as z from 'zod';
import { trainable } from '../../models/index.js';
import {
  add,
  applyDelta,
  checkSupervisedData,
  defineMethod,
  filterByRole,
  localUpdateTask,
  mean,
  resolveCohortRules,
  SettingError,
  scale,
  sharedEvaluation,
  zerosLike,
} from '../index.js';

const DEFAULT_BUFFER_SIZE = 10;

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
    /** A client that has worked for more rounds than this starts again from the current model. */
    maxStaleness: z.int().min(0).default(20),
  }),

  create(setup) {
    const { perRound } = resolveCohortRules(setup.job);
    const { buffer: size = Math.min(DEFAULT_BUFFER_SIZE, Math.ceil(perRound / 2)), lr, maxStaleness } = setup.options;
    if (size > perRound)
      throw new SettingError(
        ['method', 'buffer'],
        `${size} is more than the ${perRound} clients that train at a time.`,
      );
    const train = { ...localUpdateTask(setup), release: 'buffer' } as const;
    const evaluation = sharedEvaluation(setup.model);

    return {
      tasks: [train, evaluation.task],
      checkData: checkSupervisedData,
      initial: ({ weights }) => ({ weights }),
      async round({ weights }, federation) {
        let deltaSum = zerosLike(weights);
        const losses: number[] = [];
        const stalenesses: number[] = [];
        for await (const { values, staleness } of await federation.buffer(train, { weights }, { size, maxStaleness })) {
          const { delta, loss } = values;
          // A stale change counts for less. Counters are integers, and are not discounted.
          const discounted = { ...scale(delta, (1 + staleness) ** -0.5), ...filterByRole(delta, 'counter') };
          deltaSum = add(deltaSum, discounted);
          losses.push(loss);
          stalenesses.push(staleness);
        }
        federation.report({ trainLoss: mean(losses), staleness: mean(stalenesses) });
        // Statistics and counters are averaged, never stepped.
        return {
          weights: applyDelta(weights, { ...scale(deltaSum, 1 / size), ...scale(trainable(deltaSum), lr / size) }),
        };
      },
      evaluate: evaluation.report,
      model: ({ weights }) => weights,
    };
  },
});
