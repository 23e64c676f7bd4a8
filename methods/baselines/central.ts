import * as z from 'zod';
import {
  type Client,
  checkSupervisedData,
  type Domain,
  defineMethod,
  type FitResult,
  fitLocal,
  metric,
  omitFrozen,
  sharedEvaluation,
  task,
  tensors,
} from '../index.js';

/** Ordinary training, cut into rounds: the one client keeps its optimiser from each to the next. */
export default defineMethod({
  name: 'central',
  version: 1,
  summary: 'The upper bound: one client trains on all the data.',
  trains: 'any',
  options: z.strictObject({}),
  pooled: true,

  create(setup) {
    const { job, model } = setup;
    const evaluation = sharedEvaluation(model);

    const train = task({
      name: 'train',
      weightedByRows: true,
      trainsOnly: true,
      request: { weights: tensors(model.tensors) },
      reply: { weights: tensors(omitFrozen(job, model.tensors)), loss: metric() },
      async run(request, client: Client<Pick<FitResult, 'optimizerState' | 'memory' | 'pinned'>, Domain>) {
        const { weights, optimizerState, memory, pinned, loss } = await fitLocal(setup, client, {
          ...request,
          ...client.state,
        });
        return {
          reply: { weights: omitFrozen(job, weights), loss },
          weight: client.data.train.size,
          state: { optimizerState, memory, pinned },
        };
      },
    });

    return {
      tasks: [train, evaluation.task],
      checkData: checkSupervisedData,
      initial: ({ weights }) => ({ weights }),
      async round(state, federation) {
        const { weights, loss } = await federation.mean(train, state);
        federation.report({ trainLoss: loss });
        return { weights: { ...state.weights, ...weights } };
      },
      evaluate: evaluation.report,
      model: ({ weights }) => weights,
    };
  },
});
