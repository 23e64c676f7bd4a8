import * as z from 'zod';
import { type Client, defineMethod, type Ranking } from '../../federation/contract.js';
import type { ElstarRanker } from '../../models/ranking/elstar/ranker.js';
import { normalizeInPlace, stackVectors } from '../../models/text/encoder.js';
import { rowViews } from '../../shared/tensor/rows.js';
import { federatedKMeans } from '../toolkit/k-means.js';
import { rankingAveraging } from '../toolkit/ranking-averaging.js';

const PROTOTYPES = 'pool.weight';
const PROJECTION = 'article.weight';

export default defineMethod({
  name: 'elstar',
  version: 1,
  summary:
    'Recommends articles by a number of long-term interests that suits each reader, and one short-term interest.',
  trains: 'ranking',
  model: 'elstar',
  options: z.strictObject({
    /** Passes of k-means over the articles that clients' readers have clicked, which move the prototypes before round 1 trains. */
    clusterPasses: z.int().min(0).max(100).default(0),
  }),

  create(setup) {
    const method = rankingAveraging({ ...setup, options: {} });
    const { clusterPasses } = setup.options;
    if (clusterPasses === 0) return method;
    const { tensors, clickedVectors } = setup.model as typeof setup.model & ElstarRanker;
    const clustering = federatedKMeans(
      setup.job,
      tensors[PROTOTYPES].shape,
      { [PROJECTION]: tensors[PROJECTION] },
      (requestWeights, client: Client<unknown, Ranking>) => clickedVectors(client.data.train, requestWeights),
    );
    return {
      ...method,
      tasks: [clustering.task, ...method.tasks],
      async round({ weights }, federation) {
        if (federation.round > 1) return method.round({ weights }, federation);
        const centres = await clustering.run(
          federation,
          weights[PROTOTYPES],
          { [PROJECTION]: weights[PROJECTION] },
          clusterPasses,
        );
        const prototypes = stackVectors(
          rowViews(centres).map((row) => normalizeInPlace(Float32Array.from(row))),
          centres.shape[1],
        );
        return method.round(
          { weights: { ...weights, [PROTOTYPES]: { ...weights[PROTOTYPES], ...prototypes } } },
          federation,
        );
      },
    };
  },
});
