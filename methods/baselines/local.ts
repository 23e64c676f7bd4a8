import {
  type Client,
  checkSupervisedData,
  createLabelSkewControls,
  type Domain,
  defineMethod,
  type FitResult,
  fitLocal,
  getStartingWeights,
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
  mixesModels: true,

  create(setup) {
    const { job, options, schema, groups } = setup;
    // Building the controls now refuses options that do not suit a model before round 1.
    for (const model of groups.size > 0 ? groups.values() : [setup.model])
      createLabelSkewControls(options, { model, schema });
    const evaluation = personalEvaluation(
      setup.model,
      {},
      (_, { weights }: LocalClientState) => weights,
      ({ model }) => model,
    );

    // The request is the same in every round, so a client downloads it once.
    const train = task({
      name: 'train',
      weightedByRows: true,
      request: { start: tensors(setup.model.tensors) },
      reply: { loss: metric() },
      async run({ start }, client: Client<LocalClientState, Domain>) {
        const { model, data, state } = client;
        const { weights, optimizerState, memory, pinned, loss } = await fitLocal(setup, client, {
          ...(state ?? { weights: model === setup.model ? start : await getStartingWeights(job, model) }),
          ...createLabelSkewControls(options, { model, schema })(data.train),
        });
        return { reply: { loss }, weight: data.train.size, state: { weights, optimizerState, memory, pinned } };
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
