import { meanSquaredError } from '../../kernels/graph/functions.js';
import { mean, range } from '../../shared/math.js';
import { BATCH } from '../symbolic-batch-size.js';
import type { LabelSchema } from './label-inputs.js';
import type { SupervisedObjective } from './objective.js';

const getScaling = ({ target }: LabelSchema) => target ?? { mean: 0, deviation: 1 };

/** Each row's label is a number, which the model's one output predicts in standardised form. */
export const regression: SupervisedObjective<'regression'> = {
  name: 'regression',
  labelType: 'float32',
  hasAccuracy: false,
  describe: () => 'regression',
  countOutputs: () => 1,
  hasExclusiveClasses: false,
  problemType: 'regression',

  createLabelCheck: () => (label) =>
    Number.isFinite(Number(label)) ? undefined : `its label "${label}" is not a number`,
  encodeLabels(rows, schema) {
    const scaling = getScaling(schema);
    const standardize = (label: string, fallback: number) =>
      label ? (Number(label) - scaling.mean) / scaling.deviation : fallback;
    const encoded = {
      labels: Float32Array.from(rows.labels, (label) => standardize(label, 0)),
      unit: scaling.deviation,
    };
    if (!rows.origins || !rows.windows || !schema.reading?.window?.horizon) return encoded;
    const { labelAt } = rows.windows;
    return {
      ...encoded,
      lastLabels: Float32Array.from(rows.origins, (origin) => standardize(labelAt(origin), Number.NaN)),
    };
  },

  defaultLoss: {
    name: 'squared-error',
    objective: 'regression',
    loss: (outputs, labels) => meanSquaredError(outputs.reshape(labels.shape), labels),
  },
  score({ shape: [rows], data }, { labels, unit = 1 }) {
    const loss = mean(range(rows).map((row) => (data[row] - labels[row]) ** 2));
    return { rmse: unit * Math.sqrt(loss), loss };
  },

  activate: (outputs, schema) => outputs.mul(getScaling(schema).deviation).add(getScaling(schema).mean),
  decode: ([value]) => ({ value: Number(value.toPrecision(7)) }),
  outputNames: ['value'],
  addOnnxOutputs(onnx, values, [name]) {
    onnx.output(name, onnx.reshape(values, [BATCH]), 'float32', [BATCH]);
  },
};
