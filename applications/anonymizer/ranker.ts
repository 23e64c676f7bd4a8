import { sequentialBatches } from '../../datasets/batches.js';
import type { RankingExamples } from '../../datasets/ranking/dataset.js';
import { INTENTS, PERSONAL_ATTRIBUTES } from '../../datasets/ranking/exposure-labels.js';
import { MetricAccumulator } from '../../datasets/ranking/metrics.js';
import { filterByKind, type RankingRecord } from '../../datasets/ranking/records.js';
import type { Compute } from '../../kernels/engine.js';
import { softplus } from '../../kernels/graph/functions.js';
import { symbolic } from '../../kernels/graph/shape.js';
import type { Tensor } from '../../kernels/graph/tensor.js';
import { bindLayers, collectParameterSpecs, type Pass, sequential } from '../../models/nn/layer.js';
import { linear, relu } from '../../models/nn/layers.js';
import type { IntentAnonyOptions } from '../../models/ranking/intent-anony/options.js';
import { intentAnonySchema } from '../../models/ranking/intent-anony/options.js';
import { defineRanker, type LoadedRankerAssets, type Ranked, type RankerModel } from '../../models/ranking/ranker.js';
import { StepCache } from '../../models/ranking/step-cache.js';
import { floatInput } from '../../models/ranking/step-inputs.js';
import { type SentenceEncoder, stackVectors } from '../../models/text/encoder.js';
import { Learner, trainingBatches } from '../../models/training/learner.js';
import { argmax } from '../../shared/math.js';
import { memoize } from '../../shared/memoize.js';
import { rowViews } from '../../shared/tensor/rows.js';
import { float32, type Tensors } from '../../shared/tensor/tensor.js';
import { type AnonymizerStages, anonymize } from './anonymizer.js';
import { createWordEmbedder, findWords, type PostExample, toPostExample } from './examples.js';
import type { Cue } from './rules.js';

const [POSTS, WORDS] = ['posts', 'words'].map(symbolic);
const HIDDEN_WIDTH = 128;
const INFERENCE_BATCH_SIZE = 1024;
/** Few words are cues, so an untrained model starts by finding none. */
const CUE_PRIOR_LOGIT = -4;

/** One field of each row, padded to `width`. */
function stackField<Key extends string>(rows: readonly Record<Key, ArrayLike<number>>[], key: Key, width: number) {
  const values = rows.map((row) => row[key]);
  return stackVectors(values, width);
}

export interface IntentAnonyModel extends RankerModel {
  createStages(compute: Compute, weights: Tensors): Promise<Required<Omit<AnonymizerStages, 'reword'>>>;
}

function build(options: IntentAnonyOptions, assets: LoadedRankerAssets): IntentAnonyModel {
  const encoder = assets.text as SentenceEncoder;
  const stepCache = new StepCache();
  const { width } = encoder;
  const embedWord = createWordEmbedder(encoder);
  const layers = {
    intent: linear(width, INTENTS.length),
    cue: sequential({
      fc1: linear(width, HIDDEN_WIDTH),
      relu,
      fc2: linear(HIDDEN_WIDTH, PERSONAL_ATTRIBUTES.length),
      rare: (x) => x.add(CUE_PRIOR_LOGIT),
    }),
  };
  const tensors = collectParameterSpecs(layers);
  // A vector's length is 1, and a layer's first weights suit values of about that size.
  const logits = (head: keyof typeof layers, vectors: Tensor, pass: Pass) =>
    bindLayers(layers, pass)(head, vectors.mul(Math.sqrt(width)));
  const inputs = {
    posts: floatInput(POSTS, width),
    intents: floatInput(POSTS, INTENTS.length),
    words: floatInput(WORDS, width),
    marks: floatInput(WORDS, PERSONAL_ATTRIBUTES.length),
    shares: floatInput(WORDS),
  };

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
    return async (head: keyof typeof layers, vectors: readonly ArrayLike<number>[]) => {
      const outputs = [];
      for (const rows of sequentialBatches(vectors.length, INFERENCE_BATCH_SIZE)) {
        const batchVectors = rows.map((row) => vectors[row]);
        const { chances } = await run(head, { x: stackVectors(batchVectors, width) }, ({ x }, pass) => ({
          chances: head === 'intent' ? logits(head, x, pass).softmax() : logits(head, x, pass).sigmoid(),
        }));
        outputs.push(...rowViews(chances));
      }
      return outputs;
    };
  }

  const createStages: IntentAnonyModel['createStages'] = async (compute, weights) => {
    const predict = await createPredictor(compute, weights);
    async function detectCues(post: string): Promise<Cue[]> {
      const words = findWords(post);
      const vectors: ArrayLike<number>[] = [];
      const distinct = [...new Set(words.map(({ word }) => word))];
      for (const word of distinct) vectors.push(await embedWord(word));
      const byWord = new Map((await predict('cue', vectors)).map((probabilities, i) => [distinct[i], probabilities]));
      return words.flatMap(({ word, start, end }) =>
        PERSONAL_ATTRIBUTES.flatMap((attribute, i): Cue[] => {
          const probability = byWord.get(word)?.[i] ?? 0;
          return probability < options.threshold
            ? []
            : [{ start, end, attribute, level: 'L2', reason: `the cue model gives it ${probability.toFixed(2)}` }];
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
    tensors,
    createStages,
    tallies: ['intentAccuracy', 'cuePrecision', 'cueRecall', 'edited', 'withheld'],
    check() {},

    async fit(compute, data, fitOptions) {
      const { train } = await prepareData(data);
      const learner = await Learner.load(compute, tensors, fitOptions);
      const step = learner.step(
        inputs,
        ({ posts, intents, words, marks, shares }, pass) => {
          const cueLogits = logits('cue', words, pass);
          const intentLoss = logits('intent', posts, pass).logSoftmax().mul(intents).sum({ axis: 1 }).mean().neg();
          return intentLoss.add(softplus(cueLogits).sub(cueLogits.mul(marks)).sum({ axis: 1 }).mul(shares).sum());
        },
        { of: layers },
      );
      for (const rows of trainingBatches(train.length, fitOptions)) {
        const batchExamples = rows.map((row) => train[row]);
        const labelledWords = batchExamples.flatMap(({ words }) => words);
        // No input may be empty, so there is always a word that counts for nothing.
        const words = [{ vector: [], marks: [] }, ...labelledWords];
        await step({
          posts: stackField(batchExamples, 'vector', width),
          intents: stackField(batchExamples, 'intents', INTENTS.length),
          words: stackField(words, 'vector', width),
          marks: stackField(words, 'marks', PERSONAL_ATTRIBUTES.length),
          shares: float32([0, ...labelledWords.map(() => 1 / labelledWords.length)]),
        });
      }
      return learner.result();
    },

    async assess(compute, weights, data) {
      const predict = await createPredictor(compute, weights);
      const stages = await createStages(compute, weights);
      const accumulator = new MetricAccumulator();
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
          for (const [i, label] of words[row].marks.entries()) {
            const predicted = Number(probabilities[i] >= options.threshold);
            if (predicted) accumulator.add({ cuePrecision: label });
            if (label) accumulator.add({ cueRecall: predicted });
          }
      }
      return accumulator;
    },

    /** The intents of each post. */
    async rank(compute, weights, { queries, top }) {
      const { intents } = await createStages(compute, weights);
      const rankings: Ranked[][] = [];
      for (const { post } of filterByKind('post', queries))
        rankings.push(
          Object.entries(await intents(post))
            .map(([id, score]) => ({ id, score }))
            .sort((a, b) => b.score - a.score)
            .slice(0, top),
        );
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
