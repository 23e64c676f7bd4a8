import { z } from 'zod';
import { number, tensors } from '../../shared/fields.js';
import { add, subtract } from '../../shared/weights.js';
import { sharedEvaluation } from '../common/evaluation.js';
import { trainLocally } from '../common/training.js';
import { defineMethod, task } from '../contract.js';

/** McMahan et al., "Communication-Efficient Learning of Deep Networks from Decentralized Data", 2017. */
export default defineMethod({
  name: 'fedavg',
  version: 1,
  summary: 'Clients train the shared model; the server averages their changes by data size.',
  options: z.strictObject({}),

  create(setup) {
    const model = tensors(setup.model.tensors);
    const evaluation = sharedEvaluation(setup.model);

    const train = task({
      name: 'train',
      request: { weights: model },
      reply: { delta: model, loss: number() },
      async run({ weights }, client) {
        const trained = await trainLocally(setup, client, { weights });
        return {
          reply: { delta: subtract(trained.weights, weights), loss: trained.loss },
          weight: client.data.train.size,
        };
      },
    });

    return {
      tasks: [train, evaluation.task],
      initial: ({ weights }) => ({ weights }),
      async round({ weights }, federation) {
        const { delta, loss } = await federation.mean(train, { weights });
        federation.report({ trainLoss: loss });
        return { weights: add(weights, delta) };
      },
      evaluate: evaluation.report,
      model: ({ weights }) => weights,
    };
  },
});
