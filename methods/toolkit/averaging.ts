import * as z from 'zod';
import { sharedEvaluation } from '../../domains/evaluation.js';
import { checkSupervisedData, createTrialSampler, fitLocal, score } from '../../domains/training.js';
import { type Client, type Domain, type Federation, type Method, type Setup, task } from '../../federation/contract.js';
import { metric, tensors } from '../../federation/fields.js';
import { trainable } from '../../models/nn/layer.js';
import type { FitOptions, WeightPenalty } from '../../models/training/learner.js';
import { SettingError, toggleable } from '../../shared/settings.js';
import type { Tensors } from '../../shared/tensor/tensor.js';
import { applyDelta, subtract } from '../../shared/tensor/weights.js';
import { type ArmOutcome, type Beliefs, updateBeliefs } from '../rl/extensions/epistemic-exploration/beliefs.js';
import {
  checkSuccessRatesVisible,
  clientSamplerSchema,
  sampleClients,
} from '../rl/extensions/epistemic-exploration/client-sampler.js';

export const averagingOptions = z.strictObject({ explore: toggleable(clientSamplerSchema) });

type AveragingOptions = z.output<typeof averagingOptions>;

export interface AveragingHooks<Memory> {
  /** Changes how a client trains, given the weights that it starts from. */
  localFitOptions?(weights: Tensors): Partial<FitOptions> & WeightPenalty;
  /**
   * Turns the mean change into the server's step; `memory` is what it returned last time. It is given the trainable
   * tensors only. Statistics and counters are always plainly averaged: stepping a variance can make it negative.
   */
  serverStep?(delta: Tensors, memory: Memory | undefined): { step: Tensors; memory: Memory };
}

/** Has a client train the model that it is sent, and reply with the change. */
export function localUpdateTask(
  setup: Setup<unknown, Domain>,
  localFitOptions?: AveragingHooks<unknown>['localFitOptions'],
) {
  const { job } = setup;
  if ('stages' in setup.model)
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

type LocalUpdateTask = ReturnType<typeof localUpdateTask>;

const trainAllClients = (train: LocalUpdateTask) => ({
  task: train,
  ask: async (federation: Federation<Domain>, weights: Tensors, beliefs?: Beliefs) => ({
    ...(await federation.mean(train, { weights })),
    beliefs,
  }),
});

/** Asks the clients whose accuracy is uncertain or middling. */
function trainSelectedClients(
  baseTask: LocalUpdateTask,
  setup: Setup<unknown, Domain>,
  options: NonNullable<AveragingOptions['explore']>,
) {
  checkSuccessRatesVisible(setup.job);
  const sampleExamples = createTrialSampler(setup);
  if (!sampleExamples)
    throw new SettingError(['method', 'explore'], 'it goes by success rates, and a regression or a ranking has none.');
  const train = task({
    ...baseTask,
    reply: { ...baseTask.reply, accuracy: metric({ min: 0, max: 1 }) },
    async run({ weights }, client: Client<unknown, Domain>) {
      const trialExamples = sampleExamples(client.data.train, options.rows, client.random.fork('trials'));
      const { accuracy = 0 } = await score(client.compute, client.model, weights, trialExamples);
      const { reply, weight } = await baseTask.run({ weights }, client);
      return { reply: { ...reply, accuracy }, weight };
    },
  });
  return {
    task: train,
    async ask(federation: Federation<Domain>, weights: Tensors, beliefs: Beliefs = {}) {
      const { cohort, random } = federation;
      const count = Math.min(cohort.length, options.clients ?? Math.ceil(cohort.length / 2));
      const selection = { random: random.fork('clients'), report: federation.report.bind(federation) };
      const among = sampleClients(selection, beliefs, cohort, { ...options, count, size: options.rows, most: 1 });
      const outcomesByClient = new Map<string, ArmOutcome>();
      const check = ({ accuracy }: { accuracy: number }, arm: string) =>
        void outcomesByClient.set(arm, { arm, successes: accuracy * options.rows, trials: options.rows });
      const mean = await federation.mean(train, { weights }, { among, check });
      const outcomes = federation.cohort.flatMap((client) => outcomesByClient.get(client) ?? []);
      return { ...mean, beliefs: updateBeliefs(beliefs, outcomes, options.gamma) };
    },
  };
}

/** Federated averaging, with the two places at which its relatives depart from it. */
export function averaging<Memory>(
  setup: Setup<AveragingOptions, Domain>,
  hooks: AveragingHooks<Memory> = {},
): Method<{ weights: Tensors; memory?: Memory; beliefs?: Beliefs }, unknown, Domain> {
  const updateTask = localUpdateTask(setup, hooks.localFitOptions);
  const { explore } = setup.options;
  const train = explore ? trainSelectedClients(updateTask, setup, explore) : trainAllClients(updateTask);
  const evaluation = sharedEvaluation(setup.model);

  return {
    tasks: [train.task, evaluation.task],
    checkData: checkSupervisedData,
    initial: ({ weights }) => ({ weights }),
    async round({ weights, memory, beliefs: previousBeliefs }, federation) {
      const { delta, loss, beliefs } = await train.ask(federation, weights, previousBeliefs);
      federation.report({ trainLoss: loss });
      const serverUpdate = hooks.serverStep?.(trainable(delta), memory);
      return {
        weights: applyDelta(weights, { ...delta, ...serverUpdate?.step }),
        memory: serverUpdate?.memory,
        beliefs,
      };
    },
    evaluate: evaluation.report,
    model: ({ weights }) => weights,
  };
}
