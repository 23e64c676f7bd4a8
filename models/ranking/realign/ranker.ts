import type { RankingExamples } from '../../../datasets/ranking/dataset.js';
import { filterByKind, type RankingRecord } from '../../../datasets/ranking/records.js';
import type { Compute, Workspace } from '../../../kernels/engine.js';
import { inputError } from '../../../shared/errors.js';
import { mean, range, topKIndices, total } from '../../../shared/math.js';
import { memoize } from '../../../shared/memoize.js';
import { rowViews } from '../../../shared/tensor/rows.js';
import { float32, int32, type Tensors } from '../../../shared/tensor/tensor.js';
import { padRows } from '../../language/packing.js';
import { Pass } from '../../nn/layer.js';
import type { SentenceEncoder } from '../../text/encoder.js';
import { buildBatches, type FitResult, Learner, scaleLearningRate } from '../../training/learner.js';
import { standardizeWithinGroup } from '../../training/policy-gradient.js';
import { inBatches } from '../in-batches.js';
import { defineRanker, type LoadedRankerAssets, type RankerFitOptions, type RankerModel } from '../ranker.js';
import { readStage, referenceWeightsAt, stageTensors } from '../stages.js';
import { evaluatePools, METRIC_NAMES } from './evaluation.js';
import { LIST_LENGTH, listUtility, plackettLuceLogProbs, sampleList } from './list-sampling-and-reward.js';
import { RealignNetwork } from './network.js';
import { type RealignOptions, realignSchema } from './options.js';
import { type CandidatePool, featureWidth, ProductIndex } from './product-index.js';

// REAlign (arXiv 2608.02500) reranks products by whether their visible fields meet each requirement of a query. The
// paper's policy is a language model; ours is an MLP on frozen embeddings.
//
// 1. Parse the query into requirements (`createRequirementParser`).
// 2. Mark each as satisfied, violated or unsupported for each product (`verifyRequirement`), and summarise the marks
//    (`computeConstraintState`).
// 3. Score each product from its embedding, BM25 and that summary (`ProductIndex.buildPool`, `RealignNetwork`).
// 4. Stage `warm`: train on the relevance labels and on near misses (`fitWarmStart`, below).
// 5. Stage `policy`: sample lists, reward them with `listUtility`, and update by group-relative advantages
//    (`fitPolicy`, below).

const INFERENCE_BATCH_SIZE = 32;
const UTILITY_TERMS = ['utility', 'relevance', 'satisfaction', 'evidence', 'violation'] as const;

