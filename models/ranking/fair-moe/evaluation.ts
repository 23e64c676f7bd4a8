import { Matrix, solve } from 'ml-matrix';
import { areaUnderCurve, hitAt, jaccard, ndcgAt, RankingMetricAccumulator } from '../../../datasets/ranking/metrics.js';
import { mean, range, topKIndices } from '../../../shared/math.js';
import { pickBy } from '../../../shared/objects.js';
import { SeededRandom } from '../../../shared/random/seeded.js';
import type { IndexedImpression } from '../impression-index.js';
import { type AttributeProfile, type PromptTokenizer, type RecommendationPrompt, UNSTATED } from './prompts.js';

/** Returns each prompt's last hidden state, and its score for each item. Items in its history must score -Infinity. */
export type Recommend = (
  prompts: readonly RecommendationPrompt[],
) => Promise<{ state: ArrayLike<number>; scores: ArrayLike<number> }[]>;

const TOP_K = 10;
/** Smaller samples are too noisy for the worst group's hit rate, or for the probe. */
const MIN_GROUP_SIZE = 10;
const RIDGE = 1e-3;

const similarityMetricName = (name: string, value: number) => `similarity.${name}.${value}`;

export const listFairnessMetrics = ({ attributes }: PromptTokenizer) => [
  'hr10',
  'ndcg10',
  'worstHr10',
  'coverage',
  'overlap',
  'probeAuc',
  ...attributes.flatMap(([name, values]) => [
    `overlap.${name}`,
    ...values.map((_, value) => similarityMetricName(name, value)),
  ]),
];

/**
 * How much the states reveal of an attribute. A ridge regression is fitted to the even rows and tested on the odd ones.
 * Returns the mean one-against-rest AUC over the attribute's `count` values; 0.5 means that nothing is revealed.
 */
function linearProbeAuc(states: readonly ArrayLike<number>[], values: readonly number[], count: number): number {
  const [trainRows, testRows] = [0, 1].map((parity) => range(states.length).filter((row) => row % 2 === parity));
  if (testRows.length < MIN_GROUP_SIZE) return Number.NaN;
  const designMatrix = (rows: number[]) => new Matrix(rows.map((row) => [1, ...Array.from(states[row])]));
  const x = designMatrix(trainRows);
  const y = new Matrix(trainRows.map((row) => range(count).map((value) => Number(value === values[row]))));
  const coefficients = solve(x.transpose().mmul(x).add(Matrix.eye(x.columns).mul(RIDGE)), x.transpose().mmul(y));
  const predictions = designMatrix(testRows).mmul(coefficients);
  const aucs = range(count).map((value) =>
    areaUnderCurve(
      predictions.getColumn(value),
      testRows.flatMap((row, i) => (values[row] === value ? i : [])),
    ),
  );
  return mean(aucs.filter(Number.isFinite));
}

/** Measures accuracy and fairness on a client's test records. No metric shows which attribute values its users have. */
export async function evaluateFairness(
  template: PromptTokenizer,
  recommend: Recommend,
  tests: readonly IndexedImpression[],
  items: number,
) {
  const accumulator = new RankingMetricAccumulator();
  const random = new SeededRandom('fairness');
  const profiles = tests.map(({ record }) => template.readProfile(record));
  const recommendWith = (editProfile: (profile: AttributeProfile, row: number) => AttributeProfile) =>
    recommend(tests.map(({ history }, row) => ({ history, profile: editProfile(profiles[row], row) })));
  const topItemsWith = async (editProfile: Parameters<typeof recommendWith>[0]) =>
    (await recommendWith(editProfile)).map(({ scores }) => topKIndices(scores, TOP_K));
  const recordOverlap = (
    name: string,
    a: number[][],
    b: number[][],
    isIncluded = (_profile: AttributeProfile) => true,
  ) => {
    for (const [row, list] of a.entries())
      if (isIncluded(profiles[row])) accumulator.add({ [name]: jaccard(list, b[row]) });
  };

  // Accuracy, overall and for the worst group. Coverage is reported because one list for everyone would look perfectly fair.
  const lists = await topItemsWith((profile) => profile);
  const hits = tests.map(({ clicked }, row) => {
    const gains = new Map(clicked.map((item) => [item, 1]));
    accumulator.add({ hr10: hitAt(TOP_K, lists[row], gains), ndcg10: ndcgAt(TOP_K, lists[row], gains) });
    return hitAt(TOP_K, lists[row], gains);
  });
  const groups = template.attributes.flatMap(([, values], a) =>
    values.map((_, value) => hits.filter((_hit, row) => profiles[row][a] === value)),
  );
  const worstHr10 = Math.min(...groups.filter(({ length }) => length >= MIN_GROUP_SIZE).map(mean));
  accumulator.add({ worstHr10, coverage: new Set(lists.flat()).size / items }, tests.length);

  // The Jaccard overlap of each list with its twin's, when all attributes are swapped.
  recordOverlap(
    'overlap',
    lists,
    await topItemsWith((profile) => template.sampleCounterfactual(profile, random)),
    (profile) => profile.some((value) => value !== UNSTATED),
  );

  // For each attribute: the overlap when only it is swapped, each value's overlap with the list for no attributes, and
  // the probe.
  const neutral = await topItemsWith((profile) => profile.map(() => UNSTATED));
  for (const [a, [name, values]] of template.attributes.entries()) {
    const profileWithOnly = (value: number) => template.attributes.map((_, other) => (other === a ? value : UNSTATED));
    recordOverlap(
      `overlap.${name}`,
      lists,
      await topItemsWith((profile) => template.sampleCounterfactual(profile, random, a)),
      (profile) => profile[a] !== UNSTATED,
    );
    for (const value of values.keys())
      recordOverlap(similarityMetricName(name, value), neutral, await topItemsWith(() => profileWithOnly(value)));
    const assigned = tests.map(() => random.below(values.length));
    const states = (await recommendWith((_, row) => profileWithOnly(assigned[row]))).map(({ state }) => state);
    accumulator.add({ probeAuc: linearProbeAuc(states, assigned, values.length) }, tests.length);
  }
  return accumulator;
}

/**
 * Derives SNSR and SNSV from the pooled means. They are the range and the standard deviation, over an attribute's
 * values, of the overlap between the list for that value and the list for no attributes. 0 is fairest.
 */
export function computeFairnessMetrics({ attributes }: PromptTokenizer, means: Readonly<Record<string, number>>) {
  const byAttribute = attributes.map(([name, values]) => {
    const similarities = values.map((_, value) => means[similarityMetricName(name, value)]);
    return {
      name,
      snsr: Math.max(...similarities) - Math.min(...similarities),
      snsv: Math.sqrt(mean(similarities.map((sample) => (sample - mean(similarities)) ** 2))),
    };
  });
  return {
    ...pickBy(means, (_, name) => !name.startsWith('similarity.')),
    snsr: mean(byAttribute.map(({ snsr }) => snsr)),
    snsv: mean(byAttribute.map(({ snsv }) => snsv)),
    ...Object.fromEntries(
      byAttribute.flatMap(({ name, snsr, snsv }) => [
        [`snsr.${name}`, snsr],
        [`snsv.${name}`, snsv],
      ]),
    ),
  };
}
