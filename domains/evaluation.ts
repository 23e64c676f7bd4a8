import type { Client, Domain, Federation, Task } from '../federation/contract.js';
import { type Fields, type FieldValues, tensors } from '../federation/fields.js';
import type { LanguageModel } from '../models/language/model.js';
import type { Layer } from '../models/nn/layer.js';
import type { Tensors } from '../shared/tensor/tensor.js';
import { createEvaluation, type ModelEvaluator } from './evaluation-task.js';
import { getModelAdapter } from './index.js';
import { NO_SCORES, SUPERVISED_SCORES, toScoreValues } from './supervised-scores.js';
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
  ) => { model: Layer | LanguageModel; weights: Tensors },
) {
  return createEvaluation(
    SUPERVISED_SCORES,
    request,
    async (requestValues, { compute, data, state }: Client<unknown, Domain>) => {
      if (!data.test) return NO_SCORES;
      const { model, weights } = assembleModel(requestValues, state as ClientState);
      return createEvaluator(model).scoreOnClient(compute, weights, data);
    },
  );
}

/** Has each client score its own weights for one model, which may be of any kind. */
export function personalEvaluation<Request extends Fields, ClientState>(
  model: Layer | Domain['model'],
  request: Request,
  getWeights: (requestValues: FieldValues<Request>, clientState: ClientState) => Tensors,
) {
  const { format, scoreOnClient } = createEvaluator(model);
  return createEvaluation(format, request, (requestValues, { compute, data, state }: Client<unknown, Domain>) =>
    scoreOnClient(compute, getWeights(requestValues, state as ClientState), data),
  );
}

/** Scores a shared model: on the server's test data if it has any, and otherwise on the clients'. */
export function sharedEvaluation(model: Layer | Domain['model']) {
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
