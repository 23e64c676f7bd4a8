import * as z from 'zod';
import { anonymizeAuthor } from '../../applications/anonymizer/anonymize.js';
import type { IntentAnonyModel } from '../../applications/anonymizer/ranker.js';
import { findRuleCues } from '../../applications/anonymizer/rules.js';
import { groupIndicesByValue } from '../../datasets/partition.js';
import {
  EXPOSURE_LEVELS,
  INTENTS,
  PERSONAL_ATTRIBUTES,
  type PersonalAttribute,
} from '../../datasets/ranking/attribute-and-intent-labels.js';
import { type RankingDataset, toRankingExamples } from '../../datasets/ranking/dataset.js';
import { RankingMetricAccumulator } from '../../datasets/ranking/metrics.js';
import { filterByKind, type Post } from '../../datasets/ranking/records.js';
import { splitWords } from '../../datasets/word-hashing.js';
import type { Metrics } from '../../federation/contract.js';
import type { Job } from '../../federation/job.js';
import { openBuiltInRanker } from '../../jobs/node/open-ranker.js';
import type { Compute } from '../../kernels/engine.js';
import { openEngine } from '../../kernels/node/open-engine.js';
import { computeBudgets, exceedsLevel } from '../../models/ranking/intent-anony/exposure-budgets.js';
import { mean } from '../../shared/math.js';
import { SeededRandom } from '../../shared/random/seeded.js';
import { dot, rowViews } from '../../shared/tensor/rows.js';
import { loadPopulation } from '../../simulations/client-datasets.js';
import { pairedInterval } from '../../simulations/experiments/paired-interval.js';
import { elideRandomWords } from './anonymizer-rivals.js';
import { createAttacker, toAttributeClass } from './attribute-classifier.js';
import { openDefaultEncoder } from './datasets/ranking.js';

export const attackSchema = z.strictObject({
  name: z.literal('attack'),
  /** How posts are anonymized. An exposure level applies that budget to every attribute, whatever the intent. */
  by: z.enum(['nothing', 'random', 'intent', ...EXPOSURE_LEVELS]).default('intent'),
  /** In place of the trained model's own options. */
  model: z.strictObject({ threshold: z.number().optional(), evidence: z.number().optional() }).optional(),
  /** The fraction of words that `by: random` takes out. */
  fraction: z.number().default(0),
  /** Adds `inferredApart` and `inferredChange`, which take three more attackers. */
  byAuthor: z.boolean().default(false),
});

type AttackOptions = z.output<typeof attackSchema>;

/** The number of test posts on which the cosine with the original is measured. */
const COSINE_SAMPLE_SIZE = 150;

/** The F-measure of the longest common subsequence of words. */
export function rougeL(a: string, b: string): number {
  const [left, right] = [a, b].map((text) => splitWords(text.toLowerCase()));
  let previousRow = [0, ...right.map(() => 0)];
  for (const word of left) {
    const row = [0];
    for (const [i, other] of right.entries())
      row.push(word === other ? previousRow[i] + 1 : Math.max(previousRow[i + 1], row[i]));
    previousRow = row;
  }
  return (2 * previousRow[right.length]) / (left.length + right.length || 1);
}

/** Returns a function that rewrites one author's texts. */
async function createRewriter(
  { by, ...options }: AttackOptions,
  context: { compute: Compute; random: SeededRandom; folder?: string },
): Promise<(texts: string[]) => Promise<string[]> | string[]> {
  const { compute, folder } = context;
  if (by === 'nothing') return (texts) => texts;
  if (by === 'random') return (texts) => elideRandomWords(texts, options.fraction, context.random);

  const trained = folder ? await openBuiltInRanker(folder) : undefined;
  const model = trained?.model as IntentAnonyModel | undefined;
  const stages = await model?.createStages(compute, trained?.weights ?? {}, options.model);
  const limits = Object.fromEntries(PERSONAL_ATTRIBUTES.map((attribute) => [attribute, by]));
  const scene = by === 'intent' ? undefined : Object.fromEntries(INTENTS.map((intent) => [intent, limits]));
  return async (texts) => (await anonymizeAuthor(texts, stages, { scene })).map(({ text }) => text ?? '');
}

/** A labelled post's cues, each with whether its true intent allows it, and whether the word lists have it. */
const annotateCues = ({ post, cues = [], intent = {} }: Post) =>
  cues.map((cue) => ({
    ...cue,
    allowed: !exceedsLevel(cue.level, computeBudgets(intent)[cue.attribute]),
    listed: findRuleCues(post).some(({ start, end }) => start < cue.end && cue.start < end),
  }));

/** One author's posts. */
type Author = readonly Post[];

const groupByAuthor = (posts: readonly Post[]): Author[] =>
  [...groupIndicesByValue(posts.map(({ author }) => author)).values()].map((rows) => rows.map((row) => posts[row]));

const listClasses = (authors: readonly Author[], attribute: PersonalAttribute) =>
  authors.map(([{ profile }]) => toAttributeClass(attribute, profile?.[attribute] ?? ''));

