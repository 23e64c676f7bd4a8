import { afterAll, expect, test } from 'vitest';
import { encodeRows } from '../../datasets/encoding.js';
import { predictionReadOptions } from '../../datasets/schema.js';
import { exportOnnx } from '../../domains/classification/onnx-export.js';
import { createPooledScorer } from '../../domains/classification/pooled-scores.js';
import { predictRows } from '../../domains/classification/prediction.js';
import { resolveJob } from '../../jobs/resolve.js';
import { disableTelemetry } from '../../kernels/node/backends.js';
import { computePValue, findCriticalValue } from '../../methods/regression/distributions.js';
import { openTestEngine } from '../../testing/index.js';
import { fitPatients, ORACLE, PATIENTS } from '../support/patients.js';
import { csvOf, read } from '../support/tables.js';

disableTelemetry();
const ort = await import('onnxruntime-node');
const engine = await openTestEngine();
afterAll(() => engine.close());

const survival = { time: 'months', event: 'died' };
const withGaps = PATIENTS.map((patient, i) => ({
  ...patient,
  albumin: i % 7 ? patient.albumin : null,
  stage: i % 11 ? patient.stage : null,
}));

const CASES = {
  linear: ['glm', { label: 'albumin' }, { features: ['age', 'smoker', 'stage'] }],
  logistic: ['glm', { label: 'relapsed' }],
  poisson: [{ name: 'glm', family: 'poisson' }, { label: 'visits' }],
  offset: [{ name: 'glm', family: 'poisson', offset: 'albumin' }, { label: 'visits' }],
  gaps: ['glm', { label: 'relapsed' }, { patients: withGaps }],
  ridge: [{ name: 'glm', l2: 0.05 }, { label: 'relapsed' }],
  cox: ['cox', survival],
  ridgeCox: [{ name: 'cox', l2: 0.05 }, survival],
};

async function predictWithOnnx(trained, patients) {
  const session = await ort.InferenceSession.create(exportOnnx(trained), { intraOpNumThreads: 1 });
  const toTensor = (name) =>
    name === 'stage'
      ? new ort.Tensor(
          'string',
          patients.map(({ stage }) => stage ?? ''),
        )
      : new ort.Tensor(
          'float32',
          patients.map((patient) => patient[name] ?? Number.NaN),
        );
  const outputs = await session.run(Object.fromEntries(session.inputNames.map((name) => [name, toTensor(name)])));
  return [...((outputs.value ?? outputs.risk)?.data ?? outputs.probabilities.data.filter((_, i) => i % 2))];
}

test.each(Object.keys(CASES))(
  'the %s fit over four sites is that of statsmodels or lifelines on pooled rows',
  async (name) => {
    const { terms, logLikelihood, predictions } = ORACLE[name];
    const { table, metrics, trained, warnings } = await fitPatients(...CASES[name]);

    expect(warnings).toEqual([]);
    expect(Object.keys(table).filter((term) => table[term].note !== 'offset')).toEqual(Object.keys(terms));
    for (const [term, expected] of Object.entries(terms)) {
      const { coefficient, standardError, low, high, p } = table[term];
      const actual = [coefficient, standardError, low, high, p].slice(0, expected.length);
      expect(actual, term).toEqual(expected.map((value) => expect.closeTo(value, 5)));
    }
    if (logLikelihood) expect(metrics.logLikelihood).toBeCloseTo(logLikelihood, 4);
    if (!predictions) return;

    const patients = (CASES[name][2]?.patients ?? PATIENTS).slice(0, predictions.length);
    const rows = await read(csvOf(patients), predictionReadOptions(trained.schema));
    const predicted = await predictRows(engine, trained, rows, { withProbabilities: true });
    const expected = predictions.map((value) => expect.closeTo(value, 4));
    expect(predicted.map(({ value, risk, probabilities }) => value ?? risk ?? probabilities[1])).toEqual(expected);
    expect(await predictWithOnnx(trained, patients)).toEqual(expected);
  },
);

test.each(ORACLE.tails)(
  "a t of %d with %d degrees of freedom has SciPy's p-value",
  (statistic, degrees, p, critical) => {
    expect(computePValue(-statistic, degrees) / p).toBeCloseTo(1, 7);
    expect(findCriticalValue(degrees)).toBeCloseTo(critical, 7);
  },
);

test("the concordance of rows in one place is lifelines', and that of the sites' sums is close to it", async () => {
  const { trained } = await fitPatients('cox', survival);
  const { schema, model, weights } = trained;
  const scorer = createPooledScorer(schema, {});
  const score = async (patients) => {
    const examples = encodeRows(await read(csvOf(patients), survival), schema);
    return [model.predictor.computeOutputs(weights, examples), examples];
  };
  expect(scorer.computeExactMetrics(...(await score(PATIENTS))).concordance).toBeCloseTo(ORACLE.cox.concordance, 9);

  const first = scorer.sumRows(...(await score(PATIENTS.slice(0, 200)))).outcomeCounts;
  const second = scorer.sumRows(...(await score(PATIENTS.slice(200)))).outcomeCounts;
  const { metrics } = scorer.scoreSums({ outcomeCounts: first.map((count, i) => count + second[i]) }, {});
  expect(Math.abs(metrics.concordance - ORACLE.cox.concordance)).toBeLessThan(0.002);
});

test.each([
  [{ method: 'cox' }, /data\.time: "cox" needs the column of times/],
  [{ method: 'cox', data: { time: 'months' } }, /data\.event: name the column/],
  [{ method: 'cox', data: { ...survival, label: 'age' } }, /data\.label: data\.time and data\.event take its place/],
  [{ method: 'fedavg', data: survival }, /"fedavg" cannot train on data\.time and data\.event/],
  [{ method: 'glm', data: survival }, /"glm" cannot train on data\.time and data\.event/],
])('refuses the job %j', async (job, message) => {
  await expect(resolveJob(job)).rejects.toThrow(message);
});

test.each([
  ['glm', { label: 'visits' }, {}, /needs two classes, and "visits" has \d+/],
  [
    { name: 'glm', reference: { stage: 'IV' } },
    { label: 'relapsed' },
    {},
    /"IV" is not among its categories: I, II, III/,
  ],
  [{ name: 'glm', maxIterations: 2 }, { label: 'relapsed' }, {}, /has not converged in 2 iterations/],
  ['glm', { label: 'relapsed' }, { compression: 'int8' }, /compression: "glm" needs exact sums/],
  ['cox', survival, { patients: PATIENTS.map((each) => ({ ...each, died: 0 })) }, /No training row has an event/],
])('refuses to fit %j to %j', async (method, data, job, message) => {
  await expect(fitPatients(method, data, job)).rejects.toThrow(message);
});

test.each([
  ['1,-2,1', /line 3, column "months": "-2" is not a length of time/],
  ['1,2024-01-05,1', /line 3, column "months": "2024-01-05" is not a length of time/],
  ['1,2,2', /line 3, column "died": "2" is not 0 or 1/],
  ['1,2,', /line 3, column "died": the value is missing/],
])('refuses the row %s', async (line, message) => {
  await expect(read(`age,months,died\n5,0,true\n${line}\n`, survival)).rejects.toThrow(message);
});
