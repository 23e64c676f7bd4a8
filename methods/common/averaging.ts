import * as z from 'zod';
import { trainable } from '../../models/layer.js';
import { metric, tensors } from '../../shared/fields.js';
import { SettingError } from '../../shared/settings.js';
import type { Tensors } from '../../shared/tensor.js';
import { moved, subtract } from '../../shared/weights.js';
import { switched } from '../aggregation/options.js';
import { type Client, type Domain, type Federation, type Method, type Setup, task } from '../contract.js';
import { type Beliefs, type Outcome, updated } from '../epistemic-exploration/beliefs.js';
import { checkVisible, drawClients, samplerSchema } from '../epistemic-exploration/sampler.js';
import { sharedEvaluation } from './evaluation.js';
import { checkSupervised, learnLocally, score, someOf } from './supervised.js';
import type { Start, WeightPenalty } from './training.js';

export const averagingOptions = z.strictObject({ explore: switched(samplerSchema) });

type Options = z.output<typeof averagingOptions>;

export interface Variation<Memory> {
  /** Changes how a client trains, given the weights that it starts from. */
  local?(weights: Tensors): Partial<Start> & WeightPenalty;
  /**
   * Turns the mean change into the server's step; `memory` is what it returned last time. It is given the trainable
   * tensors only. Statistics and counters are always plainly averaged: stepping a variance can make it negative.
   */
  server?(delta: Tensors, memory: Memory | undefined): { step: Tensors; memory: Memory };
}

/** Has a client train the model that it is sent, and reply with the change. */
export function changeTask(setup: Setup<unknown, Domain>, local?: Variation<unknown>['local']) {
  const { job } = setup;
  if ('stages' in setup.model)
    throw new SettingError(
      ['method'],
      `"${job.method.name}" keeps no weights of earlier stages. Use "${job.model.name}".`,
    );
  const model = tensors(setup.model.tensors);
  return task({
    name: 'train',
    request: { weights: model },
    reply: { delta: model, loss: metric() },
    async run({ weights }, client: Client<unknown, Domain>) {
      const trained = await learnLocally(setup, client, { weights, ...local?.(weights) });
      return {
        reply: { delta: subtract(trained.weights, weights), loss: trained.loss },
        weight: client.data.train.size,
      };
    },
  });
}

type Change = ReturnType<typeof changeTask>;

const fromEveryone = (train: Change) => ({
  task: train,
  ask: async (federation: Federation<Domain>, weights: Tensors, beliefs?: Beliefs) => ({
    ...(await federation.mean(train, { weights })),
    beliefs,
  }),
});

/** Asks the clients whose accuracy is uncertain or middling. */
function fromChosen(plain: Change, { job, schema }: Setup<unknown, Domain>, options: NonNullable<Options['explore']>) {
  checkVisible(job);
  if (schema.kind === 'ranking' || ('target' in schema && schema.target))
    throw new SettingError(['method', 'explore'], 'it goes by success rates, and a regression or a ranking has none.');
  const train = task({
    ...plain,
    reply: { ...plain.reply, accuracy: metric({ min: 0, max: 1 }) },
    async run({ weights }, client: Client<unknown, Domain>) {
      const trials = someOf(
        client.data.train as Parameters<typeof someOf>[0],
        options.rows,
        client.random.fork('trials'),
      );
      const { accuracy = 0 } = await score(client.compute, client.model, weights, trials);
      const { reply, weight } = await plain.run({ weights }, client);
      return { reply: { ...reply, accuracy }, weight };
    },
  });
  return {
    task: train,
    async ask(federation: Federation<Domain>, weights: Tensors, beliefs: Beliefs = {}) {
      const { cohort, random } = federation;
      const count = Math.min(cohort.length, options.clients ?? Math.ceil(cohort.length / 2));
      const steering = { random: random.fork('clients'), report: federation.report.bind(federation) };
      const among = drawClients(steering, beliefs, cohort, { ...options, count, size: options.rows, most: 1 });
      const heard = new Map<string, Outcome>();
      const check = ({ accuracy }: { accuracy: number }, arm: string) =>
        void heard.set(arm, { arm, successes: accuracy * options.rows, trials: options.rows });
      const mean = await federation.mean(train, { weights }, { among, check });
      const outcomes = federation.cohort.flatMap((client) => heard.get(client) ?? []);
      return { ...mean, beliefs: updated(beliefs, outcomes, options.gamma) };
    },
  };
}

/** Federated averaging, with the two places at which its relatives depart from it. */
export function averaging<Memory>(
  setup: Setup<Options, Domain>,
  variation: Variation<Memory> = {},
): Method<{ weights: Tensors; memory?: Memory; beliefs?: Beliefs }, unknown, Domain> {
  const change = changeTask(setup, variation.local);
  const { explore } = setup.options;
  const train = explore ? fromChosen(change, setup, explore) : fromEveryone(change);
  const evaluation = sharedEvaluation(setup.model);

  return {
    tasks: [train.task, evaluation.task],
    checkData: checkSupervised,
    initial: ({ weights }) => ({ weights }),
    async round({ weights, memory, beliefs: before }, federation) {
      const { delta, loss, beliefs } = await train.ask(federation, weights, before);
      federation.report({ trainLoss: loss });
      const server = variation.server?.(trainable(delta), memory);
      return { weights: moved(weights, { ...delta, ...server?.step }), memory: server?.memory, beliefs };
    },
    evaluate: evaluation.report,
    model: ({ weights }) => weights,
  };
}
