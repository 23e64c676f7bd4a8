import * as z from 'zod';
import { anonymize } from '../../applications/anonymizer/anonymize.js';
import type { IntentAnonyModel } from '../../applications/anonymizer/ranker.js';
import { findLexiconCues } from '../../applications/anonymizer/rules.js';
import { groupIndicesByValue } from '../../datasets/partition.js';
import { EXPOSURE_LEVELS, INTENTS, PERSONAL_ATTRIBUTES } from '../../datasets/ranking/attribute-and-intent-labels.js';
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
import { SeededRandom } from '../../shared/random/seeded.js';
import { dot, rowViews } from '../../shared/tensor/rows.js';
import { loadPopulation } from '../../simulations/client-datasets.js';
import { createAttacker, toAttributeClass } from './attribute-classifier.js';
import { openDefaultEncoder } from './datasets/ranking.js';
import { createEntityMasker } from './entity-masker.js';

export const attackSchema = z.strictObject({
  name: z.literal('attack'),
  /** How posts are anonymized. An exposure level applies that budget to every attribute, whatever the intent. */
  by: z.enum(['nothing', 'entities', 'intent', ...EXPOSURE_LEVELS]).default('intent'),
  /** Whether the attacker reads all of an author's posts together, or each on its own. */
  unit: z.enum(['author', 'post']).default('author'),
});

type AttackOptions = z.output<typeof attackSchema>;

/** The number of test posts on which ROUGE-L and cosine similarity to the original are measured. */
const SIMILARITY_SAMPLE_SIZE = 300;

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
  return (2 * previousRow[right.length]) / (left.length + right.length);
}

async function createRewriter(
  { by }: AttackOptions,
  texts: readonly string[],
  compute: Compute,
  folder?: string,
): Promise<(text: string) => Promise<string> | string> {
  if (by === 'nothing') return (text) => text;
  if (by === 'entities') return createEntityMasker(texts);
  const trained = folder ? await openBuiltInRanker(folder) : undefined;
  const stages = await (trained?.model as IntentAnonyModel | undefined)?.createStages(compute, trained?.weights ?? {});
  const limits = Object.fromEntries(PERSONAL_ATTRIBUTES.map((attribute) => [attribute, by]));
  const scene = by === 'intent' ? undefined : Object.fromEntries(INTENTS.map((intent) => [intent, limits]));
  return async (text) => (await anonymize(text, stages, { scene })).text ?? '';
}

/** A labelled post's cues, each with whether its true intent allows it, and whether the word lists have it. */
const annotateCues = ({ post, cues = [], intent = {} }: Post) =>
  cues.map((cue) => ({
    ...cue,
    allowed: !exceedsLevel(cue.level, computeBudgets(intent)[cue.attribute]),
    listed: findLexiconCues(post).some(({ start, end }) => start < cue.end && cue.start < end),
  }));

/**
 * Anonymizes every post, trains an attacker on the training authors' rewritten posts, and measures how well it infers
 * the test authors' attributes.
 */
export async function runAttributeInference(options: AttackOptions, job: Job, folder?: string): Promise<Metrics> {
  const examples = toRankingExamples(
    (await loadPopulation(job)).whole.train as RankingDataset,
    job.evaluate.on === 'validation',
  );
  const [train, test] = [examples.train, examples.test].map((records) => filterByKind('post', records));
  const engine = await openEngine({ backend: 'cpu' });
  const accumulator = new RankingMetricAccumulator();
  const rewritten = new Map<Post, string>();
  const rewrittenText = (post: Post) => rewritten.get(post) as string;
  const groupIntoUnits = (posts: readonly Post[]) =>
    options.unit === 'post'
      ? posts.map((post) => [post])
      : [...groupIndicesByValue(posts.map(({ author }) => author)).values()].map((rows) =>
          rows.map((row) => posts[row]),
        );

  await engine.scope(async (compute) => {
    const rewrite = await createRewriter(
      options,
      filterByKind('post', examples.all).map(({ post }) => post),
      compute,
      folder,
    );
    for (const post of [...train, ...test]) rewritten.set(post, await rewrite(post.post));
    const trainUnits = groupIntoUnits(train);
    const testUnits = groupIntoUnits(test);
    const joinPosts = (posts: readonly Post[]) => posts.map(rewrittenText).join('\n');
    const fitAndPredict = createAttacker(compute, trainUnits.map(joinPosts), testUnits.map(joinPosts));
    for (const attribute of PERSONAL_ATTRIBUTES) {
      const [labels, truths] = [trainUnits, testUnits].map((units) =>
        units.map(([{ profile }]) => toAttributeClass(attribute, profile?.[attribute] ?? '')),
      );
      const [[majorityLabel]] = [...groupIndicesByValue(labels)].sort((a, b) => b[1].length - a[1].length);
      for (const [i, predicted] of (await fitAndPredict(labels)).entries()) {
        const [correct, majority] = [predicted, majorityLabel].map((label) => Number(label === truths[i]));
        const overBudgetCues = testUnits[i]
          .flatMap(annotateCues)
          .filter((cue) => cue.attribute === attribute && !cue.allowed);
        accumulator.add({
          inferred: correct,
          majority,
          [`inferred.${attribute}`]: correct,
          [`majority.${attribute}`]: majority,
        });
        if (overBudgetCues.length)
          accumulator.add({
            inferredOverBudget: correct,
            ...(!overBudgetCues.some(({ listed }) => listed) && { inferredUnlisted: correct }),
          });
      }
    }
  });
  await engine.close();

  for (const post of test)
    for (const { start, end, allowed } of annotateCues(post))
      if (allowed) accumulator.add({ kept: Number(rewrittenText(post).includes(post.post.slice(start, end))) });
  const encoder = await openDefaultEncoder();
  for (const post of new SeededRandom('meaning').sample(test, SIMILARITY_SAMPLE_SIZE)) {
    const [before, after] = rowViews(await encoder.pooled([post.post, rewrittenText(post)]));
    accumulator.add({ rougeL: rougeL(post.post, rewrittenText(post)), cosine: dot(before, after) });
  }
  return Object.fromEntries([...accumulator.byName].map(([name, { sum, count }]) => [name, sum / count]));
}
