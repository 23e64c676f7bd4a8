import { trainable } from '../../models/layer.js';
import { metric, tensors } from '../../shared/fields.js';
import type { Tensors } from '../../shared/tensor.js';
import { moved, subtract } from '../../shared/weights.js';
import { type Client, type Domain, type Method, type Setup, task } from '../contract.js';
import { sharedEvaluation } from './evaluation.js';
import { checkSupervised, learnLocally } from './supervised.js';
import type { Start, WeightPenalty } from './training.js';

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

/** Federated averaging, with the two places at which its relatives depart from it. */
export function averaging<Memory>(
  setup: Setup<unknown, Domain>,
  variation: Variation<Memory> = {},
): Method<{ weights: Tensors; memory?: Memory }, unknown, Domain> {
  const train = changeTask(setup, variation.local);
  const evaluation = sharedEvaluation(setup.model);

  return {
    tasks: [train, evaluation.task],
    checkData: checkSupervised,
    initial: ({ weights }) => ({ weights }),
    async round({ weights, memory }, federation) {
      const { delta, loss } = await federation.mean(train, { weights });
      federation.report({ trainLoss: loss });
      const server = variation.server?.(trainable(delta), memory);
      return { weights: moved(weights, { ...delta, ...server?.step }), memory: server?.memory };
    },
    evaluate: evaluation.report,
    model: ({ weights }) => weights,
  };
}
