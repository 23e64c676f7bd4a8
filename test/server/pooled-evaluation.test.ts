import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { evaluateFile } from '../../domains/classification/node/saved-model.js';
import { createSumCodec } from '../../domains/classification/sum-fields.js';
import { explainPrivacy } from '../../federation/privacy/disclosure.js';
import { instantiateMethod } from '../../jobs/instance.js';
import { resolveJob } from '../../jobs/resolve.js';
import { mean, range } from '../../shared/math.js';
import { int32 } from '../../shared/tensor/tensor.js';
import { decodeTree } from '../../shared/tensor/tree-codec.js';
import { engineOf } from '../support/engines.js';
import { recorder, serveInMemory, tableOf, upTo } from '../support/federation.js';
import { scratch } from '../support/files.js';
import { ORACLE, toCsv, writeIdentityModel } from '../support/known-outputs.js';

const SITES = [...'abcd'];
const CASES = Object.entries(ORACLE.cases).map(([name, each]) => ({ name, ...each }));
const twoClasses = ORACLE.cases['two classes'];
const secure = { secureAggregation: true };

/** A `wrap` for a client that joins as the release's do. */
const asOlderClient = (transport) => ({
  ...transport,
  join: (request) => transport.join({ ...request, poolsScores: false }),
});

/** Has sites score the identity model on all their rows. `tables` are their CSV texts. */
async function evaluateAt(tables, known, { wraps = {}, ...job } = {}) {
  const data = { label: 'y', testFraction: 0, task: known.target ? 'regression' : 'classification', ...job.data };
  const server = await serveInMemory({
    method: 'evaluate',
    model: { from: writeIdentityModel(known) },
    clients: { count: Object.keys(tables).length },
    evaluate: known.options,
    ...job,
    data,
  });
  const replies = {};
  for (const [site, csv] of Object.entries(tables)) {
    const record = (transport) => ({
      ...transport,
      submit(request) {
        replies[site] = request.reply.content;
        return transport.submit(request);
      },
    });
    const wrap = (transport) => record(wraps[site]?.(transport) ?? transport);
    server.client(site, { data: { train: tableOf(csv, data) }, wrap });
  }
  const { last } = await server.finished;
  const warnings = server.matching({ event: 'warning' }).map(({ message }) => message);
  return { ...last, warnings, replies, out: server.out };
}

const splitBySite = (known) => Object.fromEntries(SITES.map((site) => [site, toCsv(known, site)]));

const RATIOS_OF_COUNTS = /^(accuracy|balancedAccuracy|macroF1|sensitivity|specificity)/;

/** The trapezoids under the thinned curve must add up to scikit-learn's area. */
function expectRocCurve(points, auc) {
  expect([points[0], points.at(-1)]).toEqual([
    [0, 0],
    [1, 1],
  ]);
  const area = points.slice(1).reduce((sum, [x, y], i) => sum + ((x - points[i][0]) * (y + points[i][1])) / 2, 0);
  expect(Math.abs(area - auc)).toBeLessThan(0.003);
}

function expectOracleScores({ metrics, tables }, known, areaTolerance) {
  for (const [name, expected] of Object.entries(known.metrics)) {
    const otherTolerance = /auc/i.test(name) ? areaTolerance : 1e-6;
    expect(Math.abs(metrics[name] - expected), name).toBeLessThan(RATIOS_OF_COUNTS.test(name) ? 1e-14 : otherTolerance);
  }
  expect(metrics.testRows).toBe(known.labels.length);
  expect(tables?.confusion?.counts).toEqual(known.confusion);
  expect(tables?.calibration?.map(({ observed }) => observed)).toEqual(known.observed);
  if (known.metrics.auc !== undefined) expectRocCurve(tables.roc.points, known.metrics.auc);
}

describe.each(CASES)("scikit-learn's metrics of $name", (known) => {
  test.each([
    ['in the clear', {}],
    ['under secure aggregation', secure],
  ])('come from the sums of four sites, %s', async (_, privacy) => {
    const result = await evaluateAt(splitBySite(known), known, { privacy });
    expectOracleScores(result, known, 0.002);
    expect(result.warnings).toEqual([]);
  });

  test('come from a local file, with exact areas', async () => {
    const file = join(scratch({ 'rows.csv': toCsv(known) }), 'rows.csv');
    const options = { ...known.options, positive: known.options.positive?.toString() };
    expectOracleScores(
      await evaluateFile(await engineOf('cpu'), writeIdentityModel(known), file, options),
      known,
      1e-12,
    );
  });
});

/** `counts` are how many rows have each pair of a label and a prediction, such as `{ '01': 3 }`. */
const toPredictionsCsv = (counts) =>
  toCsv({
    outputs: Object.entries(counts).flatMap(([pair, rows]) => range(rows).map(() => [0, 2 * Number(pair[1]) - 1])),
    labels: Object.entries(counts).flatMap(([pair, rows]) => range(rows).map(() => pair[0])),
  });

