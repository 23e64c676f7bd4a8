import type { Score } from '../../datasets/metrics.js';
import type { LanguageModel } from '../../models/language/model.js';
import type { Layer } from '../../models/layer.js';
import { type Field, type Fields, metric, tally, tensors, type Values } from '../../shared/fields.js';
import type { Tensors } from '../../shared/tensor.js';
import { type Client, type Domain, type Federation, type Metrics, type Ranking, type Task, task } from '../contract.js';
import { rankingEvaluation, scoreRanker } from '../ranking/evaluation.js';
import { gatherScores } from './scores.js';
import { score } from './supervised.js';

const share = metric({ min: 0, max: 1 });
/** A client that trains with code of its own may leave it out. */
const optional = (field: Field<number>): Field<number> => ({
  ...field,
  check: (value, name) => field.check(value ?? 0, name),
});

/** A figure that a client does not have is 0, and so is the `with...` beside it. Their means then give the mean of the rest. */
const SCORES = {
  ...{ accuracy: share, squared: share, loss: metric(), examples: tally(), scored: share },
  ...{ macroF1: optional(share), auc: optional(share), rmse: optional(metric({ min: 0 })) },
  ...{ withMacroF1: optional(share), withAuc: optional(share), withRmse: optional(share) },
};

const replyOf = ({ accuracy = 0, loss, macroF1, auc, rmse }: Score, examples: number): Values<typeof SCORES> => ({
  ...{ accuracy, squared: accuracy ** 2, loss, examples, scored: Number(examples > 0) },
  ...{ macroF1: macroF1 ?? 0, auc: auc ?? 0, rmse: rmse ?? 0 },
  withMacroF1: Number(macroF1 !== undefined),
  withAuc: Number(auc !== undefined),
  withRmse: Number(rmse !== undefined),
});

/** One that nobody has comes out as NaN, which is not reported. */
const figuresIn = (scores: Values<typeof SCORES>): Metrics => ({
  ...(scores.withRmse ? { rmse: scores.rmse / scores.withRmse } : { accuracy: scores.accuracy }),
  loss: scores.loss,
  macroF1: scores.macroF1 / scores.withMacroF1,
  auc: scores.auc / scores.withAuc,
});

/** Has each client score a model on its own test data. `assemble` puts the model together from what is sent and kept. */
export function clientEvaluation<Request extends Fields, Kept>(
  request: Request,
  assemble: (sent: Values<Request>, kept: Kept) => { model: Layer | LanguageModel; weights: Tensors },
) {
  const evaluate = task({
    name: 'evaluate',
    release: 'scores',
    request,
    reply: SCORES,
    async run(sent, { compute, data: { test }, state }: Client<unknown, Domain>) {
      if (!test) return { reply: replyOf({ loss: 0 }, 0) };
      const { model, weights } = assemble(sent, state as Kept);
      return { reply: replyOf(await score(compute, model, weights, test), test.size) };
    },
  });
  return {
    task: evaluate,
    async report(federation: Federation<Domain>, sent: Values<Request>): Promise<void> {
      const { byClient, means } = await gatherScores(federation, evaluate, sent);
      if (!means) return;
      for (const [client, own] of byClient) federation.report({ ...figuresIn(own), examples: own.examples }, client);
      federation.report(figuresIn(means));
      if (means.withRmse) return;
      federation.report({
        accuracyWorst: [...byClient.values()].reduce((worst, { accuracy }) => Math.min(worst, accuracy), Infinity),
        accuracySpread: Math.sqrt(Math.max(0, means.squared - means.accuracy ** 2)),
      });
    },
  };
}

/** The same for one model of any kind. */
export const ownEvaluation = <Request extends Fields, Kept>(
  model: Layer | Domain['model'],
  request: Request,
  weightsOf: (sent: Values<Request>, kept: Kept) => Tensors,
): { task: Task; report(federation: Federation<Domain>, sent: Values<Request>): Promise<void> } =>
  'rank' in model
    ? rankingEvaluation(model, request, weightsOf)
    : clientEvaluation(request, (sent, kept: Kept) => ({ model, weights: weightsOf(sent, kept) }));

/** Scores a shared model: on the server's test data if it has any, and otherwise on the clients'. */
export function sharedEvaluation(model: Layer | Domain['model']) {
  const onClients = ownEvaluation(model, { weights: tensors(model.tensors) }, ({ weights }) => weights);
  return {
    task: onClients.task,
    async report({ weights }: { weights: Tensors }, federation: Federation<Domain>): Promise<void> {
      const { compute, test } = federation;
      if (test && 'rank' in model)
        federation.report(await scoreRanker(compute, model, weights, test as Ranking['data']));
      else if (test) federation.report(await score(compute, model, weights, test));
      else await onClients.report(federation, { weights });
    },
  };
}