function build(options: RealignOptions, assets: LoadedRankerAssets): RankerModel {
  const encoder = assets.text as SentenceEncoder;
  const network = new RealignNetwork(featureWidth(encoder));
  const tensors = { ...network.scorer.tensors, ...stageTensors };

  const getProductIndex = memoize(
    ({ all }: RankingExamples) => new ProductIndex(filterByKind('product', all), encoder, options),
  );
  async function buildPools(
    productIndex: ProductIndex,
    records: readonly RankingRecord[],
    size?: number,
  ): Promise<CandidatePool[]> {
    const pools = [];
    for (const search of filterByKind('search', records)) pools.push(await productIndex.buildPool(search, size));
    return pools;
  }
  const prepareData = memoize(async (data: RankingExamples) => ({
    train: (await buildPools(getProductIndex(data), data.train)).filter(({ candidates }) => candidates.length > 1),
    test: await buildPools(getProductIndex(data), data.test),
  }));

  function createScorer(workspace: Workspace) {
    const step = workspace.step(network.inputs.pools, (batch, trace) => ({
      scores: network.scores(batch, new Pass(trace)),
    }));
    return async (pools: readonly CandidatePool[]) => {
      const poolScores: number[][] = [];
      for (const batch of inBatches(pools, INFERENCE_BATCH_SIZE)) {
        const { scores } = await step(network.pack(batch));
        poolScores.push(...rowViews(scores).map((row, i) => [...row].slice(0, batch[i].candidates.length)));
      }
      return poolScores;
    };
  }

  function buildWarmStartBatch(pools: readonly CandidatePool[]): Tensors {
    const packed = network.pack(pools);
    const [, maxCandidates] = packed.poolMask.shape;
    const pairs = pools.flatMap(({ nearMisses }, query) =>
      nearMisses.map((pair) => pair.map((i) => query * maxCandidates + i)),
    );
    const targets = pools.map(({ gains }) => {
      const totalGain = total([...gains.values()]) || 1;
      return range(maxCandidates).map((i) => (gains.get(i) ?? 0) / totalGain);
    });
    return {
      ...packed,
      // A step cannot take an empty tensor, so the first pair is a dummy with a weight of 0.
      positives: int32([0, ...pairs.map(([positive]) => positive)]),
      nearMisses: int32([0, ...pairs.map(([, nearMiss]) => nearMiss)]),
      pairWeights: float32([0, ...pairs.map(() => options.pairs / pairs.length)]),
      targets: float32(...padRows(targets)),
    };
  }

  async function fitWarmStart(compute: Compute, pools: readonly CandidatePool[], fitOptions: RankerFitOptions) {
    const learner = await Learner.load(compute, tensors, fitOptions);
    return learner.train({
      inputs: network.inputs.warm,
      batches: buildBatches(pools, fitOptions, buildWarmStartBatch),
      loss: (batch, pass) => network.warmLoss(batch, pass),
    });
  }

  async function fitPolicy(
    compute: Compute,
    pools: readonly CandidatePool[],
    fitOptions: RankerFitOptions,
  ): Promise<FitResult> {
    const learner = await Learner.load(compute, tensors, scaleLearningRate(fitOptions, options.policyRate));
    const scoreCurrent = createScorer(learner.workspace);
    const scoreReference = createScorer(await compute.load(referenceWeightsAt('warm', fitOptions.pinned)));
    const listsRandom = fitOptions.random.fork('lists');
    const allUtilities: ReturnType<typeof listUtility>[] = [];

    /** Samples a group of lists for each pool from the current policy. */
    async function rollOut(batch: readonly CandidatePool[]): Promise<Tensors> {
      const scores = await scoreCurrent(batch);
      const referenceScores = await scoreReference(batch);
      const samples = batch.flatMap((pool, query) => {
        const lists = range(options.groupSize).map(() => sampleList(scores[query], listsRandom));
        const utilities = lists.map((list) => listUtility(list, pool, options.utility));
        allUtilities.push(...utilities);
        const advantages = standardizeWithinGroup(utilities.map(({ utility }) => utility));
        return lists.map((list, i) => ({ query, list, advantage: advantages[i] }));
      });
      const padByPosition = (getRow: (sample: (typeof samples)[number]) => number[]) =>
        padRows(samples.map(getRow), { atLeast: LIST_LENGTH });
      return {
        ...network.pack(batch),
        listQueries: int32(samples.map(({ query }) => query)),
        advantage: float32(samples.map(({ advantage }) => advantage)),
        lists: int32(...padByPosition(({ list }) => list)),
        mask: float32(...padByPosition(({ list }) => list.map(() => 1))),
        old: float32(...padByPosition(({ query, list }) => plackettLuceLogProbs(scores[query], list))),
        reference: float32(...padByPosition(({ query, list }) => plackettLuceLogProbs(referenceScores[query], list))),
      };
    }

    async function* batches() {
      for await (const batch of buildBatches(pools, fitOptions, rollOut)) {
        for (let update = 0; update < options.updates; update++) yield batch;
      }
    }

    const result = await learner.train({
      inputs: network.inputs.policy,
      batches: batches(),
      loss: (batch, pass) => network.policyLoss(batch, pass),
    });
    const meanTerms = UTILITY_TERMS.map((term) => [term, mean(allUtilities.map((terms) => terms[term])) || 0]);
    return { ...result, figures: Object.fromEntries(meanTerms) };
  }

  return {
    tensors,
    stages: [
      { name: 'warm', rounds: options.warmRounds },
      { name: 'policy', pins: ['warm'], reports: UTILITY_TERMS },
    ],
    tallies: METRIC_NAMES,
    errors: ['ndcg10', 'violation5'],
    check(data) {
      for (const search of filterByKind('search', data.all)) getProductIndex(data).resolveCandidates(search);
    },

    async fit(compute, data, fitOptions) {
      const { train } = await prepareData(data);
      const fitStage = readStage(fitOptions.weights) === 0 ? fitWarmStart : fitPolicy;
      return fitStage(compute, train, fitOptions);
    },

    async assess(compute, weights, data) {
      const { test } = await prepareData(data);
      const scorePools = createScorer(await compute.load(weights));
      return evaluatePools(test, await scorePools(test));
    },

    async rank(compute, weights, { queries, context, top }) {
      const products = filterByKind('product', context);
      if (products.length === 0) throw inputError('There are no products to rank. Give them as the context.');
      const pools = await buildPools(
        new ProductIndex(products, encoder, options),
        queries,
        Math.max(top, options.pool),
      );
      const scorePools = createScorer(await compute.load(weights));
      return (await scorePools(pools)).map((scores, query) =>
        topKIndices(scores, top).map((i) => {
          const { product, marks } = pools[query].candidates[i];
          return { id: product.product, score: scores[i], evidence: marks };
        }),
      );
    },
  };
}

export default defineRanker({
  name: 'realign',
  options: realignSchema,
  reads: ['search'],
  needs: ['encoder'],
  training: { batchSize: 16, optimizer: { name: 'adam', lr: 1e-3 } },
  build,
});
