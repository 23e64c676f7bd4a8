import type { LanguageModel } from '../../models/language/model.js';
import type { Layer } from '../../models/layer.js';
import { type Fields, number, tensors, type Values } from '../../shared/fields.js';
import { mean } from '../../shared/records.js';
import type { Tensors } from '../../shared/tensor.js';
import { type Client, type Domain, type Federation, task } from '../contract.js';
import { score } from './supervised.js';
import type { Score } from './training.js';

/** Every client counts alike, so that a large site cannot hide a small one's bad result. */
function summarise(scores: Score[]) {
  const accuracies = scores.map(({ accuracy }) => accuracy);
  const accuracy = mean(accuracies);
  return {
    accuracy,
    loss: mean(scores.map(({ loss }) => loss)),
    accuracyWorst: accuracies.reduce((a, b) => Math.min(a, b)),
    accuracySpread: Math.sqrt(mean(accuracies.map((own) => (own - accuracy) ** 2))),
  };
}

/** Has each client score a model on its own test data. `assemble` puts the model together from what is sent and kept. */
export function clientEvaluation<Request extends Fields, Kept>(
  request: Request,
  assemble: (sent: Values<Request>, kept: Kept) => { model: Layer | LanguageModel; weights: Tensors },
) {
  const evaluate = task({
    name: 'evaluate',
    request,
    reply: { accuracy: number({ min: 0, max: 1 }), loss: number(), examples: number({ min: 0 }) },
    async run(sent, { compute, data: { test }, state }: Client<unknown, Domain>) {
      if (!test) return { reply: { accuracy: 0, loss: 0, examples: 0 } };
      const { model, weights } = assemble(sent, state as Kept);
      return { reply: { ...(await score(compute, model, weights, test)), examples: test.size } };
    },
  });
  return {
    task: evaluate,
    async report(federation: Federation<Domain>, sent: Values<Request>): Promise<void> {
      const scores: Score[] = [];
      for await (const { client, values } of await federation.collect(evaluate, sent)) {
        if (values.examples === 0) continue;
        scores.push(values);
        federation.report(values, client);
      }
      if (scores.length) federation.report(summarise(scores));
    },
  };
}

/** Scores a shared model: on the server's test data if it has any, and otherwise on the clients'. */
export function sharedEvaluation(model: Layer | LanguageModel) {
  const onClients = clientEvaluation({ weights: tensors(model.tensors) }, ({ weights }) => ({ model, weights }));
  return {
    task: onClients.task,
    async report({ weights }: { weights: Tensors }, federation: Federation<Domain>): Promise<void> {
      const { compute, test } = federation;
      if (test) federation.report(await score(compute, model, weights, test));
      else await onClients.report(federation, { weights });
    },
  };
}
