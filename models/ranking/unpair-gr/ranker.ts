import { RankingMetricAccumulator } from '../../../datasets/ranking/metrics.js';
import type { Compute } from '../../../kernels/engine.js';
import { inputError } from '../../../shared/errors.js';
import { mean } from '../../../shared/math.js';
import { type Tensors, withData } from '../../../shared/tensor/tensor.js';
import type { ParameterSpecs } from '../../nn/layer.js';
import { createRandomIdTable, NO_CODE, resolveIdShape, SemanticIdTable } from '../generative/id-table.js';
import { GenerativeRecommender } from '../generative/recommender.js';
import { InferenceStepCache } from '../inference-step-cache.js';
import { defineRanker, type LoadedRankerAssets, type RankerModel } from '../ranker.js';
import { ItemFeatures, resolveItemViews } from './item-features.js';
import { needsTokenizer, type UnpairGrOptions, unpairGrSchema } from './options.js';

// UnpairGR (arXiv 2608.02477) puts all items in one space of semantic IDs, whether they have a text, an image or both.
// It recommends by generating those IDs.
//
// 1. Encode each view with its own MLP and a shared trunk, and quantise it (`ItemTokenizer.encode`).
// 2. Fuse an item's two views by how confident their codes are (`reliabilityWeights`).
// 3. Train the tokenizer on paired and unpaired items (`ItemTokenizer.loss`).
// 4. Freeze it, and give every item a unique ID (`assignIds`).
// 5. Train a decoder to generate the next item's ID (`GenerativeRecommender`).
//
// The method in methods/ranking/unpair-gr/ runs steps 3 and 4, which need rounds of their own. `fit` here is step 5.

export interface UnpairGrRanker extends RankerModel {
  /** The tensors of the decoder and the table of IDs, without the tokenizer's. */
  readonly recommenderTensors: ParameterSpecs;
  readonly itemFeatures?: ItemFeatures;
}

/** Whether the tokenizer has finished and IDs have been assigned. */
export const hasIds = ({ ids }: Tensors) => ids.data.some((code) => code !== NO_CODE);

function build(options: UnpairGrOptions, { catalogue, text }: LoadedRankerAssets): UnpairGrRanker {
  const itemCount = catalogue.items.length;
  const shape = resolveIdShape(options, itemCount);
  const recommender = new GenerativeRecommender(options, catalogue, shape);
  const itemFeatures = needsTokenizer(options)
    ? new ItemFeatures(options, catalogue, recommender.impressions, text)
    : undefined;
  const recommenderTensors: ParameterSpecs = {
    ...recommender.idDecoder.decoder.tensors,
    ids: { dtype: 'int32', shape: [itemCount, shape.levels], role: 'frozen', initial: () => NO_CODE },
  };
  const stepCache = new InferenceStepCache();
  const loadRecommender = async (compute: Compute, weights: Tensors) => ({
    run: stepCache.bind(await compute.load(weights)),
    table: SemanticIdTable.from(weights.ids),
  });

  return {
    itemFeatures,
    recommenderTensors,
    tensors: { ...recommenderTensors, ...itemFeatures?.tokenizer.tensors },
    tallies: [...GenerativeRecommender.metricNames, 'agreement', 'shuffledAgreement'],
    errors: ['hr10', 'ndcg10', 'agreement'],
    check(data) {
      if (data.size) recommender.impressions.indexDataset(data);
      itemFeatures?.indexDataset(data);
    },
    start: async (randomWeights, random) =>
      itemFeatures
        ? randomWeights
        : { ...randomWeights, ids: withData(randomWeights.ids, createRandomIdTable(itemCount, shape, random).data) },

    fit(compute, data, fitOptions) {
      const table = SemanticIdTable.from(fitOptions.weights.ids);
      return recommender.fit(
        compute,
        recommenderTensors,
        fitOptions,
        recommender.buildItemSequences(data, table),
        (sequence) => sequence.map((item) => table.ids[item]),
      );
    },

    async assess(compute, weights, data) {
      const accumulator = new RankingMetricAccumulator();
      // How often an item's two views get the same first code, against how often the views of different items do.
      const { firstCodes = [] } =
        (await itemFeatures?.encodeItems(compute, weights, data, itemFeatures.indexDataset(data).heldOut)) ?? {};
      for (const [row, [first, second]] of firstCodes.entries()) {
        const shuffledAgreement = mean(firstCodes.toSpliced(row, 1).map(([, other]) => Number(first === other)));
        accumulator.add({ agreement: Number(first === second), shuffledAgreement });
      }
      return hasIds(weights)
        ? recommender.evaluate(await loadRecommender(compute, weights), data, accumulator)
        : accumulator;
    },

    async rank(compute, weights, { queries, top }) {
      if (!hasIds(weights))
        throw inputError('The model has no semantic IDs yet: its run ended while the tokenizer was training.');
      return recommender.rank(await loadRecommender(compute, weights), queries, top);
    },
  };
}

export default defineRanker({
  name: 'unpair-gr',
  options: unpairGrSchema,
  reads: ['impression', 'listing'],
  needs: ['catalogue'],
  readsText: (options, catalogue) =>
    needsTokenizer(options) && resolveItemViews(options, catalogue).some(([, size]) => size === 'text'),
  exclusive: true,
  training: { batchSize: 64, clipNorm: 1, optimizer: { name: 'adamw', lr: 3e-3 } },
  build,
});
