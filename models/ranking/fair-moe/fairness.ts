import { Matrix, solve } from 'ml-matrix';
import { areaUnderCurve, hitAt, jaccard, MetricAccumulator, ndcgAt } from '../../../datasets/ranking/metrics.js';
import { mean, range, topKIndices } from '../../../shared/math.js';
import { pickBy } from '../../../shared/objects.js';
import { SeededRandom } from '../../../shared/random/seeded.js';
import type { IndexedImpression } from '../impression-index.js';
import { type AttributeProfile, type PromptTemplate, type RecommendationPrompt, UNSTATED } from './prompts.js';

/** Each prompt's last state, and its score for each item. What it has seen is never recommended. */
export type Recommend = (
  prompts: readonly RecommendationPrompt[],
) => Promise<{ state: ArrayLike<number>; scores: ArrayLike<number> }[]>;

const TOP_K = 10;
const MIN_GROUP_SIZE = 10;
const RIDGE = 1e-3;

const similarityMetricName = (name: string, value: number) => `similarity.${name}.${value}`;

export const listFairnessMetrics = ({ attributes }: PromptTemplate) => [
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

/** How well a linear map that is fitted to the even rows finds each value among the odd ones, as a mean AUC. */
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

/** Utility and fairness on a client's test records. No tally shows which values its users have. */
export async function evaluateFairness(
  template: PromptTemplate,
  recommend: Recommend,
  tests: readonly IndexedImpression[],
  items: number,
) {
  const accumulator = new MetricAccumulator();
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
  recordOverlap(
    'overlap',
    lists,
    await topItemsWith((profile) => template.sampleCounterfactual(profile, random)),
    (profile) => profile.some((value) => value !== UNSTATED),
  );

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

/** SNSR and SNSV: the range and the deviation, over an attribute's values, of how like a list is to the one for no attribute. */
export function computeFairnessMetrics({ attributes }: PromptTemplate, means: Readonly<Record<string, number>>) {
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
