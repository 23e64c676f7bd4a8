import { createLabelSkewControls, type LabelSkewOptions } from '../../domains/classification/label-skew.js';
import { fitClassifier } from '../../domains/classification/training.js';
import { clientEvaluation } from '../../domains/evaluation.js';
import { type Client, type Method, type Setup, task } from '../../federation/contract.js';
import { metric, tensors } from '../../federation/fields.js';
import { seededInitialWeights } from '../../models/nn/layer.js';
import { omitFrozen } from '../../models/training/freeze.js';
import { mapValues, pickBy } from '../../shared/objects.js';
import { SettingError } from '../../shared/settings.js';
import type { Tensors } from '../../shared/tensor/tensor.js';
import { applyDelta, subtract } from '../../shared/tensor/weights.js';

/** Marks tensors so that the codec will refuse to send them. */
export const markPrivate = (privateWeights: Tensors): Tensors =>
  mapValues(privateWeights, (tensor) => ({ ...tensor, role: 'private' }));

/**
 * Federated averaging of part of a model. Each client keeps the tensors that `isPrivate` picks by name, and is
 * evaluated with the whole model as its last local training left it.
 */
export function partialAveraging(
  setup: Setup,
  isPrivate: (name: string) => boolean,
  skewOptions: LabelSkewOptions = {},
): Method<{ shared: Tensors; start: Tensors }, Tensors> {
  const { job, model } = setup;
  const pickPrivate = <T>(byName: Readonly<Record<string, T>>) => pickBy(byName, (_, name) => isPrivate(name));
  const pickShared = <T>(byName: Readonly<Record<string, T>>) => pickBy(byName, (_, name) => !isPrivate(name));
  if (model.encoder && Object.keys(pickShared(model.tensors)).length === 0)
    throw new SettingError(
      ['model', 'finetune'],
      `"${job.method.name}" would share nothing, since all that it averages is frozen. Set it to lora or all, with a learning rate to match, as covey init writes for that setting.`,
    );
  if (job.privacy.dp?.unit && skewOptions.logitAdjustment)
    throw new SettingError(
      ['method', 'logitAdjustment'],
      "it goes by the counts of a client's labels, which DP-SGD does not cover. Set it to 0.",
    );
  const getSkewControls = createLabelSkewControls(skewOptions, setup);
  const evaluation = clientEvaluation({}, (_, weights: Tensors) => ({ model, weights }));

  const train = task({
    name: 'train',
    weightedByRows: true,
    trainsOnly: true,
    // A client takes its private tensors from the seed or from an encoder's checkpoint. Only another file needs `start`.
    request: {
      shared: tensors(pickShared(model.tensors)),
      start: tensors(pickPrivate(model.tensors), { partial: true }),
    },
    reply: { delta: tensors(omitFrozen(job, pickShared(model.tensors))), loss: metric() },
    async run({ shared, start }, client: Client<Tensors>) {
      const ownWeights = client.state ??
        (await model.encoder?.startingWeights(job)) ?? { ...seededInitialWeights(job, model), ...start };
      const privateWeights = markPrivate(pickPrivate(ownWeights));
      const { weights, loss } = await fitClassifier(setup, client, {
        weights: { ...privateWeights, ...shared },
        ...getSkewControls(client.data.train),
      });
      return {
        reply: { delta: subtract(omitFrozen(job, pickShared(weights)), shared), loss },
        weight: client.data.train.size,
        state: weights,
      };
    },
  });

  return {
    tasks: [train, evaluation.task],
    initial: ({ weights }) => ({
      shared: pickShared(weights),
      start: job.model.from && !model.encoder ? pickPrivate(weights) : {},
    }),
    async round(state, federation) {
      const { delta, loss } = await federation.mean(train, state);
      federation.report({ trainLoss: loss });
      return { ...state, shared: applyDelta(state.shared, delta) };
    },
    evaluate: (_, federation) => evaluation.report(federation, {}),
    personalModel: (weights) => ({ weights }),
  };
}
