import * as z from 'zod';
import { normalizeInPlace } from '../../models/index.js';
import type { ElstarRanker } from '../../models/ranking/elstar/ranker.js';
import {
  type Client,
  defineMethod,
  federatedKMeans,
  type Ranking,
  rankingAveraging,
  rowViews,
  withData,
} from '../index.js';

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
    /** Iterations of federated k-means over clicked articles, which place the prototypes before round 1 trains. */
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
        for (const row of rowViews(centres)) normalizeInPlace(row as Float32Array);
        const prototypes = withData(weights[PROTOTYPES], centres.data);
        return method.round({ weights: { ...weights, [PROTOTYPES]: prototypes } }, federation);
      },
    };
  },
});
