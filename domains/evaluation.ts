import type { Score } from '../datasets/metrics.js';
import {
  type Client,
  type Domain,
  type Federation,
  type Metrics,
  type Ranking,
  type Task,
  task,
} from '../federation/contract.js';
import { counter, type Field, type Fields, type FieldValues, metric, tensors } from '../federation/fields.js';
import type { LanguageModel } from '../models/language/model.js';
import type { Layer } from '../models/nn/layer.js';
import type { Tensors } from '../shared/tensor/tensor.js';
import { collectClientScores } from './client-scores.js';
import { evaluateRanker, rankingEvaluation } from './ranking/evaluation.js';
import { score } from './training.js';

const fractionField = metric({ min: 0, max: 1 });
/** A client that trains with code of its own may leave it out. */
const optionalField = (field: Field<number>): Field<number> => ({
  ...field,
  check: (value, name) => field.check(value ?? 0, name),
});

/** A figure that a client does not have is 0, and so is the `with...` beside it. Their means then give the mean of the rest. */
const SCORE_FIELDS = {
  accuracy: fractionField,
  squared: fractionField,
  loss: metric(),
  examples: counter(),
  scored: fractionField,
  macroF1: optionalField(fractionField),
  auc: optionalField(fractionField),
  rmse: optionalField(metric({ min: 0 })),
  withMacroF1: optionalField(fractionField),
  withAuc: optionalField(fractionField),
  withRmse: optionalField(fractionField),
};

const toScoreReply = (
  { accuracy = 0, loss, macroF1, auc, rmse }: Score,
  examples: number,
): FieldValues<typeof SCORE_FIELDS> => ({
  accuracy,
  squared: accuracy ** 2,
  loss,
  examples,
  scored: Number(examples > 0),
  macroF1: macroF1 ?? 0,
  auc: auc ?? 0,
  rmse: rmse ?? 0,
  withMacroF1: Number(macroF1 !== undefined),
  withAuc: Number(auc !== undefined),
  withRmse: Number(rmse !== undefined),
});

/** One that nobody has comes out as NaN, which is not reported. */
const toMetrics = (scores: FieldValues<typeof SCORE_FIELDS>): Metrics => ({
  ...(scores.withRmse ? { rmse: scores.rmse / scores.withRmse } : { accuracy: scores.accuracy }),
  loss: scores.loss,
  macroF1: scores.macroF1 / scores.withMacroF1,
  auc: scores.auc / scores.withAuc,
});

/** Has each client score a model on its own test data. `assembleModel` puts the model together from what is sent and kept. */
export function clientEvaluation<Request extends Fields, ClientState>(
  request: Request,
  assembleModel: (
    requestValues: FieldValues<Request>,
    clientState: ClientState,
  ) => { model: Layer | LanguageModel; weights: Tensors },
) {
  const evaluateTask = task({
    name: 'evaluate',
    release: 'scores',
    request,
    reply: SCORE_FIELDS,
    async run(requestValues, { compute, data: { test }, state }: Client<unknown, Domain>) {
      if (!test) return { reply: toScoreReply({ loss: 0 }, 0) };
      const { model, weights } = assembleModel(requestValues, state as ClientState);
      return { reply: toScoreReply(await score(compute, model, weights, test), test.size) };
    },
  });
  return {
    task: evaluateTask,
    async report(federation: Federation<Domain>, requestValues: FieldValues<Request>): Promise<void> {
      const { byClient, means } = await collectClientScores(federation, evaluateTask, requestValues);
      if (!means) return;
      for (const [client, clientScores] of byClient)
        federation.report({ ...toMetrics(clientScores), examples: clientScores.examples }, client);
      federation.report(toMetrics(means));
      if (means.withRmse) return;
      federation.report({
        accuracyWorst: [...byClient.values()].reduce((worst, { accuracy }) => Math.min(worst, accuracy), Infinity),
        accuracySpread: Math.sqrt(Math.max(0, means.squared - means.accuracy ** 2)),
      });
    },
  };
}

/** The same for one model of any kind. */
export const personalEvaluation = <Request extends Fields, ClientState>(
  model: Layer | Domain['model'],
  request: Request,
  getWeights: (requestValues: FieldValues<Request>, clientState: ClientState) => Tensors,
): { task: Task; report(federation: Federation<Domain>, requestValues: FieldValues<Request>): Promise<void> } =>
  'rank' in model
    ? rankingEvaluation(model, request, getWeights)
    : clientEvaluation(request, (requestValues, clientState: ClientState) => ({
        model,
        weights: getWeights(requestValues, clientState),
      }));

/** Scores a shared model: on the server's test data if it has any, and otherwise on the clients'. */
export function sharedEvaluation(model: Layer | Domain['model']) {
  const onClients = personalEvaluation(model, { weights: tensors(model.tensors) }, ({ weights }) => weights);
  return {
    task: onClients.task,
    async report({ weights }: { weights: Tensors }, federation: Federation<Domain>): Promise<void> {
      const { compute, test } = federation;
      if (test && 'rank' in model)
        federation.report(await evaluateRanker(compute, model, weights, test as Ranking['data']));
      else if (test) federation.report(await score(compute, model, weights, test));
      else await onClients.report(federation, { weights });
    },
  };
}
