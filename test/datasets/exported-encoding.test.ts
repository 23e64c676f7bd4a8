import { expect, test } from 'vitest';
import { predictionReadOptions } from '../../datasets/schema.js';
import { exportOnnx } from '../../domains/classification/onnx-export.js';
import { disableTelemetry } from '../../kernels/node/backends.js';
import { buildClassifier } from '../../models/classifiers/zoo.js';
import { range } from '../../shared/math.js';
import { mapValues } from '../../shared/objects.js';
import { countElements, float32 } from '../../shared/tensor/tensor.js';
import { csvOf, inputsOf, read, schemaOf } from '../support/tables.js';

disableTelemetry();
const ort = await import('onnxruntime-node');

test('an export encodes dates, clipped numbers and letter case as training does', async () => {
  const options = { types: { day: 'date' }, scale: 'robust', task: 'regression' };
  const records = range(20).map((i) => ({
    day: i ? `2024-03-${10 + i}` : null,
    x: i % 5,
    town: ['Zürich', 'Évry'][i % 2],
    y: i % 2 ? 1 : -1,
  }));
  const schema = schemaOf([await read(csvOf(records), options)], options);
  const fresh = [
    { day: '2024-04-02T18:00:00Z', x: 999_999, town: 'ZÜRICH' },
    { day: '1961-11-05', x: -999_999, town: 'évry' },
    { day: null, x: 2, town: 'Oslo' },
    { day: '2024-03-12', x: null, town: 'Null' },
  ];
  const { x: inputs } = inputsOf(await read(csvOf(fresh), predictionReadOptions(schema)), schema);

  // A linear model whose weights all differ, so that an error in any input shows.
  const model = buildClassifier({ name: 'linear' }, schema);
  const [width] = schema.shape;
  const slopes = range(width).map((i) => 1 + i / 3);
  const weights = mapValues(model.tensors, ({ shape }) => float32(countElements(shape) > 1 ? slopes : [0], shape));
  const session = await ort.InferenceSession.create(exportOnnx({ model, weights, schema }), { intraOpNumThreads: 1 });
  const column = (type, getCell) => new ort.Tensor(type, fresh.map(getCell));
  const { value } = await session.run({
    day: column('float32', ({ day }) => Date.parse(day) / 86_400_000),
    x: column('float32', ({ x }) => x ?? Number.NaN),
    town: column('string', ({ town }) => town),
  });
  const wanted = fresh.map((_, row) => slopes.reduce((sum, slope, i) => sum + slope * inputs[row * width + i], 0));
  expect([...value.data]).toEqual(wanted.map((each) => expect.closeTo(each, 3)));
});
