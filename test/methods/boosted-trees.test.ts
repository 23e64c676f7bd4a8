import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import * as ort from 'onnxruntime-node';
import { describe, expect, test } from 'vitest';
import { encodeRows } from '../../datasets/encoding.js';
import { openClassifier } from '../../domains/classification/node/open-classifier.js';
import { exportOnnx } from '../../domains/classification/onnx-export.js';
import { predictRows } from '../../domains/classification/prediction.js';
import { describeModel } from '../../domains/classification/predictors.js';
import { instantiateMethod } from '../../jobs/instance.js';
import { createMethodFinder } from '../../jobs/plugin-registry.js';
import { resolveJob } from '../../jobs/resolve.js';
import { computeMargins, findLeaves, toEnsemble } from '../../methods/boosted-trees/ensemble.js';
import { integerSums } from '../../methods/boosted-trees/integer-sums.js';
import * as quantiles from '../../methods/boosted-trees/quantiles.js';
import { range, total } from '../../shared/math.js';
import { mapValues } from '../../shared/objects.js';
import { SeededRandom } from '../../shared/random/seeded.js';
import { decodeSafetensors, encodeSafetensors } from '../../shared/tensor/safetensors.js';
import { add } from '../../shared/tensor/weights.js';
import { engineOf } from '../support/engines.js';
import { serveInMemory, tableOf } from '../support/federation.js';

const { cases } = JSON.parse(readFileSync('test/fixtures/trees.json', 'utf8'));
const [HEADER, ...LOANS] = readFileSync('examples/loans.csv', 'utf8').trim().split('\n');
const ORACLE_OPTIONS = { name: 'boosted-trees', lr: 0.5, maxDepth: 3, l2: 2, maxBins: 128 };

const relabel = (labels) => labels.map((label, row) => LOANS[row].replace(/\w+$/, label));
const toTable = (lines, header = HEADER) => tableOf([header, ...lines].join('\n'));

/** Trains on a list of each client's lines, and opens the saved model. */
async function train(parts, job = {}, { header, wraps = [] } = {}) {
  const clients = { count: parts.length };
  const server = await serveInMemory({ method: ORACLE_OPTIONS, rounds: 3, data: { minCount: 1 }, clients, ...job });
  for (const [i, lines] of parts.entries())
    server.client(`site-${i}`, { data: { train: toTable(lines, header) }, wrap: wraps[i] });
  const { modelSha256 } = await server.finished;
  const bytes = readFileSync(join(server.out, 'model.safetensors'));
  const warnings = server.events.filter(({ event }) => event === 'warning').map(({ message }) => message);
  return { ...(await open(bytes)), bytes, modelSha256, warnings: warnings.join('\n') };
}

const open = (bytes) => openClassifier(new Uint8Array(bytes), 'the file', undefined, createMethodFinder());

/** For each row, its value or its probabilities. */
async function predict(trained, rows) {
  const withProbabilities = !trained.schema.target;
  const predictions = await predictRows(await engineOf('cpu'), trained, rows, { withProbabilities });
  return predictions.map(({ value, probabilities }) => (probabilities ? Object.values(probabilities) : [value]));
}

const maxDifference = (actual, expected) => Math.max(...expected.map((value, i) => Math.abs(actual[i] - value)));

/** Clients that differ in their labels, and so in every histogram. */
function splitByLabel(lines) {
  const sorted = lines.toSorted((a, b) => a.split(',').at(-1) - b.split(',').at(-1));
  return [sorted.slice(0, 30), sorted.slice(30, 150), sorted.slice(150)];
}

describe.each(Object.keys(cases))('%s', (name) => {
  const { labels, predictions, importance } = cases[name];
  const lines = relabel(labels);

  test("three skewed clients get XGBoost's predictions and importance on the pooled rows", async () => {
    const trained = await train(splitByLabel(lines), { rounds: 2 });
    const actual = await predict(trained, toTable(lines));
    const comparable = name === 'two classes' ? actual.map(([, positive]) => positive) : actual.flat();
    expect(maxDifference(comparable, predictions.flat())).toBeLessThan(name === 'regression' ? 1e-3 : 1e-4);
    const shares = Object.fromEntries(describeModel(trained.model, trained.weights)[0].rows);
    const inFileOrder = HEADER.split(',').map((column) => shares[column]);
    expect(maxDifference(inFileOrder, importance)).toBeLessThan(1e-4);
  });
});

test.each(['three classes', 'regression'])(
  '%s: one client gets the bits that three get in a secure sum',
  async (name) => {
    const lines = relabel(cases[name].labels);
    const job = { method: { ...ORACLE_OPTIONS, maxDepth: 2, maxBins: 16 }, rounds: 2 };
    const pooled = await train([lines], job);
    const secure = await train(splitByLabel(lines), { ...job, privacy: { secureAggregation: true } });
    expect(secure.modelSha256).toBe(pooled.modelSha256);
  },
);

