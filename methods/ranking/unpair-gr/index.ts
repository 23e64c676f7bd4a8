import * as z from 'zod';
import { hasIds, type UnpairGrRanker } from '../../../models/ranking/unpair-gr/ranker.js';
import {
  defineMethod,
  type Federation,
  type Method,
  pickBy,
  type Ranking,
  rankingAveraging,
  SettingError,
  sharedEvaluation,
  type Tensors,
} from '../../index.js';
import { initCodebooks } from './init-codebooks.js';
import { type CodeUsage, tokenizerTraining, tokenizerTrainingSchema } from './tokenizer-training.js';

/** Checkpoints store these keys. */
interface UnpairGrState {
  readonly weights: Tensors;
  /** Present while the tokenizer trains. */
  readonly census?: CodeUsage;
  /** The clients whose items are in the table. */
  readonly listed?: readonly string[];
}

export default defineMethod({
  name: 'unpair-gr',
  version: 1,
  summary:
    'Gives items one kind of semantic ID whichever of two views a shop has of them, and recommends by writing those.',
  trains: 'ranking',
  model: 'unpair-gr',
  options: z.strictObject({ tokenizer: tokenizerTrainingSchema.prefault({}) }),

  create(setup): Method<UnpairGrState, Tensors, Ranking> {
    const { itemFeatures, recommenderTensors } = setup.model as typeof setup.model & UnpairGrRanker;
    const options = setup.options.tokenizer;
    const recommender = rankingAveraging({
      ...setup,
      options: {},
      model: { ...setup.model, tensors: pickBy(setup.model.tensors, (_, name) => name in recommenderTensors) },
    });
    if (!itemFeatures) return recommender;
    if (Object.keys(itemFeatures.tokenizer.tensors).some((name) => setup.model.tensors[name].role === 'frozen'))
      throw new SettingError(
        ['train', 'freeze'],
        '"unpair-gr" must train its tokenizer. Freeze only tensors of the recommender.',
      );
    const codebookInit = initCodebooks(setup, itemFeatures, options.clusterPasses);
    const tokenizer = tokenizerTraining(setup, itemFeatures, options);
    const evaluation = sharedEvaluation(setup.model);

    async function runTokenizerRound(
      { weights, census }: UnpairGrState,
      federation: Federation<Ranking>,
    ): Promise<UnpairGrState> {
      if (census) return tokenizer.round(federation, weights, census);
      if (setup.job.rounds <= options.rounds)
        federation.warn('The run ends before the recommender trains. Raise rounds to reach it.');
      const initialized = await codebookInit.run(federation, tokenizer.pickWeights(weights));
      return tokenizer.round(
        federation,
        { ...weights, ...initialized.weights },
        tokenizer.initialCodeUsage(initialized.items),
      );
    }

    return {
      ...recommender,
      tasks: [...codebookInit.tasks, ...tokenizer.tasks, recommender.tasks[0], evaluation.task],
      evaluate: evaluation.report,
      async round(state, federation) {
        // A run that goes on from a saved model keeps its IDs.
        if (federation.round <= options.rounds && !hasIds(state.weights)) return runTokenizerRound(state, federation);
        const { listed = [] } = state;
        const newClients = federation.cohort.filter((client) => !listed.includes(client));
        const weights = newClients.length
          ? await tokenizer.assignNewIds(federation, state.weights, newClients)
          : state.weights;
        const listedClients = [...new Set([...listed, ...federation.cohort])];
        const trained = await recommender.round(
          { weights: pickBy(weights, (_, name) => name in recommenderTensors) },
          federation,
        );
        return { weights: { ...weights, ...trained.weights }, listed: listedClients };
      },
    };
  },
});
