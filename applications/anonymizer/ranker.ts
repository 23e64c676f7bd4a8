import { INTENTS, PERSONAL_ATTRIBUTES } from '../../datasets/ranking/attribute-and-intent-labels.js';
import type { RankingExamples } from '../../datasets/ranking/dataset.js';
import { RankingMetricAccumulator } from '../../datasets/ranking/metrics.js';
import { filterByKind, type RankingRecord } from '../../datasets/ranking/records.js';
import type { Compute } from '../../kernels/engine.js';
import { inBatches } from '../../models/ranking/in-batches.js';
import { InferenceStepCache } from '../../models/ranking/inference-step-cache.js';
import { type IntentAnonyOptions, intentAnonySchema } from '../../models/ranking/intent-anony/options.js';
import { defineRanker, type LoadedRankerAssets, type Ranked, type RankerModel } from '../../models/ranking/ranker.js';
import { type SentenceEncoder, stackVectors } from '../../models/text/encoder.js';
import { buildBatches, Learner } from '../../models/training/learner.js';
import { argmax } from '../../shared/math.js';
import { memoize } from '../../shared/memoize.js';
import { rowViews } from '../../shared/tensor/rows.js';
import type { Tensors } from '../../shared/tensor/tensor.js';
import { type AnonymizerStages, anonymize } from './anonymize.js';
import { type Head, IntentAnonyNetwork } from './network.js';
import type { Cue } from './rules.js';
import { createWordEmbedder, findWords, type PostExample, toPostExample } from './training-examples.js';

// The part of IntentAnony that clients train together: it recognises intents, and finds cues that the lexicon lacks.

const INFERENCE_BATCH_SIZE = 1024;

export interface IntentAnonyModel extends RankerModel {
  /** The anonymizer's stages that these weights supply. */
  createStages(compute: Compute, weights: Tensors): Promise<Required<Omit<AnonymizerStages, 'reword'>>>;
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

  const createStages: IntentAnonyModel['createStages'] = async (compute, weights) => {
    const predict = await createPredictor(compute, weights);
    async function detectCues(post: string): Promise<Cue[]> {
      const words = findWords(post);
      const distinctWords = [...new Set(words.map(({ word }) => word))];
      const vectors: ArrayLike<number>[] = [];
      for (const word of distinctWords) vectors.push(await embedWord(word));
      const predictions = await predict('cue', vectors);
      const probabilitiesByWord = new Map(distinctWords.map((word, i) => [word, predictions[i]]));
      return words.flatMap(({ word, start, end }) =>
        PERSONAL_ATTRIBUTES.flatMap((attribute, i): Cue[] => {
          const probability = probabilitiesByWord.get(word)?.[i] ?? 0;
          if (probability < options.threshold) return [];
          return [{ start, end, attribute, level: 'L2', reason: `the cue model gives it ${probability.toFixed(2)}` }];
        }),
      );
    }
    async function intents(post: string) {
      const [probabilities] = await predict('intent', [(await encoder.pooled([post])).data]);
      return Object.fromEntries(INTENTS.map((intent, i) => [intent, probabilities[i]]));
    }
    return { intents, detectors: [detectCues] };
  };

  return {
    tensors: network.tensors,
    createStages,
    tallies: ['intentAccuracy', 'cuePrecision', 'cueRecall', 'edited', 'withheld'],
    check() {},

    async fit(compute, data, fitOptions) {
      const { train } = await prepareData(data);
      const learner = await Learner.load(compute, network.tensors, fitOptions);
      return learner.train({
        inputs: network.inputs,
        batches: buildBatches(train, fitOptions, (examples) => network.pack(examples)),
        loss: (batch, pass) => network.loss(batch, pass),
        cacheKey: network,
      });
    },

    async assess(compute, weights, data) {
      const predict = await createPredictor(compute, weights);
      const stages = await createStages(compute, weights);
      const accumulator = new RankingMetricAccumulator();
      for (const { post, vector, intents, words } of (await prepareData(data)).test) {
        const [predictedIntents] = await predict('intent', [vector]);
        const result = await anonymize(post.post, stages, { scene: options.scenes.default });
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
      const rankings: Ranked[][] = [];
      for (const { post } of filterByKind('post', queries)) {
        const scored = Object.entries(await intents(post)).map(([id, score]) => ({ id, score }));
        rankings.push(scored.sort((a, b) => b.score - a.score).slice(0, top));
      }
      return rankings;
    },
  };
}

export default defineRanker({
  name: 'intent-anony',
  options: intentAnonySchema,
  reads: ['post'],
  needs: ['encoder'],
  training: { batchSize: 32, optimizer: { name: 'adam', lr: 3e-3 } },
  build,
});