test('the mean over sites keeps a name of its own', async () => {
  const { metrics, clientMetrics } = await evaluateAt(splitBySite(twoClasses), twoClasses);
  expect(metrics.aucMean).toBeCloseTo(mean([clientMetrics.a.auc, clientMetrics.b.auc]), 12);
  expect(metrics.accuracyMean).toBeCloseTo(mean(SITES.map((site) => clientMetrics[site].accuracy)), 12);
  expect(Math.abs(metrics.aucMean - metrics.auc)).toBeGreaterThan(0.005);
});

test('sites with one class each have the macro F1 of their rows together', async () => {
  const tables = { a: toPredictionsCsv({ '00': 18, '01': 2 }), b: toPredictionsCsv({ 11: 18, 10: 2 }) };
  const { metrics } = await evaluateAt(tables, twoClasses);
  expect(metrics.macroF1).toBe(0.9);
  expect(metrics.macroF1Mean).toBeCloseTo(0.474, 3);
});

describe('a site with four test rows', () => {
  const tables = { a: toPredictionsCsv({ '00': 100, 11: 99, 10: 1 }), b: toPredictionsCsv({ '01': 2, 10: 2 }) };

  test('counts for four rows', async () => {
    const { metrics } = await evaluateAt(tables, twoClasses);
    expect(metrics.accuracy).toBe(199 / 204);
    expect(metrics.accuracyMean).toBe(0.4975);
    expect(metrics.sensitivity).toBe(99 / 102);
  });

  test('keeps its scores to itself in the clear, and the operator is told', async () => {
    const { replies, warnings, metrics } = await evaluateAt(tables, twoClasses);
    expect(decodeTree(replies.a).values.positiveScores).not.toBeNull();
    expect(decodeTree(replies.b).values).toMatchObject({
      positiveScores: null,
      negativeScores: null,
      calibrationRows: null,
      calibrationHits: null,
      calibrationProbabilities: null,
      brierSum: 0,
    });
    expect(metrics.auc).toBe(0.995);
    expect(metrics.omittedRows).toBe(4);
    expect(warnings).toEqual([expect.stringContaining('fewer than 5 test rows are left out of auc, prAuc')]);
  });

  test('adds them to a secure sum', async () => {
    const { metrics, warnings } = await evaluateAt({ ...tables, c: tables.b }, twoClasses, { privacy: secure });
    expect(metrics.auc).toBeCloseTo((99 / 104 + 100 / 104) / 2, 12);
    expect(warnings).toEqual([]);
  });

  test("keeps the sums of a regression's labels to itself", async () => {
    const { regression } = ORACLE.cases;
    const few = toCsv({ outputs: regression.outputs.slice(0, 4), labels: regression.labels.slice(0, 4) });
    const { replies, metrics } = await evaluateAt({ a: toCsv(regression), b: few }, regression);
    expect(decodeTree(replies.b).values).toMatchObject({ labelSum: 0, squaredLabelSum: 0, errorRows: 4 });
    expect(metrics.r2).toBeCloseTo(regression.metrics.r2, 6);
  });
});

describe('an older client', () => {
  const wraps = { d: asOlderClient };

  test('counts in accuracy and loss, and is named as missing from the rest', async () => {
    const { metrics, tables, warnings } = await evaluateAt(splitBySite(twoClasses), twoClasses, { wraps });
    expect(metrics.accuracy).toBeCloseTo(twoClasses.metrics.accuracy, 12);
    expect(metrics.loss).toBeCloseTo(twoClasses.metrics.loss, 12);
    expect(tables.confusion.counts.flat().reduce((a, b) => a + b)).toBe(190);
    expect(metrics.omittedRows).toBe(10);
    expect(warnings).toEqual([expect.stringContaining('only accuracy, loss and rmse include d.')]);
  });

  test('counts in the RMSE', async () => {
    const { regression } = ORACLE.cases;
    const { metrics } = await evaluateAt(splitBySite(regression), regression, { wraps });
    expect(metrics.rmse).toBeCloseTo(regression.metrics.rmse, 9);
  });

  test('leaves a secure sum with only the means over clients', async () => {
    const { metrics, warnings } = await evaluateAt(splitBySite(twoClasses), twoClasses, { wraps, privacy: secure });
    expect(Object.keys(metrics)).toEqual(['accuracyMean', 'lossMean', 'macroF1Mean', 'aucMean', 'accuracySpread']);
    expect(warnings).toEqual([expect.stringContaining('There are no pooled metrics')]);
  });

  test('may upgrade while a secure sum of its scores is stored, which then resumes as it began', async () => {
    const data = { label: 'y', testFraction: 0 };
    const model = { from: writeIdentityModel(twoClasses) };
    const job = { method: 'evaluate', model, data, clients: { count: 3 }, privacy: secure };
    const joinAs = (server, site, wrap) =>
      server.client(site, { data: { train: tableOf(toCsv(twoClasses, site), data) }, wrap });
    const answers = recorder();
    const first = await serveInMemory(job);
    const clients = [
      joinAs(first, 'a', upTo('no stage', answers.onEvent)),
      joinAs(first, 'b'),
      joinAs(first, 'c', (transport) => upTo('unmask')(asOlderClient(transport))),
    ];
    await answers.sees({ event: 'said', stage: 'unmask' });
    for (const client of clients) client.kill();
    await first.close();

    const second = await serveInMemory(job, { out: first.out, homes: first.homes });
    for (const site of 'abc') joinAs(second, site);
    const { metrics } = (await second.finished).last;
    expect(metrics.accuracyMean).toBeGreaterThan(0);
    expect(metrics).not.toHaveProperty('accuracy');
  });
});

