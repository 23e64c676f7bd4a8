import { crossEntropy } from '../../kernels/graph/functions.js';
import type { HostTensor } from '../../shared/tensor/tensor.js';
import { unknownLabelMessage } from '../label-sets.js';
import { auc, macroF1, type Score } from '../metrics.js';
import { BATCH } from '../symbolic-batch-size.js';
import { normalizeLabel } from '../tables/cells.js';
import { balanceExclusiveClasses, softmaxCrossEntropy } from './cross-entropy.js';
import type { LabelSchema } from './label-inputs.js';
import type { EncodedLabels, SupervisedObjective } from './objective.js';

function scoreLogits({ shape: [rows, width], data }: HostTensor, { labels }: EncodedLabels): Score {
  const predictions = new Int32Array(rows);
  let correct = 0;
  let loss = 0;
  for (let row = 0, start = 0; row < rows; row++, start += width) {
    for (let i = 1; i < width; i++) if (data[start + i] > data[start + predictions[row]]) predictions[row] = i;
    const maxLogit = data[start + predictions[row]];
    let sumExp = 0;
    for (let i = 0; i < width; i++) sumExp += Math.exp(data[start + i] - maxLogit);
    loss += Math.log(sumExp) + maxLogit - data[start + labels[row]];
    correct += Number(predictions[row] === labels[row]);
  }
  const margins = () => Float64Array.from(predictions, (_, row) => data[2 * row + 1] - data[2 * row]);
  const rocAuc = width === 2 ? auc(labels, margins()) : Number.NaN;
  return {
    accuracy: correct / rows,
    loss: loss / rows,
    macroF1: macroF1(labels, predictions, width),
    ...(!Number.isNaN(rocAuc) && { auc: rocAuc }),
  };
}

const indexClasses = ({ classes }: Pick<LabelSchema, 'classes'>) =>
  new Map(classes.map((label, index) => [normalizeLabel(label), index]));

/** Each row has one of the schema's classes, and the model gives a logit for each class. */
export const classification: SupervisedObjective<'classification'> = {
  name: 'classification',
  labelType: 'int32',
  hasAccuracy: true,
  describe: ({ classes }) => `${classes.length} classes`,
  countOutputs: ({ classes }) => classes.length || 1,
  hasExclusiveClasses: true,
  problemType: 'single_label_classification',

  createLabelCheck(schema) {
    const indices = indexClasses(schema);
    return (label) => (indices.has(normalizeLabel(label)) ? undefined : unknownLabelMessage(label, schema));
  },
  encodeLabels({ labels }, schema) {
    const indices = indexClasses(schema);
    return { labels: Int32Array.from(labels, (label) => indices.get(normalizeLabel(label)) ?? 0) };
  },

  defaultLoss: {
    name: 'cross-entropy',
    objective: 'classification',
    loss: (logits, labels) => crossEntropy(logits, labels),
  },
  createLoss: (controls) => (logits, labels) => softmaxCrossEntropy(logits, labels, controls),
  balanceClasses: balanceExclusiveClasses,
  score: scoreLogits,

  // An imported network may have more outputs than the data has classes.
  activate: (logits, { classes }) =>
    (logits.shape[1] === classes.length ? logits : logits.slice(1, 0, classes.length)).softmax(),
  decode(probabilities, { classes }) {
    const probability = Math.max(...probabilities);
    return { label: classes[probabilities.indexOf(probability)], probability };
  },
  outputNames: ['probabilities', 'label'],
  addOnnxOutputs(onnx, probabilities, [probabilitiesName, labelName], { classes }) {
    const classIndex = onnx.node('ArgMax', [probabilities], { axis: 1, keepdims: 0 });
    onnx.output(probabilitiesName, probabilities, 'float32', [BATCH, classes.length]);
    onnx.output(labelName, onnx.node('Gather', [onnx.constant('string', classes), classIndex]), 'string', [BATCH]);
  },
};
