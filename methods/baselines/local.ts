import {
  type Client,
  checkSupervisedData,
  createLabelSkewControls,
  type Domain,
  defineMethod,
  type FitResult,
  fitLocal,
  labelSkewOptions,
  metric,
  personalEvaluation,
  task,
  tensors,
} from '../index.js';

type LocalClientState = Pick<FitResult, 'weights' | 'optimizerState' | 'memory' | 'pinned'>;

export default defineMethod({
  name: 'local',
  version: 1,
  summary: 'The lower bound: each client trains alone, and only its scores leave it.',
  trains: 'any',
  options: labelSkewOptions,

  create(setup) {
    const getSkewControls = createLabelSkewControls(setup.options, setup);
    const evaluation = personalEvaluation(setup.model, {}, (_, clientState: LocalClientState) => clientState.weights);

    // The request is the same in every round, so a client downloads it once.
    const train = task({
      name: 'train',
      weightedByRows: true,
      request: { start: tensors(setup.model.tensors) },
      reply: { loss: metric() },
      async run({ start }, client: Client<LocalClientState, Domain>) {
        const { weights, optimizerState, memory, pinned, loss } = await fitLocal(setup, client, {
          ...(client.state ?? { weights: start }),
          ...getSkewControls(client.data.train),
        });
        return { reply: { loss }, weight: client.data.train.size, state: { weights, optimizerState, memory, pinned } };
      },
    });

    return {
      tasks: [train, evaluation.task],
      checkData: checkSupervisedData,
      initial: ({ weights }) => ({ start: weights }),
      async round(state, federation) {
        federation.report({ trainLoss: (await federation.mean(train, state)).loss });
        return state;
      },
      evaluate: (_, federation) => evaluation.report(federation, {}),
      personalModel: (clientState: LocalClientState) => ({ weights: clientState.weights }),
    };
  },
});
