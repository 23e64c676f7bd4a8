import { quantisePoint, splitCodebooks } from '../../../models/index.js';
import type { ItemFeatures } from '../../../models/ranking/unpair-gr/item-features.js';
import type { UnpairGrOptions } from '../../../models/ranking/unpair-gr/options.js';
import { CODEBOOKS } from '../../../models/ranking/unpair-gr/tokenizer.js';
import {
  type Client,
  type Federation,
  federatedKMeans,
  float32,
  int32,
  minClusterSize,
  number,
  type Ranking,
  range,
  type Setup,
  type Tensors,
  task,
  tensors,
  total,
  withData,
} from '../../index.js';

/** Starts the codebooks by k-means across clients, a level at a time. The first centres are drawn around the pooled mean. */
export function initCodebooks({ job, model }: Setup<unknown, Ranking>, itemFeatures: ItemFeatures, passes: number) {
  const {
    levels,
    codes,
    tokenizer: { width },
  } = model.options as UnpairGrOptions;
  const given = { ...itemFeatures.tokenizer.tensors, level: { dtype: 'int32', shape: [1] } } as const;

  /** The client's item vectors, less their quantisation by the earlier levels. */
  async function computeResiduals(
    { level, ...weights }: Tensors,
    { compute, data: { train } }: Client<unknown, Ranking>,
  ) {
    const { vectors } = await itemFeatures.encodeItems(
      compute,
      weights,
      train,
      itemFeatures.indexDataset(train).trainingRows,
    );
    const earlierLevels = splitCodebooks(weights[CODEBOOKS], codes).slice(0, level.data[0]);
    return vectors.map((vector) => quantisePoint(vector, earlierLevels).residual);
  }

  const row = { dtype: 'float32', shape: [width] } as const;
  const momentsTask = task({
    name: 'moments',
    request: { given: tensors(given) },
    reply: { of: tensors({ sums: row, squares: row }), count: number({ min: 0 }) },
    async run(request, client: Client<unknown, Ranking>) {
      const residuals = await computeResiduals(request.given, client);
      const points = residuals.length < minClusterSize(job) ? [] : residuals;
      const [sums, squares] = [1, 2].map((power) =>
        float32(range(width).map((i) => total(points.map((point) => point[i] ** power)))),
      );
      return { reply: { of: { sums, squares }, count: points.length } };
    },
  });
  const clustering = federatedKMeans(job, [codes, width], given, computeResiduals);

  return {
    tasks: [momentsTask, clustering.task],
    /** Gives the weights with their new codebooks, and the number of items behind those. */
    async run(federation: Federation<Ranking>, weights: Tensors) {
      const codebooks = withData(weights[CODEBOOKS], weights[CODEBOOKS].data.slice());
      const random = federation.random.fork('centres');
      let items = 0;
      for (const level of range(levels)) {
        const given = { ...weights, [CODEBOOKS]: codebooks, level: int32([level]) };
        const { of, count } = await federation.sum(momentsTask, { given });
        items = count;
        if (count === 0) break;
        const initialCentres = range(codes * width).map((place) => {
          const [mean, square] = [of.sums, of.squares].map(({ data }) => data[place % width] / count);
          return mean + Math.sqrt(Math.max(0, square - mean ** 2)) * random.normal();
        });
        codebooks.data.set(
          (await clustering.run(federation, float32(initialCentres), given, passes)).data,
          level * codes * width,
        );
      }
      return { weights: { ...weights, [CODEBOOKS]: codebooks }, items };
    },
  };
}
