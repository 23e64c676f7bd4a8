import { z } from 'zod';
import { trainable } from '../../models/layer.js';
import { number, tensors } from '../../shared/fields.js';
import { withPrefix } from '../../shared/records.js';
import { SettingError } from '../../shared/settings.js';
import type { Tensors } from '../../shared/tensor.js';
import { add, scale, subtract, zerosLike } from '../../shared/weights.js';
import { sharedEvaluation } from '../common/evaluation.js';
import { trainLocally } from '../common/training.js';
import { type Client, defineMethod, task } from '../contract.js';

/** Karimireddy et al., "SCAFFOLD: Stochastic Controlled Averaging for Federated Learning", 2020, with its option II. */
export default defineMethod({
  name: 'scaffold',
  version: 1,
  summary: "FedAvg, with control variates that cancel each client's drift.",
  options: z.strictObject({}),

  create(setup) {
    const { name: optimizer, lr } = setup.job.train.optimizer;
    if (optimizer !== 'sgd')
      throw new SettingError(['train', 'optimizer'], `"scaffold" corrects the steps of sgd, not of ${optimizer}.`);
    const noControl = zerosLike(trainable(setup.model.tensors));
    const [model, controls] = [tensors(setup.model.tensors), tensors(noControl)];
    const evaluation = sharedEvaluation(setup.model);

    const train = task({
      name: 'train',
      request: { weights: model, control: controls },
      // Models are averaged by rows but controls by clients, so a client divides its control's change by its rows.
      reply: { delta: model, changePerRow: controls, inverseRows: number({ min: 0, max: 1 }), loss: number() },
      async run({ weights, control }, client: Client<Tensors>) {
        const own = client.state ?? noControl;
        const trained = await trainLocally(setup, client, {
          weights,
          constants: withPrefix('correction.', scale(subtract(control, own), lr)),
          adjust: (stepped, name) => stepped.sub(stepped.trace.variable(`correction.${name}`)),
        });
        const delta = subtract(trained.weights, weights);
        const change = subtract(scale(trainable(delta), -1 / (trained.steps * lr)), control);
        const rows = client.data.train.size;
        const reply = { delta, changePerRow: scale(change, 1 / rows), inverseRows: 1 / rows, loss: trained.loss };
        return { reply, weight: rows, state: add(own, change) };
      },
    });

    return {
      tasks: [train, evaluation.task],
      initial: ({ weights }) => ({ weights, control: noControl }),
      async round({ weights, control }, federation) {
        const { delta, changePerRow, inverseRows, loss } = await federation.mean(train, { weights, control });
        federation.report({ trainLoss: loss });
        const share = federation.cohort.length / federation.population;
        return { weights: add(weights, delta), control: add(control, scale(changePerRow, share / inverseRows)) };
      },
      evaluate: evaluation.report,
      model: ({ weights }) => weights,
    };
  },
});
