// Generalised linear models with their canonical links.

import * as z from 'zod';
import {
  type DataSchema,
  defineMethod,
  type Examples,
  formatNameList,
  inputError,
  nameSchema,
  normalizeColumnName,
  readTable,
  SettingError,
} from '../index.js';
import { addOuterProduct, addScaled, countTriangle, dot } from './cholesky.js';
import { logGamma } from './distributions.js';
import { createLinearPredictor } from './linear-predictor.js';
import { createRegressionMethod } from './regression-method.js';
import { type Derivatives, type RegressionModel, regressionOptions, type SiteRows } from './regression-model.js';
import { listTerms, type Term } from './terms.js';

const glmOptions = regressionOptions.extend({
  /** By default `logistic` for two classes, and `linear` for numbers. */
  family: z.enum(['linear', 'logistic', 'poisson']).optional(),
  /** A column that is added to the linear predictor as it is, such as the logarithm of the time at risk. */
  offset: nameSchema.optional(),
});

type GlmOptions = z.output<typeof glmOptions>;

interface Family extends Omit<RegressionModel, 'terms' | 'sumDerivatives'> {
  /** One row's negative log-likelihood, and its first and second derivatives by the linear predictor. */
  computeLoss(linearPredictor: number, outcome: number): { loss: number; slope: number; curvature: number };
}

type Target = NonNullable<DataSchema['target']>;

const createLinearFamily = (label: string, target: Target): Family => ({
  title: `Linear regression of ${label}`,
  target,
  readOutcomes: (data) => readTable(data).labels.map((value) => (value - target.mean) / target.deviation),
  fitIntercept: (meanOutcome) => meanOutcome,
  computeLoss: (fitted, outcome) => ({ loss: (fitted - outcome) ** 2 / 2, slope: fitted - outcome, curvature: 1 }),
  toOutputs: (fitted) => [(fitted - target.mean) / target.deviation],
  addOutputNodes(onnx, fitted) {
    const centered = onnx.node('Sub', [fitted, onnx.constant('float32', target.mean)]);
    return onnx.node('Div', [centered, onnx.constant('float32', target.deviation)]);
  },
});

const createLogisticFamily = (label: string, [, positiveClass]: readonly string[]): Family => ({
  title: `Logistic regression of ${label} = ${positiveClass}`,
  ratioName: 'oddsRatio',
  eventName: 'positive row',
  readOutcomes: ({ labels }) => Float64Array.from(labels),
  fitIntercept: (meanOutcome) => Math.log(meanOutcome / (1 - meanOutcome)),
  computeLoss(logOdds, outcome) {
    // In terms of the class that the row does not have, so that a probability near 1 loses no digits.
    const sign = outcome ? -1 : 1;
    const wrongLogOdds = sign * logOdds;
    const wrongProbability = 1 / (1 + Math.exp(-wrongLogOdds));
    return {
      loss: Math.max(wrongLogOdds, 0) + Math.log1p(Math.exp(-Math.abs(wrongLogOdds))),
      slope: sign * wrongProbability,
      curvature: wrongProbability / (1 + Math.exp(wrongLogOdds)),
    };
  },
  toOutputs: (logOdds) => [0, logOdds],
  addOutputNodes: (onnx, logOdds) => onnx.node('Mul', [logOdds, onnx.constant('float32', [0, 1])]),
});

function createPoissonFamily(label: string, target: Target): Family {
  const identity = createLinearFamily(label, target);
  return {
    title: `Poisson regression of ${label}`,
    ratioName: 'rateRatio',
    readOutcomes: (data) => readTable(data).labels,
    fitIntercept: Math.log,
    computeLoss(logRate, count) {
      const rate = Math.exp(logRate);
      return { loss: rate - count * logRate + logGamma(count + 1), slope: rate - count, curvature: rate };
    },
    toOutputs: (logRate) => identity.toOutputs(Math.exp(logRate)),
    addOutputNodes: (onnx, logRate) => identity.addOutputNodes(onnx, onnx.node('Exp', [logRate])),
  };
}

function chooseFamily({ family }: GlmOptions, { classes, target, objective, reading }: DataSchema): Family {
  const label = reading?.label || 'the label';
  const makeError = (problem: string) => new SettingError(['method', 'family'], problem);
  if (objective) throw new SettingError(['data', 'task'], `"glm" needs one class or number a row, not ${objective}.`);
  if (target && family === 'logistic')
    throw makeError(`it needs two classes, and "${label}" is read as numbers. Set data.task to classification.`);
  if (target) return (family === 'poisson' ? createPoissonFamily : createLinearFamily)(label, target);
  if (family && family !== 'logistic')
    throw makeError(`it needs numbers, and "${label}" is read as classes. Remove data.task and data.labels.`);
  if (classes.length === 2) return createLogisticFamily(label, classes);
  throw makeError(
    `logistic regression needs two classes, and "${label}" has ${classes.length}: ${formatNameList(classes)}. If those are counts or measurements, set it to poisson or linear.`,
  );
}

function findOffset({ offset }: GlmOptions, terms: readonly Term[]): number | undefined {
  if (offset === undefined) return undefined;
  const key = normalizeColumnName(offset);
  const index = terms.findIndex(({ name, kind }) => kind === 'value' && normalizeColumnName(name) === key);
  if (index >= 0) return index;
  throw new SettingError(['method', 'offset'], `"${offset}" is not among the model's columns of numbers.`);
}

function sumDerivatives(family: Family, { data, rows, readRow }: SiteRows, coefficients: Float64Array): Derivatives {
  const outcomes = family.readOutcomes(data);
  const gradient = new Float64Array(coefficients.length);
  const hessian = new Float64Array(countTriangle(coefficients.length));
  let totalLoss = 0;
  for (const row of rows) {
    const values = readRow(row);
    const { loss, slope, curvature } = family.computeLoss(dot(values, coefficients), outcomes[row]);
    totalLoss += loss;
    addScaled(gradient, values, slope);
    addOuterProduct(hessian, values, curvature);
  }
  return { loss: totalLoss, gradient, hessian };
}

function createModel(options: GlmOptions, schema: DataSchema): RegressionModel {
  const family = chooseFamily(options, schema);
  const terms = listTerms(schema, options.reference);
  return {
    ...family,
    terms,
    offset: findOffset(options, terms),
    sumDerivatives: (site, coefficients) => sumDerivatives(family, site, coefficients),
  };
}

function checkData({ family }: GlmOptions, { terms, offset }: RegressionModel, data: Examples): void {
  const { labels, columns } = readTable(data);
  if (family === 'poisson' && labels.some((label) => label < 0))
    throw inputError(
      'Poisson regression needs counts, and some labels are negative. Correct them, or set method.family to linear.',
    );
  if (offset !== undefined && columns[terms[offset].column].some(Number.isNaN))
    throw inputError(
      `The offset "${terms[offset].name}" has missing values. Fill them in, or set data.missing to drop.`,
    );
}

export default defineMethod({
  name: 'glm',
  version: 1,
  summary: "Linear, logistic or Poisson regression with intervals, by Newton's method on the sites' sums.",
  options: glmOptions,
  jobDefaults: ({ family }) => ({
    rounds: 1,
    data: family && { task: family === 'logistic' ? 'classification' : 'regression' },
  }),
  predictor: ({ options, schema }) => createLinearPredictor(createModel(options, schema), options, schema),

  create(setup) {
    const model = createModel(setup.options, setup.schema);
    return { ...createRegressionMethod(setup, model), checkData: (data) => checkData(setup.options, model, data) };
  },
});
