import type { RankingRecord } from '../../datasets/ranking/records.js';
import { inputError } from '../../shared/errors.js';
import { SeededRandom } from '../../shared/random/seeded.js';
import { initialWeights } from '../nn/layer.js';
import type { LoadedRankerAssets, Ranker, RankerDefinition, RankerOptions } from './ranker.js';

const RECORD_KIND_LABELS = {
  impression: 'a user\'s "history"',
  search: 'a search',
  paper: 'a paper',
  fact: 'a fact',
  listing: 'a listing',
  product: 'a product',
  post: 'a "post"',
};

/** Builds a ranker, and adds checks that its data and queries are records of the kinds that it reads. */
export function buildRanker(
  { build, reads }: RankerDefinition,
  options: RankerOptions,
  loadedAssets: LoadedRankerAssets,
): Ranker {
  const model = build(options, loadedAssets);
  const { text: _, chat: __, ...provisions } = loadedAssets;
  const assertRecordKinds = (records: readonly RankingRecord[], kinds: typeof reads) => {
    const unexpected = records.find(({ kind }) => !kinds.includes(kind));
    if (unexpected)
      throw inputError(
        `${unexpected.where}: this is ${RECORD_KIND_LABELS[unexpected.kind]}, and ${options.name} needs ${RECORD_KIND_LABELS[kinds[0]]}.`,
      );
  };
  return {
    ...model,
    kind: 'ranking',
    options: options as Ranker['options'],
    provisions,
    check(data) {
      // Some layouts come with listings or products, which a ranker that has no use for them must tolerate.
      assertRecordKinds(data.all, data.size ? [...reads, 'listing', 'product'] : reads);
      model.check(data);
    },
    async rank(compute, weights, request) {
      assertRecordKinds(request.queries, reads.slice(0, 1));
      assertRecordKinds(request.context, [...reads, 'listing', 'product']);
      return request.queries.length ? model.rank(compute, weights, request) : [];
    },
  };
}

/** The initial weights, from the job's seed. */
export async function initRankerWeights({ seed }: { seed: number }, { tensors, start }: Ranker) {
  const random = new SeededRandom(seed, 'weights');
  const randomWeights = initialWeights(tensors, random);
  return start ? start(randomWeights, random.fork('start')) : randomWeights;
}
