import * as z from 'zod';
import { rowsByValue } from '../../datasets/partition.js';
import { ATTRIBUTES, INTENTS, isAbove, LEVELS } from '../../datasets/ranking/exposure.js';
import { type Holdings, rankingExamples } from '../../datasets/ranking/holdings.js';
import { Tallies } from '../../datasets/ranking/metrics.js';
import { ofKind, type Post } from '../../datasets/ranking/records.js';
import { wordsOf } from '../../datasets/words.js';
import type { Compute } from '../../kernels/engine.js';
import { openEngine } from '../../kernels/node/open.js';
import type { Metrics } from '../../methods/contract.js';
import { anonymize } from '../../methods/intent-anony/anonymizer.js';
import { budgetsFor } from '../../methods/intent-anony/budget.js';
import type { IntentAnony } from '../../methods/intent-anony/model.js';
import { listedCues } from '../../methods/intent-anony/rules.js';
import type { Job } from '../../methods/job.js';
import { openRanker } from '../../methods/ranking/node/provisions.js';
import { SeededRandom } from '../../shared/random.js';
import { dot, eachRow } from '../../shared/tensor-rows.js';
import { loadPopulation } from '../population.js';
import { attackerOn, classOf } from './attacker.js';
import { entityMasker } from './entities.js';
import { defaultEncoder } from './rankings.js';

export const attackSchema = z.strictObject({
  name: z.literal('attack'),
  /** A level is one budget for every attribute, whatever the intent. */
  by: z.enum(['nothing', 'entities', 'intent', ...LEVELS]).default('intent'),
  /** Whether the attacker reads all of an author's posts together, or each on its own. */
  unit: z.enum(['author', 'post']).default('author'),
});

type Options = z.output<typeof attackSchema>;

/** Of the test posts, for the measures of meaning. */
const SAMPLE = 300;

/** The F-measure of the longest common subsequence of words. */
export function rougeL(a: string, b: string): number {
  const [left, right] = [a, b].map((text) => wordsOf(text.toLowerCase()));
  let above = [0, ...right.map(() => 0)];
  for (const word of left) {
    const row = [0];
    for (const [i, other] of right.entries()) row.push(word === other ? above[i] + 1 : Math.max(above[i + 1], row[i]));
    above = row;
  }
  return (2 * above[right.length]) / (left.length + right.length);
}

async function rewriterOf(
  { by }: Options,
  texts: readonly string[],
  compute: Compute,
  folder?: string,
): Promise<(text: string) => Promise<string> | string> {
  if (by === 'nothing') return (text) => text;
  if (by === 'entities') return entityMasker(texts);
  const trained = folder ? await openRanker(folder) : undefined;
  const stages = await (trained?.model as IntentAnony | undefined)?.stagesWith(compute, trained?.weights ?? {});
  const limits = Object.fromEntries(ATTRIBUTES.map((attribute) => [attribute, by]));
  const scene = by === 'intent' ? undefined : Object.fromEntries(INTENTS.map((intent) => [intent, limits]));
  return async (text) => (await anonymize(text, stages, { scene })).text ?? '';
}

/** A labelled post's cues, each with whether its true intent allows it, and whether the word lists have it. */
const cuesOf = ({ post, cues = [], intent = {} }: Post) =>
  cues.map((cue) => ({
    ...cue,
    allowed: !isAbove(cue.level, budgetsFor(intent)[cue.attribute]),
    listed: listedCues(post).some(({ start, end }) => start < cue.end && cue.start < end),
  }));

/** Rewrites every post, trains a fresh attacker on the training authors' new texts, and has it guess the others' attributes. */
export async function attack(options: Options, job: Job, folder?: string): Promise<Metrics> {
  const examples = rankingExamples(
    (await loadPopulation(job)).whole.train as Holdings,
    job.evaluate.on === 'validation',
  );
  const [train, test] = [examples.train, examples.test].map((records) => ofKind('post', records));
  const engine = await openEngine('cpu');
  const tallies = new Tallies();
  const rewritten = new Map<Post, string>();
  const textOf = (post: Post) => rewritten.get(post) as string;
  const unitsIn = (posts: readonly Post[]) =>
    options.unit === 'post'
      ? posts.map((post) => [post])
      : [...rowsByValue(posts.map(({ author }) => author)).values()].map((rows) => rows.map((row) => posts[row]));

  await engine.scope(async (compute) => {
    const rewrite = await rewriterOf(
      options,
      ofKind('post', examples.all).map(({ post }) => post),
      compute,
      folder,
    );
    for (const post of [...train, ...test]) rewritten.set(post, await rewrite(post.post));
    const known = unitsIn(train);
    const unknown = unitsIn(test);
    const guess = attackerOn(
      compute,
      ...([known, unknown].map((units) => units.map((posts) => posts.map(textOf).join('\n'))) as [string[], string[]]),
    );
    for (const attribute of ATTRIBUTES) {
      const [labels, truths] = [known, unknown].map((units) =>
        units.map(([{ profile }]) => classOf(attribute, profile?.[attribute] ?? '')),
      );
      const [[commonest]] = [...rowsByValue(labels)].sort((a, b) => b[1].length - a[1].length);
      for (const [i, guessed] of (await guess(labels)).entries()) {
        const [right, majority] = [guessed, commonest].map((label) => Number(label === truths[i]));
        const hidden = unknown[i].flatMap(cuesOf).filter((cue) => cue.attribute === attribute && !cue.allowed);
        tallies.add({
          inferred: right,
          majority,
          [`inferred.${attribute}`]: right,
          [`majority.${attribute}`]: majority,
        });
        if (hidden.length)
          tallies.add({
            inferredOverBudget: right,
            ...(!hidden.some(({ listed }) => listed) && { inferredUnlisted: right }),
          });
      }
    }
  });
  await engine.close();

  for (const post of test)
    for (const { start, end, allowed } of cuesOf(post))
      if (allowed) tallies.add({ kept: Number(textOf(post).includes(post.post.slice(start, end))) });
  const encoder = await defaultEncoder();
  for (const post of new SeededRandom('meaning').sample(test, SAMPLE)) {
    const [before, after] = eachRow(await encoder.pooled([post.post, textOf(post)]));
    tallies.add({ rougeL: rougeL(post.post, textOf(post)), cosine: dot(before, after) });
  }
  return Object.fromEntries([...tallies.byName].map(([name, { sum, count }]) => [name, sum / count]));
}
