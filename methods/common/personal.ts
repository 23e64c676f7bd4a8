import { metric, tensors } from '../../shared/fields.js';
import { mapValues, pickBy } from '../../shared/records.js';
import type { Tensors } from '../../shared/tensor.js';
import { moved, subtract } from '../../shared/weights.js';
import { type Client, type Method, type Setup, task } from '../contract.js';
import { clientEvaluation } from './evaluation.js';
import { seededWeights, trainLocally } from './training.js';

/** Marks tensors so that the codec will refuse to send them. */
export const asPrivate = (own: Tensors): Tensors => mapValues(own, (tensor) => ({ ...tensor, role: 'private' }));

/**
 * Federated averaging of part of a model. Each client keeps the rest, and is scored with the whole model as its own
 * last training left it.
 */
export function partlyPersonal(
  setup: Setup,
  isOwn: (name: string) => boolean,
): Method<{ shared: Tensors; start: Tensors }, Tensors> {
  const { job, model } = setup;
  const ownPart = <T>(all: Readonly<Record<string, T>>) => pickBy(all, (_, name) => isOwn(name));
  const sharedPart = <T>(all: Readonly<Record<string, T>>) => pickBy(all, (_, name) => !isOwn(name));
  const evaluation = clientEvaluation({}, (_, weights: Tensors) => ({ model, weights }));

  const train = task({
    name: 'train',
    // A client draws its own part from the seed, so `start` is empty unless the job starts from a file.
    request: { shared: tensors(sharedPart(model.tensors)), start: tensors(ownPart(model.tensors), { partial: true }) },
    reply: { delta: tensors(sharedPart(model.tensors)), loss: metric() },
    async run({ shared, start }, client: Client<Tensors>) {
      const own = asPrivate(ownPart(client.state ?? { ...seededWeights(job, model), ...start }));
      const { weights, loss } = await trainLocally(setup, client, { weights: { ...own, ...shared } });
      return {
        reply: { delta: subtract(sharedPart(weights), shared), loss },
        weight: client.data.train.size,
        state: weights,
      };
    },
  });

  return {
    tasks: [train, evaluation.task],
    initial: ({ weights }) => ({ shared: sharedPart(weights), start: job.model.from ? ownPart(weights) : {} }),
    async round(state, federation) {
      const { delta, loss } = await federation.mean(train, state);
      federation.report({ trainLoss: loss });
      return { ...state, shared: moved(state.shared, delta) };
    },
    evaluate: (_, federation) => evaluation.report(federation, {}),
    personalModel: (weights) => ({ weights }),
  };
}
