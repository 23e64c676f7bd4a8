import { concat } from '../../kernels/graph/concat.js';
import { crossEntropy, oneHot } from '../../kernels/graph/functions.js';
import type { Tensor } from '../../kernels/graph/tensor.js';
import { inputError } from '../../shared/errors.js';
import { argmax, mean, range } from '../../shared/math.js';
import { isList } from '../../shared/objects.js';
import { countElements, type HostTensor } from '../../shared/tensor/tensor.js';
import { countClasses, parseLabelSet, unknownLabelMessage } from '../label-sets.js';
import { encodeRuns, IGNORED_PIXEL, MAX_MASK_CLASSES, writeMask } from '../masks.js';
import { BATCH } from '../symbolic-batch-size.js';
import { type LossControls, softmaxCrossEntropy } from './cross-entropy.js';
import type { LabelSchema } from './label-inputs.js';
import type { Loss } from './loss.js';
import type { LabelSetReader, SupervisedObjective } from './objective.js';
import { type BinaryOptions, type PooledScorer, refuseBinaryOptions, sumValues, type TestSums } from './test-sums.js';

const COUNTS = ['labelledArea', 'predictedArea', 'correctArea'] as const;

/** Takes a model's `[batch, classes * height * width]` and its masks to `[batch, pixels, ...]`. */
function arrangeByPixel(outputs: Tensor, masks: Tensor) {
  const labels = masks.reshape([masks.shape[0], -1]);
  const [batch, pixels] = labels.shape;
  const logits = outputs.reshape([batch, -1, pixels]).transpose();
  const classes = logits.shape[2];
  const isCounted = labels.greater(IGNORED_PIXEL).cast('float32');
  return {
    logits,
    labels,
    isCounted,
    targets: oneHot(labels, classes),
    dropIgnored: (values: Tensor) => values.mul(isCounted.reshape([batch, pixels, 1])),
  };
}

/** Cross-entropy alone lets a model ignore a small structure. As in nnU-Net, the batch's soft Dice loss is added to it. */
const createLoss =
  (controls: LossControls): Loss =>
  (outputs, masks) => {
    const { logits, labels, isCounted, targets, dropIgnored } = arrangeByPixel(outputs, masks);
    const pixelLoss = softmaxCrossEntropy(logits, labels, controls)
      .mul(isCounted)
      .sum()
      .div(isCounted.sum().maximum(1));
    const probabilities = dropIgnored(logits.softmax());
    const sumPixels = (values: Tensor) => values.sum({ axis: [0, 1] });
    const overlap = sumPixels(probabilities.mul(targets));
    const dice = overlap
      .mul(2)
      .add(1)
      .div(sumPixels(probabilities.add(targets)).add(1));
    const foregroundDice = dice.slice(0, 1, dice.shape[0] as number).mean();
    return pixelLoss.add(1).sub(foregroundDice);
  };

/** For each image: its mean cross-entropy, and then each of `COUNTS` for each class, as a fraction of the image. */
function summarizeImages(outputs: Tensor, masks: Tensor): Tensor {
  const { logits, labels, isCounted, targets, dropIgnored } = arrangeByPixel(outputs, masks);
  const byImage = { axis: 1, keepDims: true };
  const loss = crossEntropy(logits, labels).sum(byImage).div(isCounted.sum(byImage).maximum(1));
  const predictions = dropIgnored(oneHot(logits.argmax(), logits.shape[2]));
  const areas = [targets, predictions, predictions.mul(targets)].map((values) => values.mean({ axis: 1 }));
  return concat([loss, ...areas], 1);
}

/** Areas are in images, not in pixels, which keeps them within the range of a secure sum. */
function sumAreas({ shape: [rows, width], data }: HostTensor): TestSums {
  const classes = (width - 1) / COUNTS.length;
  const sumColumn = (column: number) => sumValues(Float64Array.from(range(rows), (row) => data[row * width + column]));
  return Object.fromEntries(
    COUNTS.map((name, i) => [name, Float64Array.from(range(classes), (index) => sumColumn(1 + i * classes + index))]),
  );
}

/** The first class is the background. A class that is neither labelled nor predicted anywhere has no score. */
function scoreAreas({ labelledArea, predictedArea, correctArea }: TestSums) {
  const dice = Array.from(correctArea, (area, index) => (2 * area) / (labelledArea[index] + predictedArea[index]));
  const foreground = dice.slice(1).filter(Number.isFinite);
  return {
    dice: mean(foreground),
    iou: mean(foreground.map((each) => each / (2 - each))),
    accuracy: sumValues(correctArea) / sumValues(labelledArea),
    macroF1: mean(dice.filter(Number.isFinite)),
  };
}

