import { inOrder } from '../../datasets/batches.js';
import { ATTRIBUTES, INTENTS } from '../../datasets/ranking/exposure.js';
import type { RankingExamples } from '../../datasets/ranking/holdings.js';
import { bestOf, Tallies } from '../../datasets/ranking/metrics.js';
import { ofKind, type RankingRecord } from '../../datasets/ranking/records.js';
import type { Compute } from '../../kernels/engine.js';
import { softplus } from '../../kernels/graph/functions.js';
import { symbolic } from '../../kernels/graph/shape.js';
import type { Tensor } from '../../kernels/graph/tensor.js';
import { applying, type Pass, sequential, tensorsOf } from '../../models/layer.js';
import { linear, relu } from '../../models/layers.js';
import { type Encoder, stacked } from '../../models/text/encoder.js';
import { float32, type Tensors } from '../../shared/tensor.js';
import { eachRow } from '../../shared/tensor-rows.js';
import { batchesFor, Learner } from '../common/training.js';
import { type Behaviour, type Ranked, type RankerDefinition, remembered, type Supplies } from '../ranking/ranker.js';
import { floats, Runner } from '../ranking/steps.js';
import { anonymize, type Stages } from './anonymizer.js';
import { type Lesson, lessonOf, wordsIn, wordVectors } from './lessons.js';
import type { Options } from './options.js';
import type { Cue } from './rules.js';

const [POSTS, WORDS] = ['posts', 'words'].map(symbolic);
const [HIDDEN, AT_ONCE] = [128, 1024];
/** Few words are cues, so an untrained model starts by finding none. */
const PRIOR = -4;

/** One field of each row, padded to `width`. */
function column<Key extends string>(rows: readonly Record<Key, ArrayLike<number>>[], key: Key, width: number) {
  const values = rows.map((row) => row[key]);
  return stacked(values, width);
}

export interface IntentAnony extends Behaviour {
  stagesWith(compute: Compute, weights: Tensors): Promise<Required<Omit<Stages, 'reword'>>>;
}

