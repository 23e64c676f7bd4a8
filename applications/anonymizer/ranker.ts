import { INTENTS, PERSONAL_ATTRIBUTES } from '../../datasets/ranking/attribute-and-intent-labels.js';
import { getRecordOwner, type RankingExamples } from '../../datasets/ranking/dataset.js';
import { RankingMetricAccumulator } from '../../datasets/ranking/metrics.js';
import { filterByKind, type RankingRecord } from '../../datasets/ranking/records.js';
import type { Compute } from '../../kernels/engine.js';
import { constantParameter } from '../../models/nn/layers.js';
import { inBatches } from '../../models/ranking/in-batches.js';
import { InferenceStepCache } from '../../models/ranking/inference-step-cache.js';
import { type IntentAnonyOptions, intentAnonySchema } from '../../models/ranking/intent-anony/options.js';
import { defineRanker, type LoadedRankerAssets, type Ranked, type RankerModel } from '../../models/ranking/ranker.js';
import { type SentenceEncoder, stackVectors } from '../../models/text/encoder.js';
import { buildBatches, Learner } from '../../models/training/learner.js';
import { argmax } from '../../shared/math.js';
import { memoize } from '../../shared/memoize.js';
import { rowViews } from '../../shared/tensor/rows.js';
import { type Tensors, withData } from '../../shared/tensor/tensor.js';
import { type AnonymizerStages, anonymizeByAuthor } from './anonymize.js';
import { ATTRIBUTE_CLASSES } from './attribute-classes.js';
import type { Cue, Span } from './cues.js';
import { createChainDetector, sumWordsByClass } from './evidence-chains.js';
import { type Head, IntentAnonyNetwork } from './network.js';
import {
  createWordEmbedder,
  findWords,
  LEARNED_CUE_LEVEL,
  type PostExample,
  toPostExample,
} from './training-examples.js';

// The part of IntentAnony that clients train together: it recognises intents, finds cues that the rules lack, and
// guesses an author's attributes to trace their evidence.

const INFERENCE_BATCH_SIZE = 1024;
const CLASS_SUMS = 'evidence.sums';
/** The sums are a running average over rounds, so that they remember clients which are not drawn every time. */
const SUMS_MOMENTUM = 0.9;

type DetectionOptions = Pick<IntentAnonyOptions, 'threshold' | 'evidence'>;

export interface IntentAnonyModel extends RankerModel {
  /** The anonymizer's stages that these weights supply. `overrides` replace the options that training does not depend on. */
  createStages(
    compute: Compute,
    weights: Tensors,
    overrides?: Partial<DetectionOptions>,
  ): Promise<Required<Pick<AnonymizerStages, 'intents' | 'authorDetectors'>>>;
}