/** An image's label lists the classes that occur in its mask. */
const maskClasses: LabelSetReader = {
  parseImageExample({ mask: values }, shape, { masks: { ignore = IGNORED_PIXEL } = {} }) {
    const pixels = countElements(shape.slice(1));
    const isClass = (value: unknown) =>
      value === ignore || (Number.isInteger(value) && (value as number) >= 0 && (value as number) < MAX_MASK_CLASSES);
    if (!isList(values) || values.length !== pixels || !Array.from(values).every(isClass))
      return {
        problem: `its "mask" must list a class from 0 to ${MAX_MASK_CLASSES - 1} for each of its ${pixels} pixels`,
      };
    const mask = encodeRuns(values as ArrayLike<number>, ignore);
    return { labels: mask.classes, mask };
  },
  listReportedClasses: (_, allLabels) => [...countClasses(allLabels).keys()],
  maxClasses: MAX_MASK_CLASSES,
  tooFewClassesMessage:
    'The masks have fewer than two values, so there is nothing to learn. Their transparency is not read.',
};

const getOutputShape = ({ classes, shape }: LabelSchema) => [classes.length, ...shape.slice(1)];

/** Each pixel has one of the schema's classes, and the model gives `[classes, height, width]` logits for each image. */
export const segmentation: SupervisedObjective<'segmentation'> = {
  name: 'segmentation',
  labelType: 'int32',
  hasAccuracy: false,
  describe: ({ classes }) => `segmentation into ${classes.length} classes`,
  countOutputs: ({ classes, shape: [, height, width] }) => classes.length * height * width,
  describeOutputs(schema) {
    const shape = getOutputShape(schema);
    return `masks of ${shape[0]} classes need [${shape}], which are ${countElements(shape)}`;
  },
  hasExclusiveClasses: true,
  isPerPixel: true,

  dataKeys: ['masks'],
  folderFormat: { reader: 'masks', examples: 'images with masks', files: 'images and masks' },
  labelSets: maskClasses,
  // The classes say what a mask's value 255 stands for.
  listLabelsToRead: ({ classes }) => [...classes],
  suggestedSettings: {
    rounds: 20,
    method: 'fedavg',
    model: 'unet',
    train: { epochs: 2, batchSize: 4, optimizer: { name: 'adam', lr: 0.003 } },
  },

  createLabelCheck: (schema) => (label) => {
    const unknown = parseLabelSet(label).find((name) => !schema.classes.includes(name));
    return unknown && unknownLabelMessage(unknown, schema);
  },
  encodeLabels(rows, { classes, shape }) {
    const { masks } = rows;
    if (!masks && rows.labels.some(Boolean)) throw inputError(`${rows.source} has no masks, which segmentation needs.`);
    return {
      labels: new Int32Array(0),
      labelTensor: {
        shape: shape.slice(1),
        write: (row, target, offset) => masks && writeMask(masks[row], classes, target, offset),
      },
    };
  },

  defaultLoss: { name: 'dice-cross-entropy', objective: 'segmentation', loss: createLoss({}) },
  createLoss,
  summarizeOutputs: summarizeImages,
  score(summaries) {
    const [rows, width] = summaries.shape;
    const { accuracy, macroF1 } = scoreAreas(sumAreas(summaries));
    const loss = mean(range(rows).map((row) => summaries.data[row * width]));
    return Number.isNaN(accuracy) ? { loss } : { accuracy, loss, macroF1 };
  },
  createScorer,
  testSumsDisclosure:
    'Evaluation sends three areas for each class, summed over the test images: labelled, predicted and both. No mask leaves.',

  activate: (outputs, { classes }) =>
    outputs.reshape([outputs.shape[0], classes.length, -1]).transpose().softmax().transpose().reshape(outputs.shape),
  decode(probabilities, { classes, shape: [, height, width] }) {
    const pixels = height * width;
    const findClass = (pixel: number) => argmax(classes.map((_, index) => probabilities[index * pixels + pixel]));
    return { mask: Uint8Array.from(range(pixels), findClass), height, width, classes };
  },
  outputNames: ['probabilities', 'mask'],
  addOnnxOutputs(onnx, activated, [probabilitiesName, maskName], { classes, shape: [, height, width] }) {
    const shape = [BATCH, classes.length, height, width];
    const probabilities = onnx.reshape(activated, shape);
    const mask = onnx.cast(onnx.node('ArgMax', [probabilities], { axis: 1, keepdims: 0 }), 'int32');
    onnx.output(probabilitiesName, probabilities, 'float32', shape);
    onnx.output(maskName, mask, 'int32', [BATCH, height, width]);
  },
};

/** Scores masks through three areas for each class. */
function createScorer({ classes }: LabelSchema, options: BinaryOptions): PooledScorer {
  refuseBinaryOptions(options, 'the job is a segmentation');
  return {
    specs: Object.fromEntries(COUNTS.map((name) => [name, { length: classes.length }])),
    sensitiveMetrics: [],
    sumRows: sumAreas,
    scoreSums: (sums, totals) => ({ metrics: { ...scoreAreas(sums), loss: totals.lossSum / totals.rows } }),
  };
}
