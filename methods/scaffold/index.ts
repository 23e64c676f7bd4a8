import * as z from 'zod';
import { trainable } from '../../models/layer.js';
import { metric, tensors } from '../../shared/fields.js';
import { withPrefix } from '../../shared/records.js';
import { SettingError } from '../../shared/settings.js';
import type { Tensors } from '../../shared/tensor.js';
import { add, moved, scale, subtract, zerosLike } from '../../shared/weights.js';
import { sharedEvaluation } from '../common/evaluation.js';
import { trainLocally } from '../common/training.js';
import { type Client, defineMethod, task } from '../contract.js';

/** Karimireddy et al., "SCAFFOLD: Stochastic Controlled Averaging for Federated Learning", 2020, with its option II. */
export default defineMethod({
  name: 'scaffold',
  version: 2,
  summary: "FedAvg, with control variates that cancel each client's drift.",
  options: z.strictObject({}),

  create(setup) {
    const { name: optimizer, lr } = setup.job.train.optimizer;
    if (optimizer !== 'sgd')
      throw new SettingError(['train', 'optimizer'], `"scaffold" corrects the steps of sgd, not of ${optimizer}.`);
    const noControl = zerosLike(trainable(setup.model.tensors));
    const model = tensors(setup.model.tensors);
    const controls = tensors(noControl);
    const evaluation = sharedEvaluation(setup.model);

    const train = task({
      name: 'train',
      request: { weights: model, control: controls },
      // Models are averaged by rows, but controls are added up by clients.
      reply: { delta: model, change: { ...controls, unweighted: true }, loss: metric() },
      async run({ weights, control }, client: Client<Tensors>) {
        const own = client.state ?? noControl;
        const trained = await trainLocally(setup, client, {
          weights,
          constants: withPrefix('correction.', scale(subtract(control, own), lr)),
          adjust: (stepped, name) => stepped.sub(stepped.trace.variable(`correction.${name}`)),
        });
        const delta = subtract(trained.weights, weights);
        const change = subtract(scale(trainable(delta), -1 / (trained.steps * lr)), control);
        return {
          reply: { delta, change, loss: trained.loss },
          weight: client.data.train.size,
          state: add(own, change),
        };
      },
    });

    return {
      tasks: [train, evaluation.task],
      initial: ({ weights }) => ({ weights, control: noControl }),
      async round({ weights, control }, federation) {
        const { delta, change, loss } = await federation.mean(train, { weights, control });
        federation.report({ trainLoss: loss });
        return { weights: moved(weights, delta), control: add(control, scale(change, 1 / federation.population)) };
      },
      evaluate: evaluation.report,
      model: ({ weights }) => weights,
    };
  },
});
