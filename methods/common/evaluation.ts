import type { LanguageModel } from '../../models/language/model.js';
import type { Layer } from '../../models/layer.js';
import { type Fields, metric, tally, tensors, type Values } from '../../shared/fields.js';
import type { Tensors } from '../../shared/tensor.js';
import { type Client, type Domain, type Federation, task } from '../contract.js';
import { gatherScores } from './scores.js';
import { score } from './supervised.js';

/** Has each client score a model on its own test data. `assemble` puts the model together from what is sent and kept. */
export function clientEvaluation<Request extends Fields, Kept>(
  request: Request,
  assemble: (sent: Values<Request>, kept: Kept) => { model: Layer | LanguageModel; weights: Tensors },
) {
  const share = metric({ min: 0, max: 1 });
  const evaluate = task({
    name: 'evaluate',
    release: 'scores',
    request,
    reply: { accuracy: share, squared: share, loss: metric(), examples: tally(), scored: share },
    async run(sent, { compute, data: { test }, state }: Client<unknown, Domain>) {
      if (!test) return { reply: { accuracy: 0, squared: 0, loss: 0, examples: 0, scored: 0 } };
      const { model, weights } = assemble(sent, state as Kept);
      const { accuracy, loss } = await score(compute, model, weights, test);
      return { reply: { accuracy, squared: accuracy ** 2, loss, examples: test.size, scored: 1 } };
    },
  });
  return {
    task: evaluate,
    async report(federation: Federation<Domain>, sent: Values<Request>): Promise<void> {
      const { byClient, means } = await gatherScores(federation, evaluate, sent);
      if (!means) return;
      for (const [client, { accuracy, loss, examples }] of byClient)
        federation.report({ accuracy, loss, examples }, client);
      federation.report({
        accuracy: means.accuracy,
        loss: means.loss,
        accuracyWorst: [...byClient.values()].reduce((worst, { accuracy }) => Math.min(worst, accuracy), Infinity),
        accuracySpread: Math.sqrt(Math.max(0, means.squared - means.accuracy ** 2)),
      });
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