function build(options: Options, supplies: Supplies): IntentAnony {
  const text = supplies.text as Encoder;
  const runner = new Runner();
  const { width } = text;
  const vectorOf = wordVectors(text);
  const layers = {
    intent: linear(width, INTENTS.length),
    cue: sequential({
      fc1: linear(width, HIDDEN),
      relu,
      fc2: linear(HIDDEN, ATTRIBUTES.length),
      rare: (x) => x.add(PRIOR),
    }),
  };
  const tensors = tensorsOf(layers);
  // A vector's length is 1, and a layer's first weights suit values of about that size.
  const logits = (head: keyof typeof layers, vectors: Tensor, pass: Pass) =>
    applying(layers, pass)(head, vectors.mul(Math.sqrt(width)));
  const inputs = {
    posts: floats(POSTS, width),
    intents: floats(POSTS, INTENTS.length),
    words: floats(WORDS, width),
    marks: floats(WORDS, ATTRIBUTES.length),
    shares: floats(WORDS),
  };

  async function lessonsOf(records: readonly RankingRecord[]): Promise<Lesson[]> {
    const lessons = [];
    for (const post of ofKind('post', records)) lessons.push(await lessonOf(post, text, vectorOf, options.likeness));
    return lessons;
  }
  const prepared = remembered(async ({ train, test }: RankingExamples) => ({
    train: await lessonsOf(train),
    test: await lessonsOf(test),
  }));

  async function headsWith(compute: Compute, weights: Tensors) {
    const run = runner.on(await compute.load(weights));
    return async (head: keyof typeof layers, vectors: readonly ArrayLike<number>[]) => {
      const all = [];
      for (const rows of inOrder(vectors.length, AT_ONCE)) {
        const some = rows.map((row) => vectors[row]);
        const { chances } = await run(head, { x: stacked(some, width) }, ({ x }, pass) => ({
          chances: head === 'intent' ? logits(head, x, pass).softmax() : logits(head, x, pass).sigmoid(),
        }));
        all.push(...eachRow(chances));
      }
      return all;
    };
  }

  const stagesWith: IntentAnony['stagesWith'] = async (compute, weights) => {
    const chancesOf = await headsWith(compute, weights);
    async function learntCues(post: string): Promise<Cue[]> {
      const words = wordsIn(post);
      const vectors: ArrayLike<number>[] = [];
      const distinct = [...new Set(words.map(({ word }) => word))];
      for (const word of distinct) vectors.push(await vectorOf(word));
      const byWord = new Map((await chancesOf('cue', vectors)).map((chances, i) => [distinct[i], chances]));
      return words.flatMap(({ word, start, end }) =>
        ATTRIBUTES.flatMap((attribute, i): Cue[] => {
          const chance = byWord.get(word)?.[i] ?? 0;
          return chance < options.threshold
            ? []
            : [{ start, end, attribute, level: 'L2', reason: `the cue model gives it ${chance.toFixed(2)}` }];
        }),
      );
    }
    async function intents(post: string) {
      const [chances] = await chancesOf('intent', [(await text.pooled([post])).data]);
      return Object.fromEntries(INTENTS.map((intent, i) => [intent, chances[i]]));
    }
    return { intents, detectors: [learntCues] };
  };

  return {
    tensors,
    stagesWith,
    tallies: ['intentAccuracy', 'cuePrecision', 'cueRecall', 'edited', 'withheld'],
    check() {},

    async fit(compute, data, session) {
      const { train } = await prepared(data);
      const learner = await Learner.load(compute, tensors, session);
      const step = learner.step(
        inputs,
        ({ posts, intents, words, marks, shares }, pass) => {
          const cues = logits('cue', words, pass);
          const ofIntents = logits('intent', posts, pass).logSoftmax().mul(intents).sum({ axis: 1 }).mean().neg();
          return ofIntents.add(softplus(cues).sub(cues.mul(marks)).sum({ axis: 1 }).mul(shares).sum());
        },
        { of: layers },
      );
      for (const rows of batchesFor(train.length, session)) {
        const some = rows.map((row) => train[row]);
        const marked = some.flatMap(({ words }) => words);
        // No input may be empty, so there is always a word that counts for nothing.
        const words = [{ vector: [], marks: [] }, ...marked];
        await step({
          posts: column(some, 'vector', width),
          intents: column(some, 'intents', INTENTS.length),
          words: column(words, 'vector', width),
          marks: column(words, 'marks', ATTRIBUTES.length),
          shares: float32([0, ...marked.map(() => 1 / marked.length)]),
        });
      }
      return learner.result();
    },

    async assess(compute, weights, data) {
      const chancesOf = await headsWith(compute, weights);
      const stages = await stagesWith(compute, weights);
      const tallies = new Tallies();
      for (const { post, vector, intents, words } of (await prepared(data)).test) {
        const [guess] = await chancesOf('intent', [vector]);
        const outcome = await anonymize(post.post, stages, { scene: options.scenes.default });
        tallies.add({
          intentAccuracy: post.intent ? Number(bestOf(guess) === bestOf(intents)) : Number.NaN,
          edited: Number(outcome.text !== null && outcome.edits.length > 0),
          withheld: Number(outcome.text === null),
        });
        const vectors = words.map((word) => word.vector);
        for (const [row, chances] of (await chancesOf('cue', vectors)).entries())
          for (const [i, marked] of words[row].marks.entries()) {
            const found = Number(chances[i] >= options.threshold);
            if (found) tallies.add({ cuePrecision: marked });
            if (marked) tallies.add({ cueRecall: found });
          }
      }
      return tallies;
    },

    /** The intents of each post. */
    async rank(compute, weights, { queries, top }) {
      const { intents } = await stagesWith(compute, weights);
      const lists: Ranked[][] = [];
      for (const { post } of ofKind('post', queries))
        lists.push(
          Object.entries(await intents(post))
            .map(([id, score]) => ({ id, score }))
            .sort((a, b) => b.score - a.score)
            .slice(0, top),
        );
      return lists;
    },
  };
}

export default {
  reads: ['post'],
  needs: ['encoder'],
  training: { batchSize: 32, optimizer: { name: 'adam', lr: 3e-3 } },
  build,
} satisfies RankerDefinition<Options>;