test('ONNX Runtime gives the same probabilities, with gaps, many categories, and values that training never saw', async () => {
  const random = new SeededRandom('shops');
  const createRecord = (shops) => {
    const shop = random.below(shops);
    const x = Number(random.normal().toFixed(3));
    const label = (shop + Number(x > 0.3)) % 3;
    return { shop: random.below(10) ? `s${shop}` : '', x: random.below(10) ? x : '', label };
  };
  const toLines = (records) => records.map((record) => Object.values(record).join());
  const header = 'shop,x,label';
  const trained = await train([toLines(range(400).map(() => createRecord(40)))], {}, { header });
  const records = range(300).map(() => createRecord(45));
  const session = await ort.InferenceSession.create(exportOnnx(trained), { intraOpNumThreads: 1 });
  const { probabilities } = await session.run({
    shop: new ort.Tensor(
      'string',
      records.map(({ shop }) => shop),
    ),
    x: new ort.Tensor(Float32Array.from(records, ({ x }) => (x === '' ? Number.NaN : x))),
  });
  const expected = await predict(trained, toTable(toLines(records), header));
  expect(maxDifference(probabilities.data, expected.flat())).toBeLessThan(1e-6);
});

test('a table of numbers is exported with one matrix, in the order of its file, and gives values in their own unit', async () => {
  const rows = range(60).map((i) => [1000 + (i % 7), i / 10, 500 + 3.5 * (i % 7) + i / 3]);
  const header = 'large,small,label';
  const trained = await train([rows.map(String)], {}, { header });
  const session = await ort.InferenceSession.create(exportOnnx(trained), { intraOpNumThreads: 1 });
  const input = new ort.Tensor(Float32Array.from(rows.flatMap((row) => row.slice(0, 2))), [rows.length, 2]);
  const expected = await predict(trained, toTable(rows.map(String), header));
  expect(maxDifference((await session.run({ input })).value.data, expected.flat())).toBeLessThan(1e-3);
});

test('a client below data.minCount adds nothing, and no leaf has fewer rows than that', async () => {
  const lines = relabel(cases['two classes'].labels);
  const job = { method: { ...ORACLE_OPTIONS, minChildWeight: 0, maxDepth: 5 }, data: { minCount: 12 } };
  const alone = await train([lines], job);
  const together = await train([lines, lines.slice(0, 11)], job);
  expect(together.warnings).toContain('leave out clients with fewer than 12 training rows: 1 of 2');
  expect(await predict(together, toTable(lines))).toEqual(await predict(alone, toTable(lines)));
  const examples = encodeRows(toTable(lines), alone.schema);
  const leaves = range(3).flatMap((tree) => [...findLeaves(toEnsemble(alone.weights), tree, examples)]);
  expect(Math.min(...leaves.map((leaf) => leaves.filter((each) => each === leaf).length))).toBeGreaterThanOrEqual(12);
});

test('if a client leaves in mid-round, the tree is the one that all had grown so far', async () => {
  const parts = splitByLabel(relabel(cases['two classes'].labels));
  const leaveAtDepth2 = (transport) => {
    const tasks = new Map();
    return {
      ...transport,
      async *join(request) {
        for await (const event of transport.join(request)) {
          tasks.set(event.assignment?.id, event.assignment?.task);
          yield event;
        }
      },
      submit: ({ clientId, assignmentId, ...rest }) =>
        transport.submit({
          clientId,
          assignmentId,
          ...(tasks.get(assignmentId) === 'depth-2' ? { failure: 'gone' } : rest),
        }),
    };
  };
  const interrupted = await train(parts, { rounds: 1 }, { wraps: [leaveAtDepth2] });
  const shallow = await train(parts, { rounds: 1, method: { ...ORACLE_OPTIONS, maxDepth: 2 } });
  expect(interrupted.warnings).toContain('trees stop at depth 2');
  expect(interrupted.modelSha256).toBe(shallow.modelSha256);
});

test('columnFraction limits the columns of each tree, and draws them anew in each round', async () => {
  const method = { ...ORACLE_OPTIONS, columnFraction: 0.2 };
  const { weights } = await train([relabel(cases.regression.labels)], { method, rounds: 5 });
  const { roots, column } = toEnsemble(weights);
  const used = range(5).map((tree) =>
    [...new Set(column.slice(roots[tree], roots[tree + 1]))].filter((each) => each >= 0),
  );
  expect(used.map(({ length }) => length)).toEqual([1, 1, 1, 1, 1]);
  expect(new Set(used.flat()).size).toBeGreaterThan(1);
});