/** Trains an attacker on some authors' texts, and gives 1 for each right guess about the others. [authors, attributes] */
async function attack(
  compute: Compute,
  train: readonly Author[],
  test: readonly Author[],
  read: (post: Post) => string,
) {
  const joinPosts = (posts: Author) => posts.map(read).join('\n');
  const fitAndPredict = createAttacker(compute, train.map(joinPosts), test.map(joinPosts));
  const marks: number[][] = test.map(() => []);
  for (const attribute of PERSONAL_ATTRIBUTES) {
    const truths = listClasses(test, attribute);
    const guesses = await fitAndPredict(listClasses(train, attribute));
    for (const [i, guess] of guesses.entries()) marks[i].push(Number(guess === truths[i]));
  }
  return marks;
}

function addGuessMetrics(accumulator: RankingMetricAccumulator, train: Author[], test: Author[], marks: number[][]) {
  const cuesByAuthor = test.map((posts) => posts.flatMap(annotateCues));
  for (const [column, attribute] of PERSONAL_ATTRIBUTES.entries()) {
    const [[majorityClass]] = [...groupIndicesByValue(listClasses(train, attribute))].sort(
      (a, b) => b[1].length - a[1].length,
    );
    for (const [i, truth] of listClasses(test, attribute).entries()) {
      const correct = marks[i][column];
      accumulator.add({
        inferred: correct,
        majority: Number(majorityClass === truth),
        [`inferred.${attribute}`]: correct,
      });
      const overBudgetCues = cuesByAuthor[i].filter((cue) => cue.attribute === attribute && !cue.allowed);
      if (overBudgetCues.length > 0) accumulator.add({ inferredOverBudget: correct });
      if (overBudgetCues.length > 0 && !overBudgetCues.some(({ listed }) => listed))
        accumulator.add({ inferredUnlisted: correct });
    }
  }
}

/**
 * Anonymizes every post, trains an attacker on the training authors' rewritten posts, and measures how well it infers
 * the test authors' attributes. `inferredChange` is its difference from raw text, with a 95% interval over authors.
 *
 * The anonymizer learnt from those same training authors, which may flatter it. So `inferredApart` is of attackers that
 * are trained on one half of the test authors, and guess the other.
 */
export async function runAttributeInference(options: AttackOptions, job: Job, folder?: string): Promise<Metrics> {
  const examples = toRankingExamples(
    (await loadPopulation(job)).whole.train as RankingDataset,
    job.evaluate.on === 'validation',
  );
  const [train, test] = [examples.train, examples.test].map((records) => groupByAuthor(filterByKind('post', records)));
  const random = new SeededRandom(job.seed, 'attack');
  const shuffled = new SeededRandom('halves').shuffled(test);
  const [firstHalf, secondHalf] = [shuffled.slice(0, test.length >> 1), shuffled.slice(test.length >> 1)];
  const accumulator = new RankingMetricAccumulator();
  const rewritten = new Map<Post, string>();
  const readRewritten = (post: Post) => rewritten.get(post) as string;

  const engine = await openEngine({ backend: 'cpu', threads: 1 });
  const change = await engine.scope(async (compute) => {
    const rewrite = await createRewriter(options, { compute, random, folder });
    for (const posts of [...train, ...test])
      for (const [i, text] of (await rewrite(posts.map(({ post }) => post))).entries()) rewritten.set(posts[i], text);

    const marks = await attack(compute, train, test, readRewritten);
    addGuessMetrics(accumulator, train, test, marks);
    if (!options.byAuthor) return undefined;
    const apartMarks = [
      ...(await attack(compute, firstHalf, secondHalf, readRewritten)),
      ...(await attack(compute, secondHalf, firstHalf, readRewritten)),
    ];
    accumulator.add({ inferredApart: mean(apartMarks.flat()) });
    const rawMarks = await attack(compute, train, test, ({ post }) => post);
    return pairedInterval(marks.map((row, i) => mean(row) - mean(rawMarks[i])));
  });
  await engine.close();
  if (change)
    accumulator.add({ inferredChange: change.mean, inferredChangeLow: change.low, inferredChangeHigh: change.high });

  const testPosts = test.flat();
  for (const post of testPosts) {
    accumulator.add({ rougeL: rougeL(post.post, readRewritten(post)), withheld: Number(readRewritten(post) === '') });
    for (const { start, end, allowed } of annotateCues(post))
      if (allowed) accumulator.add({ kept: Number(readRewritten(post).includes(post.post.slice(start, end))) });
  }
  const encoder = await openDefaultEncoder();
  for (const post of new SeededRandom('meaning').sample(testPosts, COSINE_SAMPLE_SIZE)) {
    const [before, after] = rowViews(await encoder.pooled([post.post, readRewritten(post)]));
    accumulator.add({ cosine: dot(before, after) });
  }
  return Object.fromEntries([...accumulator.byName].map(([name, { sum, count }]) => [name, sum / count]));
}
