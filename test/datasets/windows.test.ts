import { expect, test } from 'vitest';
import { holdOut } from '../../datasets/rows.js';
import { predictionReadOptions } from '../../datasets/schema.js';
import { exportOnnx } from '../../domains/classification/onnx-export.js';
import { createRowPartitioner } from '../../domains/row-splits.js';
import { jobSchema } from '../../federation/job.js';
import { disableTelemetry } from '../../kernels/node/backends.js';
import { buildClassifier } from '../../models/classifiers/zoo.js';
import { range, total } from '../../shared/math.js';
import { mapValues } from '../../shared/objects.js';
import { SeededRandom } from '../../shared/random/seeded.js';
import { countElements, float32 } from '../../shared/tensor/tensor.js';
import { csvOf, inputsOf, read, schemaOf } from '../support/tables.js';

const optionsOf = (window, others) => ({
  label: 'y',
  task: 'regression',
  scale: false,
  window: { time: 't', length: 2, horizon: 1, ...window },
  ...others,
});

/** Each window's values of `y`, and then its label. */
const listWindows = ({ origins, windows, labels, columns }) =>
  origins.map((origin, row) => [...[...windows.listSteps(origin)].map(columns.at(-1).numberAt), Number(labels[row])]);

const seriesAt = (times) => csvOf(times.map((t, y) => ({ t, y })));

test('unsorted rows of several series give windows of one series each, in order of time', async () => {
  const options = optionsOf({}, { entity: 'id' });
  const rows = await read(
    'id,t,x,y\nb,3,-23,23\na,2,-12,12\nb,1,-21,21\na,4,-14,14\na,1,-11,11\nb,2,-22,22\na,3,-13,13\n',
    options,
  );
  const schema = schemaOf([rows], options);
  expect(schema.shape).toEqual([2, 2]);
  expect(inputsOf(rows, schema).x).toEqual([-21, 21, -22, 22, -11, 11, -12, 12, -12, 12, -13, 13]);
  expect(rows.labels).toEqual(['23', '13', '14']);
});

test('horizon and stride place the label and the next window', async () => {
  const rows = await read(seriesAt(range(9)), optionsOf({ horizon: 3, stride: 2 }));
  expect(listWindows(rows).map(String)).toEqual(['0,1,4', '2,3,6', '4,5,8']);
});

test("with a horizon of 0 the label is the last step's, and no input", async () => {
  const rows = await read('t,x,y\n1,5,sit\n2,6,walk\n3,7,run\n', optionsOf({ horizon: 0 }, { task: 'auto' }));
  expect(rows.columns.map(({ name }) => name)).toEqual(['x']);
  expect(rows.labels).toEqual(['walk', 'run']);
});

test.each([
  ['months', ['2023-12-01', '2024-01-01', '2024-02-01', '2024-03-01']],
  ['compact dates', [20240130, 20240131, 20240201, 20240202]],
  ['fractions of a second', ['58.96', '58.98', '59.00', '59.02'].map((second) => `2024-01-01 10:00:${second}`)],
  ['Unix times', range(4).map((i) => 1_700_000_000 + i)],
  [
    'a change of clocks',
    ['00:00+01:00', '01:00+01:00', '03:00+02:00', '04:00+02:00'].map((time) => `2024-03-31T${time}`),
  ],
])('%s are even steps', async (_, times) => {
  expect(listWindows(await read(seriesAt(times), optionsOf())).map(String)).toEqual(['0,1,2', '1,2,3']);
});

test('no window spans a gap, unless maxGap allows it', async () => {
  const content = seriesAt([1, 2, 3, 5, 6, 7, 20]);
  const rows = await read(content, optionsOf());
  expect(listWindows(rows).map(String)).toEqual(['0,1,2', '3,4,5']);
  expect(rows.warnings).toEqual([
    expect.stringContaining('2 gaps in time, such as before a.csv, line 5'),
    expect.stringContaining('Left out 1 row, such as a.csv, line 8'),
  ]);
  expect((await read(content, optionsOf({ maxGap: 2 }))).labels).toEqual(['2', '3', '4', '5']);
});