test('margins that were kept for one model are not used for another, and a damaged model is refused', async () => {
  const lines = relabel(cases.regression.labels);
  const { weights, schema, bytes } = await train([lines]);
  const ensemble = toEnsemble(weights);
  const doubled = {
    ...ensemble,
    value: ensemble.value.map((value, node) => (ensemble.column[node] < 0 ? 2 * value : value)),
  };
  const examples = encodeRows(toTable(lines), schema);
  const margins = computeMargins(ensemble, examples);
  expect(computeMargins(doubled, examples)).toEqual(margins.map((margin) => 2 * margin));

  const { tensors, metadata } = decodeSafetensors(new Uint8Array(bytes));
  tensors.left.data[0] = 0;
  await expect(open(encodeSafetensors(tensors, metadata))).rejects.toThrow(
    'the file is damaged: node 0 has no children',
  );
  const newer = { ...metadata, model: metadata.model.replace('"version":1', '"version":2') };
  await expect(open(encodeSafetensors(tensors, newer))).rejects.toThrow('is from version 2 of "boosted-trees"');
});

describe('bins', () => {
  function countBins(values, limits) {
    const { maxBins } = limits;
    let cells = [quantiles.FIRST_CELL];
    for (let selected = cells; selected.length > 0; selected = quantiles.selectCellsToDivide(cells, limits)) {
      const counts = new Float64Array(quantiles.countSlots(maxBins));
      quantiles.countValues(Float32Array.from(values), selected, maxBins, counts);
      cells = quantiles.divideCells(cells, selected, maxBins, counts);
    }
    const edges = [-Infinity, ...quantiles.chooseThresholds(cells, limits), Infinity];
    return edges.slice(1).map((edge, i) => values.filter((value) => value >= edges[i] && value < edge).length);
  }
  const random = new SeededRandom('values');
  const draw = (count, transform) => range(count).map(() => Math.fround(transform(random.normal())));

  test.each([
    ['on both sides of 0', (x) => x],
    ['over many orders of magnitude', (x) => Math.exp(8 * x)],
    ['close together and far from 0', (x) => 1e4 + x],
  ])('hold about equal counts of values %s', (_, transform) => {
    const counts = countBins(draw(3200, transform), { maxBins: 32, minCount: 1 });
    expect(counts).toHaveLength(32);
    expect(Math.max(...counts)).toBeLessThanOrEqual(200);
  });

  test('are not wasted on a value that most rows have', () => {
    const counts = countBins([...range(3000).fill(0), ...draw(300, Math.exp)], { maxBins: 16, minCount: 1 });
    expect(counts[0]).toBe(3000);
    expect(counts.length).toBeGreaterThanOrEqual(8);
  });

  test('tell neighbouring float32 values apart, unless one is rare', () => {
    const values = [5, 5, 2, 5].flatMap((count, i) => range(count).fill(1 + i * 2 ** -23));
    expect(countBins(values, { maxBins: 8, minCount: 1 })).toEqual([5, 5, 2, 5]);
    expect(countBins(values, { maxBins: 8, minCount: 5 })).toEqual([5, 5, 7]);
  });
});

test('sums far beyond int32 are exact, in words that secure aggregation does not clip', async () => {
  const { job } = await resolveJob({ clients: { count: 4 }, privacy: { secureAggregation: true } });
  const { encode, decode } = integerSums(job, 4);
  const clients = range(4).map((i) => Float64Array.of(2 ** 45 + i, -(2 ** 40) - 7 * i, 2 ** 26, 1));
  const replies = clients.map(encode);
  const words = replies.flatMap((reply) => Object.values(mapValues(reply, ({ data }) => [...data])).flat());
  expect(Math.max(...words.map(Math.abs))).toBeLessThanOrEqual(64 * 2 ** 20);
  expect([
    ...decode(
      replies.reduce((a, b) => add(a, b)),
      4,
    ),
  ]).toEqual(range(4).map((i) => total(clients.map((values) => values[i]))));
});

const NUMBER = { name: 'x', type: 'number', mean: 0, deviation: 1, flagged: false };

test.each([
  [{ model: 'mlp' }, {}, 'has a model of its own'],
  [{ train: { epochs: 2 } }, {}, 'train.epochs: it is for neural networks'],
  [{ compression: 'int8' }, {}, 'needs exact sums'],
  [{ privacy: { dp: true } }, {}, 'needs exact sums'],
  [{}, { kind: 'image', columns: undefined }, 'needs a table, and this is image data'],
  [{}, { columns: [{ name: 'note', type: 'text', buckets: 8 }] }, 'the free text in the column "note"'],
  [{}, { objective: 'multilabel' }, 'is for classification and regression'],
  [{}, { columns: range(1000).fill(NUMBER), classes: range(10).map(String) }, 'Lower maxBins or maxDepth'],
])('what trees cannot do is refused (%#)', async (job, schema, message) => {
  const table = { kind: 'table', shape: [1], classes: ['a', 'b'], columns: [NUMBER], ...schema };
  const start = async () => instantiateMethod(await resolveJob({ method: 'boosted-trees', ...job }), table);
  await expect(start()).rejects.toThrow(message);
});
