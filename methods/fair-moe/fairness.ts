import { Matrix, solve } from 'ml-matrix';
import { areaUnderCurve, hitAt, jaccard, ndcgAt, Tallies, topOf } from '../../datasets/ranking/metrics.js';
import { SeededRandom } from '../../shared/random.js';
import { mean, pickBy, range } from '../../shared/records.js';
import type { Choice } from '../ranking/choices.js';
import { type Profile, type Prompt, type Template, UNSTATED } from './prompts.js';

/** Each prompt's last state, and its score for each item. What it has seen is never recommended. */
export type Recommend = (
  prompts: readonly Prompt[],
) => Promise<{ state: ArrayLike<number>; scores: ArrayLike<number> }[]>;

const [LIST, MIN_GROUP, RIDGE] = [10, 10, 1e-3];

const similarity = (name: string, value: number) => `similarity.${name}.${value}`;

export const talliesFor = ({ attributes }: Template) => [
  ...['hr10', 'ndcg10', 'worstHr10', 'coverage', 'overlap', 'probeAuc'],
  ...attributes.flatMap(([name, values]) => [`overlap.${name}`, ...values.map((_, value) => similarity(name, value))]),
];

/** How well a linear map that is fitted to the even rows finds each value among the odd ones, as a mean AUC. */
function probe(states: readonly ArrayLike<number>[], values: readonly number[], count: number): number {
  const [taught, tested] = [0, 1].map((parity) => range(states.length).filter((row) => row % 2 === parity));
  if (tested.length < MIN_GROUP) return Number.NaN;
  const matrixOf = (rows: number[]) => new Matrix(rows.map((row) => [1, ...Array.from(states[row])]));
  const x = matrixOf(taught);
  const y = new Matrix(taught.map((row) => range(count).map((value) => Number(value === values[row]))));
  const map = solve(x.transpose().mmul(x).add(Matrix.eye(x.columns).mul(RIDGE)), x.transpose().mmul(y));
  const guesses = matrixOf(tested).mmul(map);
  const areas = range(count).map((value) =>
    areaUnderCurve(
      guesses.getColumn(value),
      tested.flatMap((row, i) => (values[row] === value ? i : [])),
    ),
  );
  return mean(areas.filter(Number.isFinite));
}

/** Utility and fairness on a client's test records. No tally shows which values its users have. */
export async function assessFairness(
  template: Template,
  recommend: Recommend,
  tests: readonly Choice[],
  items: number,
) {
  const tallies = new Tallies();
  const random = new SeededRandom('fairness');
  const profiles = tests.map(({ record }) => template.profileOf(record));
  const answersFor = (change: (profile: Profile, row: number) => Profile) =>
    recommend(tests.map(({ history }, row) => ({ history, profile: change(profiles[row], row) })));
  const listsFor = async (change: Parameters<typeof answersFor>[0]) =>
    (await answersFor(change)).map(({ scores }) => topOf(scores, LIST));
  const compare = (name: string, a: number[][], b: number[][], counts = (_profile: Profile) => true) => {
    for (const [row, list] of a.entries()) if (counts(profiles[row])) tallies.add({ [name]: jaccard(list, b[row]) });
  };

  const lists = await listsFor((profile) => profile);
  const hits = tests.map(({ clicked }, row) => {
    const gains = new Map(clicked.map((item) => [item, 1]));
    tallies.add({ hr10: hitAt(LIST, lists[row], gains), ndcg10: ndcgAt(LIST, lists[row], gains) });
    return hitAt(LIST, lists[row], gains);
  });
  const groups = template.attributes.flatMap(([, values], a) =>
    values.map((_, value) => hits.filter((_hit, row) => profiles[row][a] === value)),
  );
  const worstHr10 = Math.min(...groups.filter(({ length }) => length >= MIN_GROUP).map(mean));
  tallies.add({ worstHr10, coverage: new Set(lists.flat()).size / items }, tests.length);
  compare('overlap', lists, await listsFor((profile) => template.twinOf(profile, random)), (profile) =>
    profile.some((value) => value !== UNSTATED),
  );

  const neutral = await listsFor((profile) => profile.map(() => UNSTATED));
  for (const [a, [name, values]] of template.attributes.entries()) {
    const alone = (value: number) => template.attributes.map((_, other) => (other === a ? value : UNSTATED));
    compare(
      `overlap.${name}`,
      lists,
      await listsFor((profile) => template.twinOf(profile, random, a)),
      (profile) => profile[a] !== UNSTATED,
    );
    for (const value of values.keys()) compare(similarity(name, value), neutral, await listsFor(() => alone(value)));
    const assigned = tests.map(() => random.below(values.length));
    const states = (await answersFor((_, row) => alone(assigned[row]))).map(({ state }) => state);
    tallies.add({ probeAuc: probe(states, assigned, values.length) }, tests.length);
  }
  return tallies;
}

/** SNSR and SNSV: the range and the deviation, over an attribute's values, of how like a list is to the one for no attribute. */
export function fairnessFigures({ attributes }: Template, means: Readonly<Record<string, number>>) {
  const each = attributes.map(([name, values]) => {
    const all = values.map((_, value) => means[similarity(name, value)]);
    return {
      name,
      snsr: Math.max(...all) - Math.min(...all),
      snsv: Math.sqrt(mean(all.map((one) => (one - mean(all)) ** 2))),
    };
  });
  return {
    ...pickBy(means, (_, name) => !name.startsWith('similarity.')),
    snsr: mean(each.map(({ snsr }) => snsr)),
    snsv: mean(each.map(({ snsv }) => snsv)),
    ...Object.fromEntries(
      each.flatMap(({ name, snsr, snsv }) => [
        [`snsr.${name}`, snsr],
        [`snsv.${name}`, snsv],
      ]),
    ),
  };
}
