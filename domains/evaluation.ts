import type { Examples } from '../datasets/encoding.js';
import type { Client, Domain, Federation, Setup, Task } from '../federation/contract.js';
import { type Fields, type FieldValues, tensors } from '../federation/fields.js';
import type { LanguageModel } from '../models/language/model.js';
import type { Layer } from '../models/nn/layer.js';
import type { Tensors } from '../shared/tensor/tensor.js';
import { createPooledEvaluation } from './classification/pooled-evaluation.js';
import { createWeightsField } from './classification/predictors.js';
import { createEvaluation, type ModelEvaluator, type SharedEvaluation } from './evaluation-task.js';
import { getModelAdapter } from './index.js';
import { NO_SCORES, SUPERVISED_SCORES, toClientMeans, toScoreValues } from './supervised-scores.js';
import { score } from './training.js';

function createEvaluator(model: Layer | Domain['model']): ModelEvaluator {
  return (
    getModelAdapter(model).createEvaluator?.(model as Domain['model']) ?? {
      format: SUPERVISED_SCORES,
      scoreOnClient: async (compute, weights, { test }) =>
        test ? toScoreValues(await score(compute, model, weights, test), test.size) : NO_SCORES,
      scoreOnServer: (compute, weights, test) => score(compute, model, weights, test),
    }
  );
}

/** Has each client score a model on its own test data. `assembleModel` builds that model from the request and the client's state. */
export function clientEvaluation<Request extends Fields, ClientState>(
  request: Request,
  assembleModel: (
    requestValues: FieldValues<Request>,
    clientState: ClientState,
    client: Pick<Client<unknown, Domain>, 'model'>,
  ) => { model: Layer | LanguageModel; weights: Tensors },
) {
  return createEvaluation(SUPERVISED_SCORES, request, async (requestValues, client: Client<unknown, Domain>) => {
    const { compute, data, state } = client;
    if (!data.test) return NO_SCORES;
    const { model, weights } = assembleModel(requestValues, state as ClientState, client);
    return createEvaluator(model).scoreOnClient(compute, weights, data);
  });
}

/**
 * Has each client score its own weights for a model of any kind. Where clients' models differ, `getClientModel` gives
 * each one's, which must have the same metrics as `model`.
 */
export function personalEvaluation<Request extends Fields, ClientState>(
  model: Layer | Domain['model'],
  request: Request,
  getWeights: (requestValues: FieldValues<Request>, clientState: ClientState) => Tensors,
  getClientModel: (client: Pick<Client<unknown, Domain>, 'model'>) => Layer | Domain['model'] = () => model,
) {
  return createEvaluation(createEvaluator(model).format, request, (requestValues, client: Client<unknown, Domain>) => {
    const weights = getWeights(requestValues, client.state as ClientState);
    return createEvaluator(getClientModel(client)).scoreOnClient(client.compute, weights, client.data);
  });
}

const OLDER_CLIENT_WARNING =
  'There are no pooled metrics, only means over clients such as accuracyMean. The replies of a secure sum must all be alike, and some clients need a newer Covey to send test sums.';

/** Has the clients score a classifier on all their test rows together, where they can. */
function pooledEvaluation(model: Layer) {
  const meansOnly = createEvaluation(
    { ...SUPERVISED_SCORES, toOverallMetrics: toClientMeans },
    { weights: createWeightsField(model) },
    ({ weights }, { compute, data }: Client<unknown, Domain>) =>
      createEvaluator(model).scoreOnClient(compute, weights, data),
  );
  const warnings = new Set<string>();
  const warnOnce = (federation: Federation<Domain>, message: string) => {
    if (!warnings.has(message)) federation.warn(message);
    warnings.add(message);
  };
  const task = {
    ...(meansOnly.task as Task),
    createPooledTask: (setup: Setup<unknown, Domain>) => createPooledEvaluation(model, meansOnly.task, setup, warnOnce),
  };
  return {
    task: task as Task,
    async report({ weights }: { weights: Tensors }, federation: Federation<Domain>): Promise<void> {
      const { compute, test } = federation;
      const pooled = await federation.getPooledTask?.(task);
      if (test && pooled) return pooled.task.scoreOnServer(federation, weights, test as Examples);
      if (test) return federation.report(await score(compute, model, weights, test));
      if (federation.scores === 'none') return;
      if (pooled?.canBeAsked) return pooled.task.scoreOnClients(federation, weights);
      if (pooled) warnOnce(federation, OLDER_CLIENT_WARNING);
      await meansOnly.report(federation, { weights });
    },
  };
}

/** Scores a shared model: on the server's test data if it has any, and otherwise on the clients'. */
export function sharedEvaluation(model: Layer | Domain['model']): SharedEvaluation {
  if ('forward' in model) return pooledEvaluation(model);
  const { createSharedEvaluation } = getModelAdapter(model);
  if (createSharedEvaluation) return createSharedEvaluation(model);
  const onClients = personalEvaluation(model, { weights: tensors(model.tensors) }, ({ weights }) => weights);
  const { scoreOnServer } = createEvaluator(model);
  return {
    task: onClients.task as Task,
    async report({ weights }: { weights: Tensors }, federation: Federation<Domain>): Promise<void> {
      const { compute, test } = federation;
      if (test) federation.report(await scoreOnServer(compute, weights, test));
      else await onClients.report(federation, { weights });
    },
  };
}