test('a reply in the clear grows with the rows, not with the classes or the bins', async () => {
  const outputs = range(8).map((row) => range(300).map((output) => Number(output === 30 * row)));
  const known = { outputs, labels: range(8).map((row) => 30 * row) };
  const many = await evaluateAt({ a: toCsv(known) }, known);
  expect(many.metrics.macroF1).toBe(1);
  expect(many.tables.confusion).toBeUndefined();
  expect(many.replies.a.length).toBeLessThan(4000);
  const two = await evaluateAt({ a: toCsv(twoClasses, 'd') }, twoClasses);
  expect(two.replies.a.length).toBeLessThan(4000);
});

test("metrics.jsonl has the pooled tables, and no site's own", async () => {
  const { out } = await evaluateAt(splitBySite(twoClasses), twoClasses);
  const line = JSON.parse(readFileSync(join(out, 'metrics.jsonl'), 'utf8'));
  expect(line.tables.confusion).toEqual({ classes: ['0', '1'], counts: twoClasses.confusion });
  expect(Object.keys(line.clientMetrics.a)).toEqual(['accuracy', 'loss', 'macroF1', 'auc', 'examples']);
});

test('personal models have the mean over clients under both names, and nothing pooled', async () => {
  const server = await serveInMemory({ method: 'local', rounds: 1, clients: { count: 2 } });
  for (const site of 'ab') server.client(site);
  const { metrics } = (await server.finished).last;
  expect(metrics.accuracyMean).toBeGreaterThan(0);
  expect(metrics.accuracy).toBe(metrics.accuracyMean);
  expect(metrics).not.toHaveProperty('testRows');
});

test.each([
  [{ indices: int32([10]), values: int32([1]) }, 'has an index outside 0..9'],
  [{ indices: int32([-1]), values: int32([1]) }, 'has an index outside 0..9'],
  [{ indices: int32([1]), values: int32([-1]) }, 'has a negative count'],
  [{ indices: int32([1, 2]), values: int32([1]) }, 'is int32[1], not int32[2]'],
  [{ indices: int32(range(11)), values: int32(range(11)) }, 'is int32[11], not int32[10]'],
  [7, 'must hold tensors'],
])('malformed counts are refused: %#', (value, message) => {
  const { field } = createSumCodec({ length: 10, isCount: true }, { isMasked: false });
  expect(() => field.check(value, 'counts')).toThrow(message);
});

test.each([
  ['two classes', { positive: 'yes' }, 'evaluate.positive: "yes" is not among the labels: 0, 1.'],
  ['five classes', { threshold: 0.3 }, 'evaluate.threshold: it needs two classes, and the data has 5.'],
  ['regression', { positive: 1 }, 'evaluate.positive: it needs two classes, and the labels call for regression.'],
])('options that do not suit %s are refused before any site joins', async (name, evaluate, message) => {
  const model = { from: writeIdentityModel(ORACLE.cases[name]) };
  await expect(serveInMemory({ method: 'evaluate', model, evaluate })).rejects.toThrow(message);
});

const instantiate = async (job, schema = { kind: 'image', shape: [1, 8, 8], classes: ['no', 'yes'] }) =>
  instantiateMethod(await resolveJob(job), schema);

test.each([
  [{}, 'own', "From 5 test rows on, it also sends histograms of the model's scores, which can show the server"],
  [secure, 'sum', 'The server sees only their sum over clients.'],
])('the explanation of a job lists the test sums: %j', async (privacy, seen, sentence) => {
  const { fields, testSums } = explainPrivacy(await instantiate({ privacy }));
  expect(fields).toContainEqual(expect.objectContaining({ task: 'evaluate-pooled', field: 'positiveScores', seen }));
  expect(testSums).toContain(sentence);
});

test.each([{ privacy: { dp: true } }, { method: 'local' }])('%j sends no test sums', async (job) => {
  const { fields, testSums } = explainPrivacy(await instantiate(job));
  expect(fields.filter(({ task, seen }) => task === 'evaluate-pooled' && seen !== 'nothing')).toEqual([]);
  expect(testSums).toBeUndefined();
});

test.each([{ name: 'mlp', batchNorm: true }, { name: 'cnn' }])(
  'BatchNorm in $name refuses batches of one',
  async (model) => {
    await expect(instantiate({ model, train: { batchSize: 1 } })).rejects.toThrow(
      'train.batchSize: the model has BatchNorm',
    );
    await expect(instantiate({ model, train: { batchSize: 2 } })).resolves.toBeDefined();
  },
);
