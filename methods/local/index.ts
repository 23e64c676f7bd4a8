import * as z from 'zod';
import { metric, tensors } from '../../shared/fields.js';
import { ownEvaluation } from '../common/evaluation.js';
import { checkSupervised, learnLocally } from '../common/supervised.js';
import type { Fitted } from '../common/training.js';
import { type Client, type Domain, defineMethod, task } from '../contract.js';

type Kept = Pick<Fitted, 'weights' | 'optimizerState' | 'memory' | 'pinned'>;

export default defineMethod({
  name: 'local',
  version: 1,
  summary: 'The lower bound: each client trains alone, and only its scores leave it.',
  trains: 'any',
  options: z.strictObject({}),

  create(setup) {
    const evaluation = ownEvaluation(setup.model, {}, (_, kept: Kept) => kept.weights);

    // The request is the same in every round, so a client downloads it once.
    const train = task({
      name: 'train',
      request: { start: tensors(setup.model.tensors) },
      reply: { loss: metric() },
      async run({ start }, client: Client<Kept, Domain>) {
        const { weights, optimizerState, memory, pinned, loss } = await learnLocally(
          setup,
          client,
          client.state ?? { weights: start },
        );
        return { reply: { loss }, weight: client.data.train.size, state: { weights, optimizerState, memory, pinned } };
      },
    });

    return {
      tasks: [train, evaluation.task],
      checkData: checkSupervised,
      initial: ({ weights }) => ({ start: weights }),
      async round(state, federation) {
        federation.report({ trainLoss: (await federation.mean(train, state)).loss });
        return state;
      },
      evaluate: (_, federation) => evaluation.report(federation, {}),
      personalModel: (kept: Kept) => ({ weights: kept.weights }),
    };
  },
});
