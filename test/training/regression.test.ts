import { describe, expect, test } from 'vitest';
import { range } from '../../shared/math.js';
import { FEATURES, fitPatients, ORACLE, PATIENTS } from '../support/patients.js';

// test/methods/regression.test.ts has the comparisons with statsmodels and lifelines.

const privacy = { secureAggregation: true };
const survival = { time: 'months', event: 'died' };

test('secure aggregation changes no bit of a fit, and keeps the rows whose values are rare at their site', async () => {
  // The first site has 200 rows.
  const patients = PATIENTS.map((patient, i) => ({
    ...patient,
    rare: Number(i >= 200 ? i % 3 === 0 : i < 2),
    scarce: Number(i >= 200 ? i % 4 === 0 : i >= 2 && i < 5),
  }));
  const options = { patients, features: [...FEATURES, 'rare', 'scarce'] };
  const whole = await fitPatients('cox', survival, options);
  const masked = await fitPatients('cox', { ...survival, minCount: 5 }, { ...options, privacy });
  expect(masked.model).toEqual(whole.model);

  const plain = await fitPatients('cox', { ...survival, minCount: 5 }, options);
  const without = await fitPatients('cox', survival, { ...options, patients: patients.slice(5) });
  expect(plain.warnings).toEqual([expect.stringContaining('The fit leaves out 5 rows')]);
  expect(plain.table.rare.coefficient).toBeCloseTo(without.table.rare.coefficient, 9);
});

test('a site never leaves out a single row, which its statistics less its sums would give away', async () => {
  const patients = PATIENTS.map((patient, i) => ({ ...patient, rare: Number(i === 0) }));
  const options = { patients, features: ['age', 'rare'] };
  const { metrics, warnings } = await fitPatients('glm', { label: 'relapsed', minCount: 5 }, options);
  expect(metrics.trainRows).toBe(595);
  expect(warnings[0]).toContain('"rare" does not vary among the training rows, apart from any that the sites left out');

  const withRepeats = patients.map((patient, i) => ({ ...patient, who: `p${i >> 2}`, rare: Number(i < 8) }));
  const byEntity = await fitPatients(
    'glm',
    { label: 'relapsed', minCount: 5, entity: 'who' },
    { patients: withRepeats, features: ['age', 'rare', 'who'] },
  );
  // The eight rows are of two entities, so it takes rows of three more.
  expect(byEntity.metrics.trainRows).toBeLessThanOrEqual(600 - 8 - 3);
});

test('without secure aggregation, a site with few events sends no sums', async () => {
  const patients = PATIENTS.map((patient, i) => (i >= 500 ? { ...patient, died: Number(i < 504) } : patient));
  const { metrics, notes } = await fitPatients('cox', { ...survival, minCount: 5 }, { patients });
  expect(metrics.trainRows).toBe(500);
  expect(notes[0]).toContain('at 3 sites');
});

test('a reference category and a change of unit change the coefficients as they should', async () => {
  const patients = PATIENTS.map((patient) => ({ ...patient, age: 1e6 + 1000 * patient.age }));
  const { table } = await fitPatients(
    { name: 'glm', reference: { stage: 'iii' } },
    { label: 'relapsed' },
    { patients },
  );
  const { age, 'stage = III': last } = ORACLE.logistic.terms;
  expect(table['stage = I'].oddsRatio).toBeCloseTo(Math.exp(-last[0]), 6);
  expect(1000 * table.age.standardError).toBeCloseTo(age[1], 7);
});

describe.each([
  ['glm', { label: 'relapsed' }, 'logistic'],
  ['cox', survival, 'cox'],
])('%s', (method, data, oracle) => {
  const addColumns = (add) => ({
    patients: PATIENTS.map((patient, i) => ({ ...patient, ...add(patient, i) })),
    features: [...FEATURES, ...Object.keys(add(PATIENTS[0], 0))],
  });

  test('names collinear and constant terms, and fits the rest as if those were not there', async () => {
    const options = addColumns(({ age, albumin }) => ({ score: 0.1 * age - albumin, flat: 7.3 }));
    const { table, warnings } = await fitPatients(method, data, options);
    expect(warnings).toEqual([
      expect.stringContaining('"score" is a linear combination of "age", "albumin", so it is left out'),
      expect.stringContaining('"flat" does not vary'),
    ]);
    expect(table.score).toMatchObject({ coefficient: null, note: 'collinear' });
    expect(table.age.coefficient).toBeCloseTo(ORACLE[oracle].terms.age[0], 7);
  });

  test('names the one term that separates, and l2 gives it an estimate', async () => {
    const isSpared = (patient, i) => i % 9 === 0 && !patient[data.label ?? data.event];
    const options = addColumns((patient, i) => ({ cured: Number(isSpared(patient, i)) }));
    const { table, warnings } = await fitPatients(method, data, options);
    expect(warnings).toEqual([expect.stringMatching(/^Separation: .* no finite estimate for "cured"\. /)]);
    expect(table.cured).toMatchObject({ coefficient: null, standardError: null, note: 'separation' });

    // In the limit, the other terms are fitted to the other rows.
    const others = await fitPatients(method, data, { patients: PATIENTS.filter((each, i) => !isSpared(each, i)) });
    expect(table.age.coefficient).toBeCloseTo(others.table.age.coefficient, 6);
    expect(table.age.standardError).toBeCloseTo(others.table.age.standardError, 6);

    const penalized = await fitPatients({ name: method, l2: 0.01 }, data, options);
    expect(penalized.warnings).toEqual([]);
    expect(penalized.table.cured.high).toBeLessThan(0);
  });

  test('reports complete separation', async () => {
    const rows = range(60).map((i) => ({
      x: i,
      relapsed: Number(i >= 30),
      months: 60 - i,
      died: 1,
      hospital: `h${i % 2}`,
    }));
    const { table } = await fitPatients(method, data, { patients: rows, features: ['x'] });
    expect(table.x.note).toBe('separation');
  });
});

test('warns of near collinearity, and that a Cox model cannot estimate what is constant at each site', async () => {
  const patients = PATIENTS.map((each, i) => ({ ...each, years: each.age + (i % 2), beds: each.hospital.length }));
  const { warnings } = await fitPatients('cox', survival, { patients, features: ['age', 'years', 'beds'] });
  expect(warnings).toEqual([
    expect.stringContaining('"beds" does not vary among the rows at risk within any site'),
    expect.stringMatching(/^Near collinearity: .* "age", "years"/),
  ]);
});

test('a fit starts again if a site stops answering in the middle of it', async () => {
  let calls = 0;
  const wrap = (method) => ({
    ...method,
    round(state, federation) {
      const cohort = federation.cohort.filter((site) => site !== 'west');
      const sum = (task, request) => federation.sum(task, request, ++calls > 3 ? { among: cohort } : {});
      return method.round(state, { cohort, sum, warn: federation.warn, report: () => {} });
    },
  });
  const { table, warnings } = await fitPatients('cox', survival, { wrap });
  const others = await fitPatients('cox', survival, { patients: PATIENTS.slice(0, 500) });
  expect(warnings).toEqual([expect.stringContaining('leaves out 1 site that did not answer')]);
  expect(table.age.coefficient).toBeCloseTo(others.table.age.coefficient, 9);
});
