import * as z from 'zod';
import { trainable } from '../../models/index.js';
import {
  add,
  applyDelta,
  applyLrSchedule,
  type Client,
  defineMethod,
  fitClassifier,
  metric,
  omitFrozen,
  SettingError,
  scale,
  sharedEvaluation,
  subtract,
  type Tensors,
  task,
  tensors,
  withPrefix,
  zerosLike,
} from '../index.js';

/** Karimireddy et al., "SCAFFOLD: Stochastic Controlled Averaging for Federated Learning", 2020, with its option II. */
export default defineMethod({
  name: 'scaffold',
  version: 2,
  summary: "FedAvg, with control variates that cancel each client's drift.",
  options: z.strictObject({}),

  create(setup) {
    const { job, model } = setup;
    const optimizer = job.train.optimizer.name;
    if (optimizer !== 'sgd')
      throw new SettingError(['train', 'optimizer'], `"scaffold" corrects the steps of sgd, not of ${optimizer}.`);
    const zeroControl = zerosLike(trainable(model.tensors));
    const controlField = tensors(zeroControl);
    const evaluation = sharedEvaluation(model);

    const train = task({
      name: 'train',
      weightedByRows: true,
      trainsOnly: true,
      request: { weights: tensors(model.tensors), control: controlField },
      // Model changes are averaged by data size. Control changes are summed, with each client counting once.
      reply: {
        delta: tensors(omitFrozen(job, model.tensors)),
        change: { ...controlField, unweighted: true },
        loss: metric(),
      },
      async run({ weights, control }, client: Client<Tensors>) {
        const { lr } = applyLrSchedule(job, client.round).optimizer;
        const clientControl = client.state ?? zeroControl;
        const trained = await fitClassifier(setup, client, {
          weights,
          constants: withPrefix('correction.', scale(subtract(control, clientControl), lr)),
          adjust: (stepped, name) => stepped.sub(stepped.trace.variable(`correction.${name}`)),
        });
        const delta = subtract(omitFrozen(job, trained.weights), weights);
        const change = subtract(scale(trainable(delta), -1 / (trained.steps * lr)), control);
        return {
          reply: { delta, change, loss: trained.loss },
          weight: client.data.train.size,
          state: add(clientControl, change),
        };
      },
    });

    return {
      tasks: [train, evaluation.task],
      initial: ({ weights }) => ({ weights, control: zeroControl }),
      async round({ weights, control }, federation) {
        const { delta, change, loss } = await federation.mean(train, { weights, control });
        federation.report({ trainLoss: loss });
        return { weights: applyDelta(weights, delta), control: add(control, scale(change, 1 / federation.population)) };
      },
      evaluate: evaluation.report,
      model: ({ weights }) => weights,
    };
  },
});