test('a missing label costs only the window that would predict it', async () => {
  const rows = await read('t,y\n1,1\n2,2\n3,\n4,4\n', optionsOf());
  expect(listWindows(rows)).toEqual([[2, Number.NaN, 4]]);
  expect(rows.warnings).toEqual(['Left out 1 window of a.csv with no label.']);
});

test.each([
  [seriesAt([1, 2, 1]), /line 4: the time 1 is also that of a\.csv, line 2\..*data\.entity/],
  [seriesAt([1, 2]), /gives no window\. .* needs 3 in a row/],
  [seriesAt([1, 'noon', 3]), /line 3, column "t": "noon" is not a number/],
  [seriesAt([1, null, 3]), /line 3, column "t": the value is missing/],
  ['time,y\n1,1\n', /data\.window\.time is "t", but no column has that name/],
])('%j is refused', async (content, message) => {
  await expect(read(content, optionsOf())).rejects.toThrow(message);
});

test('test windows are the latest, and share no time with any training window or label', async () => {
  const records = ['a', 'b'].flatMap((id) => range(50).map((t) => ({ id, t, y: t })));
  const rows = await read(
    csvOf(new SeededRandom(1).shuffled(records)),
    optionsOf({ length: 5, horizon: 3 }, { entity: 'id' }),
  );
  const { train, test } = holdOut({ train: rows }, 0.25, new SeededRandom(1));
  expect(test.labels).toHaveLength(22);
  expect(Math.min(...listWindows(test).flat())).toBe(32);
  expect(Math.max(...listWindows(train).flat())).toBe(31);
});

test('the last window to predict ends with its series', async () => {
  const options = optionsOf({ stride: 2 });
  const schema = schemaOf([await read(seriesAt(range(9)), options)], options);
  expect(inputsOf(await read(seriesAt(range(5)), predictionReadOptions(schema)), schema).x).toEqual([1, 2, 3, 4]);
});

test('an export encodes every step of a window as training does', async () => {
  const options = optionsOf({ length: 3 }, { scale: true, minCount: 1 });
  const records = range(12).map((t) => ({ t, wind: ['calm', 'gale'][t % 2], y: (t * t) % 7 }));
  const rows = await read(csvOf(records), options);
  const schema = schemaOf([rows], options);
  const model = buildClassifier({ name: 'linear' }, schema);
  const slopes = range(countElements(schema.shape)).map((i) => 1 + i / 3);
  const weights = mapValues(model.tensors, ({ shape }) => float32(countElements(shape) > 1 ? slopes : [0], shape));
  disableTelemetry();
  const ort = await import('onnxruntime-node');
  const session = await ort.InferenceSession.create(exportOnnx({ model, weights, schema }), { intraOpNumThreads: 1 });
  const column = (type, name) =>
    new ort.Tensor(
      type,
      [0, 1, 2, 1, 2, 3].map((t) => records[t][name]),
      [2, 3],
    );
  const { value } = await session.run({ wind: column('string', 'wind'), y: column('float32', 'y') });
  const { x } = inputsOf(rows, schema);
  const { mean, deviation } = schema.target;
  const predict = (row) => mean + deviation * total(slopes.map((slope, i) => slope * x[row * slopes.length + i]));
  expect([...value.data]).toEqual([0, 1].map((row) => expect.closeTo(predict(row), 3)));
});

test("windows of another length than the model's are refused", async () => {
  const schema = schemaOf([await read(seriesAt(range(9)), optionsOf())], optionsOf());
  const longer = await read(seriesAt(range(9)), optionsOf({ length: 3 }));
  expect(() => inputsOf(longer, schema)).toThrow('the model takes windows of 2 steps');
});

test("a series at another interval than the model's is refused", async () => {
  const schema = schemaOf([await read(seriesAt(range(9)), optionsOf())], optionsOf());
  const sparse = await read(seriesAt([0, 24, 48]), predictionReadOptions(schema));
  expect(() => inputsOf(sparse, schema)).toThrow("its steps are 24 apart, and the federation's 1");
});

test('simulated clients that share one series cannot each hold out windows of their own', async () => {
  const rows = await read(seriesAt(range(9)), optionsOf());
  expect(() => createRowPartitioner(jobSchema.parse({ evaluate: { on: 'own' } }), rows)).toThrow('overlapping windows');
});