function build(options: IntentAnonyOptions, assets: LoadedRankerAssets): IntentAnonyModel {
  const encoder = assets.text as SentenceEncoder;
  const network = new IntentAnonyNetwork(encoder.width);
  const stepCache = new InferenceStepCache();
  const embedWord = createWordEmbedder(encoder);

  async function buildExamples(records: readonly RankingRecord[]): Promise<PostExample[]> {
    const examples = [];
    for (const post of filterByKind('post', records))
      examples.push(await toPostExample(post, encoder, embedWord, options.likeness));
    return examples;
  }
  const prepareData = memoize(async ({ train, test }: RankingExamples) => ({
    train: await buildExamples(train),
    test: await buildExamples(test),
  }));

  const sumClientWords = memoize(({ train }: RankingExamples) =>
    sumWordsByClass(filterByKind('post', train), embedWord, encoder.width),
  );
  const tensors = {
    ...network.tensors,
    ...(options.evidence && {
      [CLASS_SUMS]: constantParameter([ATTRIBUTE_CLASSES.length, encoder.width + 1], 0, 'statistic'),
    }),
  };

  async function createPredictor(compute: Compute, weights: Tensors) {
    const run = stepCache.bind(await compute.load(weights));
    return async (head: Head, vectors: readonly ArrayLike<number>[]) => {
      const outputs = [];
      for (const batch of inBatches(vectors, INFERENCE_BATCH_SIZE)) {
        const { probabilities } = await run(head, { x: stackVectors(batch, encoder.width) }, ({ x }, pass) => ({
          probabilities: network.probabilities(head, x, pass),
        }));
        outputs.push(...rowViews(probabilities));
      }
      return outputs;
    };
  }

  const createStages: IntentAnonyModel['createStages'] = async (compute, weights, overrides) => {
    const { threshold, evidence } = { ...options, ...overrides };
    const predict = await createPredictor(compute, weights);
    async function findWordCues(posts: readonly string[]): Promise<Cue[][]> {
      const wordsByPost = posts.map(findWords);
      const distinctWords = [...new Set(wordsByPost.flat().map(({ word }) => word))];
      const vectors: ArrayLike<number>[] = [];
      for (const word of distinctWords) vectors.push(await embedWord(word));
      const predictions = await predict('cue', vectors);
      const probabilitiesByWord = new Map(distinctWords.map((word, i) => [word, predictions[i]]));
      const toCues = ({ word, start, end }: Span & { word: string }) =>
        PERSONAL_ATTRIBUTES.flatMap((attribute, i): Cue[] => {
          const probability = probabilitiesByWord.get(word)?.[i] ?? 0;
          if (probability < threshold) return [];
          const reason = `the cue model gives it ${probability.toFixed(2)}`;
          return [{ start, end, attribute, level: LEARNED_CUE_LEVEL, reason }];
        });
      return wordsByPost.map((words) => words.flatMap(toCues));
    }
    async function intents(posts: readonly string[]) {
      const predictions = await predict('intent', rowViews(await encoder.pooled(posts)));
      return predictions.map((row) => Object.fromEntries(INTENTS.map((intent, i) => [intent, row[i]])));
    }
    const chainDetectors = evidence ? [createChainDetector(weights[CLASS_SUMS], embedWord, evidence)] : [];
    return { intents, authorDetectors: [findWordCues, ...chainDetectors] };
  };

  return {
    tensors,
    reveals: options.evidence
      ? "The change in the model shows how many of a client's words come from authors of each age group, sex, field of work and so on."
      : undefined,
    createStages,
    tallies: ['intentAccuracy', 'cuePrecision', 'cueRecall', 'edited', 'withheld'],
    check() {},

    async fit(compute, data, fitOptions) {
      const { train } = await prepareData(data);
      const learner = await Learner.load(compute, tensors, fitOptions);
      const result = await learner.train({
        inputs: network.inputs,
        batches: buildBatches(train, fitOptions, (examples) => network.pack(examples)),
        loss: (batch, pass) => network.loss(batch, pass),
        cacheKey: network,
      });
      if (!options.evidence) return result;
      const { data: ownSums } = await sumClientWords(data);
      const sums = result.weights[CLASS_SUMS];
      const updated = sums.data.map((value, i) => SUMS_MOMENTUM * value + (1 - SUMS_MOMENTUM) * ownSums[i]);
      return { ...result, weights: { ...result.weights, [CLASS_SUMS]: withData(sums, updated) } };
    },

    async assess(compute, weights, data) {
      const predict = await createPredictor(compute, weights);
      const stages = await createStages(compute, weights);
      const accumulator = new RankingMetricAccumulator();
      const { test } = await prepareData(data);
      const texts = test.map(({ post }) => post.post);
      const authors = test.map(({ post }) => getRecordOwner(post) as string);
      const results = await anonymizeByAuthor(texts, authors, stages, { scene: options.scenes.default });
      for (const [index, { post, vector, intents, words }] of test.entries()) {
        const [predictedIntents] = await predict('intent', [vector]);
        const result = results[index];
        accumulator.add({
          intentAccuracy: post.intent ? Number(argmax(predictedIntents) === argmax(intents)) : Number.NaN,
          edited: Number(result.text !== null && result.edits.length > 0),
          withheld: Number(result.text === null),
        });
        const vectors = words.map((word) => word.vector);
        for (const [row, probabilities] of (await predict('cue', vectors)).entries())
          for (const [i, label] of words[row].cueLabels.entries()) {
            const predicted = Number(probabilities[i] >= options.threshold);
            if (predicted) accumulator.add({ cuePrecision: label });
            if (label) accumulator.add({ cueRecall: predicted });
          }
      }
      return accumulator;
    },

    /** Ranks the intents of each post. */
    async rank(compute, weights, { queries, top }) {
      const { intents } = await createStages(compute, weights);
      const posts = filterByKind('post', queries).map(({ post }) => post);
      return (await intents(posts)).map((probabilities): Ranked[] => {
        const scored = Object.entries(probabilities).map(([id, score]) => ({ id, score }));
        return scored.sort((a, b) => b.score - a.score).slice(0, top);
      });
    },
  };
}

export default defineRanker({
  name: 'intent-anony',
  options: intentAnonySchema,
  revisedDefaults: ({ from }) => (from ? {} : { evidence: 0.09 }),
  reads: ['post'],
  needs: ['encoder'],
  training: { batchSize: 32, optimizer: { name: 'adam', lr: 3e-3 } },
  build,
});
