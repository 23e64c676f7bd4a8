import * as z from 'zod';
import { sharedEvaluation } from '../../domains/evaluation.js';
import { getModelAdapter } from '../../domains/index.js';
import { checkSupervisedData, fitLocal } from '../../domains/training.js';
import {
  type Client,
  type Domain,
  type ExtensionPoint,
  type Federation,
  type Method,
  type Metrics,
  type Setup,
  task,
} from '../../federation/contract.js';
import { metric, tensors } from '../../federation/fields.js';
import { trainable } from '../../models/nn/layer.js';
import { omitFrozen } from '../../models/training/freeze.js';
import { mapValues } from '../../shared/objects.js';
import { SettingError } from '../../shared/settings.js';
import { applyDelta, subtract } from '../../shared/tensor/weights.js';
import { withHookChecks } from './averaging-checks.js';
import type {
  AveragingExtension,
  AveragingHooks,
  AveragingState,
  ClientSelector,
  LocalUpdate,
  UpdateRequest,
} from './averaging-hooks.js';
import { createNamedExtensions } from './named-extensions.js';

/** A method that is built on `averaging` names this as its `extensionPoint`, and an extension of it as `extends`. */
export const averagingExtensionPoint: ExtensionPoint<AveragingExtension> = {
  name: 'averaging',
  options: z.strictObject({}),
};

/** FedAvg's client task: trains the weights that it is sent, and replies with the change, weighted by data size. */
export function localUpdateTask(setup: Setup<unknown, Domain>, localFitOptions?: AveragingHooks['localFitOptions']) {
  const { job } = setup;
  const { trainsInStages, isRunBySites } = getModelAdapter(setup.model);
  if (trainsInStages?.(setup.model))
    throw new SettingError(
      ['method'],
      `"${job.method.name}" keeps no weights of earlier stages. Use "${job.model.name}".`,
    );
  const reply = { delta: tensors(omitFrozen(job, setup.model.tensors)), loss: metric() };
  return task({
    name: 'train',
    weightedByRows: true,
    trainsOnly: true,
    request: { weights: tensors(setup.model.tensors) },
    // A site's own code may have no loss, and sends its metrics with its scores. A missing loss is not reported.
    reply: isRunBySites ? ({ delta: reply.delta } as typeof reply) : reply,
    async run({ weights }, client: Client<unknown, Domain>) {
      const trained = await fitLocal(setup, client, { weights, ...localFitOptions?.(weights) });
      return {
        reply: { delta: subtract(omitFrozen(job, trained.weights), weights), loss: trained.loss },
        weight: client.data.train.size,
      };
    },
  });
}

/** The same task, with the selector's measurements added to its reply. */
const withMeasurements = (update: LocalUpdate['task'], selector: ClientSelector): LocalUpdate['task'] => ({
  ...update,
  reply: { ...update.reply, ...selector.fields },
  async run(request, client) {
    const measurements = await selector.measure(client, request.weights);
    const result = await update.run(request, client);
    return { ...result, reply: { ...result.reply, ...measurements } };
  },
});

/** Federated averaging, for a model of any kind. With no hooks it is FedAvg. */
export function averaging<Memory>(
  setup: Setup<unknown, Domain>,
  methodHooks: AveragingHooks<Memory> = {},
): Method<AveragingState<Memory>, unknown, Domain> {
  let hooks = withHookChecks(methodHooks, `the method "${setup.job.method.name}"`);
  for (const { name, extend } of createNamedExtensions(setup, averagingExtensionPoint))
    hooks = { ...hooks, ...withHookChecks(extend(hooks, setup), `the extension "${name}"`) };
  const { clientSelector, localFitOptions } = hooks;
  const { secureAggregation, dp } = setup.job.privacy;
  if (clientSelector && (secureAggregation || dp))
    throw new SettingError(
      ['method'],
      "choosing clients takes each one's own measurements, which this job's privacy hides.",
    );
  const update = hooks.createLocalUpdate?.(localFitOptions) ?? { task: localUpdateTask(setup, localFitOptions) };
  const train = clientSelector ? withMeasurements(update.task, clientSelector) : update.task;
  const evaluation = sharedEvaluation(setup.model);

  async function askClients(federation: Federation<Domain>, request: UpdateRequest, beliefs: unknown) {
    if (!clientSelector) return { mean: await federation.mean(train, request) };
    const selection = clientSelector.selectClients(federation, beliefs);
    const byClient = new Map<string, Metrics>();
    const mean = await federation.mean(train, request, {
      among: selection.clients,
      check(reply: Readonly<Record<string, unknown>>, client) {
        byClient.set(
          client,
          mapValues(clientSelector.fields, (_, name) => reply[name] as number),
        );
      },
    });
    // Replies arrive in any order, and one that was checked may still be refused. The cohort has neither fault.
    const accepted = federation.cohort.filter((client) => byClient.has(client));
    const measurements = new Map(accepted.map((client) => [client, byClient.get(client) as Metrics]));
    return { mean, beliefs: selection.updateBeliefs(measurements) };
  }

  return {
    tasks: [train, evaluation.task],
    checkData: checkSupervisedData,
    initial: ({ weights }) => ({ weights }),
    async round(state, federation) {
      if (federation.round === 1 && localFitOptions && getModelAdapter(setup.model).isRunBySites)
        federation.warn(`"${setup.job.method.name}" changes how clients train, which the sites' own code must do.`);
      const request = update.prepareRequest?.(state, federation) ?? { weights: state.weights };
      const { mean, beliefs } = await askClients(federation, request, state.beliefs);
      federation.report({ trainLoss: mean.loss });
      const delta = update.computeDelta?.(mean, request, federation) ?? mean.delta;
      const serverUpdate = hooks.serverStep?.(trainable(delta), state.memory);
      return {
        ...request,
        weights: applyDelta(request.weights, { ...delta, ...serverUpdate?.step }),
        memory: serverUpdate?.memory as Memory | undefined,
        beliefs,
      };
    },
    evaluate: evaluation.report,
    model: ({ weights }) => weights,
  };
}
