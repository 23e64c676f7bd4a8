import * as z from 'zod';
import { sharedEvaluation } from '../../domains/evaluation.js';
import { getModelAdapter } from '../../domains/index.js';
import { checkSupervisedData, fitLocal } from '../../domains/training.js';
import {
  type Client,
  createExtensionHooks,
  type Domain,
  type ExtensionPoint,
  type Federation,
  type Method,
  type Metrics,
  type Setup,
  type Task,
  task,
} from '../../federation/contract.js';
import { type Field, type FieldValues, metric, tensors } from '../../federation/fields.js';
import { trainable } from '../../models/nn/layer.js';
import type { FitOptions, WeightPenalty } from '../../models/training/learner.js';
import { mapValues } from '../../shared/objects.js';
import { SettingError } from '../../shared/settings.js';
import type { Tensors } from '../../shared/tensor/tensor.js';
import { applyDelta, subtract } from '../../shared/tensor/weights.js';

/** The server's state. Checkpoints store these keys. */
export interface AveragingState<Memory = unknown> {
  readonly weights: Tensors;
  /** For a model that trains in stages: the final weights of the earlier stages that later ones refer to. */
  readonly pinned?: Tensors;
  /** What `serverStep` last returned. */
  readonly memory?: Memory;
  /** What the client selector's `updateBeliefs` last returned. */
  readonly beliefs?: unknown;
}

/** Chooses which members of the cohort train, from metrics that they reported in earlier rounds. */
export interface ClientSelector {
  /** The fields that `measure` adds to a client's reply. The server sees each client's values. */
  readonly fields: Readonly<Record<string, Field<number>>>;
  /** Runs on a selected client before it trains, with the weights that it was sent. */
  measure(client: Client<unknown, Domain>, weights: Tensors): Promise<Metrics>;
  /** Runs on the server. `beliefs` is what `updateBeliefs` returned in the last round, and is undefined in round 1. */
  selectClients(
    federation: Federation<Domain>,
    beliefs: unknown,
  ): {
    readonly clients: readonly string[];
    /** Takes the measurements of the clients whose replies were accepted, in id order. Returns plain data. */
    updateBeliefs(measurements: ReadonlyMap<string, Metrics>): unknown;
  };
}

type UpdateRequest = Pick<AveragingState, 'weights' | 'pinned'>;
type UpdateRequestFields = { weights: Field<Tensors> };
type UpdateReplyFields = { delta: ReturnType<typeof tensors>; loss: ReturnType<typeof metric> };

/** What a client is sent, how it trains, and how the mean of the replies becomes a change of the model. */
export interface LocalUpdate {
  /** The request has at least `weights`, and the reply at least `delta` and `loss`. */
  readonly task: Task<UpdateRequestFields, UpdateReplyFields>;
  /** Runs on the server, and by default sends the weights as they are. The request is kept in the server's state. */
  prepareRequest?(state: AveragingState, federation: Federation<Domain>): UpdateRequest;
  /** Runs on the server, and by default takes the mean of `delta`. */
  computeDelta?(mean: FieldValues<UpdateReplyFields>, request: UpdateRequest, federation: Federation<Domain>): Tensors;
}

/** The places where a method may depart from FedAvg. */
export interface AveragingHooks<Memory = unknown> {
  /** Changes how a client trains, given the weights that it starts from. FedProx adds its penalty here. */
  localFitOptions?(weights: Tensors): Partial<FitOptions> & WeightPenalty;
  /**
   * The server's optimiser: turns the mean change into a step. `memory` is what it returned in the last round. It gets
   * only the trainable tensors. Statistics and counters are always plainly averaged, because stepping a variance can
   * make it negative.
   */
  serverStep?(delta: Tensors, memory: Memory | undefined): { step: Tensors; memory: Memory };
  /** By default the whole cohort trains. */
  readonly clientSelector?: ClientSelector;
  /** Replaces `localUpdateTask`. `rankingAveraging` uses it for row weights and stages. */
  createLocalUpdate?(localFitOptions: AveragingHooks['localFitOptions']): LocalUpdate;
}

/** Replaces some of a method's hooks, and may call those that it replaces. */
export type AveragingExtension = (hooks: AveragingHooks, setup: Setup<unknown, Domain>) => AveragingHooks;

/** A method that is built on `averaging` names this as its `extensionPoint`, and an extension of it as `extends`. */
export const averagingExtensionPoint: ExtensionPoint<AveragingExtension> = {
  name: 'averaging',
  options: z.strictObject({}),
};

/** FedAvg's client task: trains the weights that it is sent, and replies with the change, weighted by data size. */
export function localUpdateTask(setup: Setup<unknown, Domain>, localFitOptions?: AveragingHooks['localFitOptions']) {
  const { job } = setup;
  if (getModelAdapter(setup.model).trainsInStages?.(setup.model))
    throw new SettingError(
      ['method'],
      `"${job.method.name}" keeps no weights of earlier stages. Use "${job.model.name}".`,
    );
  const weightsField = tensors(setup.model.tensors);
  return task({
    name: 'train',
    request: { weights: weightsField },
    reply: { delta: weightsField, loss: metric() },
    async run({ weights }, client: Client<unknown, Domain>) {
      const trained = await fitLocal(setup, client, { weights, ...localFitOptions?.(weights) });
      return {
        reply: { delta: subtract(trained.weights, weights), loss: trained.loss },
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
  let hooks: AveragingHooks = methodHooks;
  for (const extend of createExtensionHooks(setup, averagingExtensionPoint))
    hooks = { ...hooks, ...extend(hooks, setup) };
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
