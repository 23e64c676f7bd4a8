import * as z from 'zod';
import { pickBy } from '../../shared/records.js';
import type { Tensors } from '../../shared/tensor.js';
import { sharedEvaluation } from '../common/evaluation.js';
import { defineMethod, type Federation, type Method, type Ranking } from '../contract.js';
import { rankingAverage } from '../ranking/averaged.js';
import { hasIds, type UnpairGr } from './model.js';
import { seeding } from './seeding.js';
import { type Census, tokenizing, tokenizingSchema } from './tokenizing.js';

interface State {
  readonly weights: Tensors;
  readonly census?: Census;
  /** The shops whose items are in the table. */
  readonly listed?: readonly string[];
}

export default defineMethod({
  name: 'unpair-gr',
  version: 1,
  summary:
    'Gives items one kind of semantic ID whichever of two views a shop has of them, and recommends by writing those.',
  trains: 'ranking',
  model: 'unpair-gr',
  options: z.strictObject({ tokenizer: tokenizingSchema.prefault({}) }),

  create(setup): Method<State, Tensors, Ranking> {
    const { stock, recommending } = setup.model as typeof setup.model & UnpairGr;
    const options = setup.options.tokenizer;
    const recommender = rankingAverage({ ...setup, options: {}, model: { ...setup.model, tensors: recommending } });
    if (!stock) return recommender;
    const seeds = seeding(setup, stock, options.clusterPasses);
    const tokenizer = tokenizing(setup, stock, options);
    const evaluation = sharedEvaluation(setup.model);

    async function tokenize({ weights, census }: State, federation: Federation<Ranking>): Promise<State> {
      if (census) return tokenizer.round(federation, weights, census);
      if (setup.job.rounds <= options.rounds)
        federation.warn('The run ends before the recommender trains. Raise rounds to reach it.');
      const seeded = await seeds.run(federation, tokenizer.ownIn(weights));
      return tokenizer.round(federation, { ...weights, ...seeded.weights }, tokenizer.firstCensus(seeded.items));
    }

    return {
      ...recommender,
      tasks: [...seeds.tasks, ...tokenizer.tasks, recommender.tasks[0], evaluation.task],
      evaluate: evaluation.report,
      async round(state, federation) {
        // A run that goes on from a saved model keeps its IDs.
        if (federation.round <= options.rounds && !hasIds(state.weights)) return tokenize(state, federation);
        const { listed = [] } = state;
        const newcomers = federation.cohort.filter((shop) => !listed.includes(shop));
        const weights = newcomers.length
          ? await tokenizer.publish(federation, state.weights, newcomers)
          : state.weights;
        const nowListed = [...new Set([...listed, ...federation.cohort])];
        const trained = await recommender.round(
          { weights: pickBy(weights, (_, name) => name in recommending) },
          federation,
        );
        return { weights: { ...weights, ...trained.weights }, listed: nowListed };
      },
    };
  },
});
