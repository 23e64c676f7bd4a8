import { type DataSchema, type ModelTable, pluralize } from '../index.js';
import { computePValue, findCriticalValue } from './distributions.js';
import { countResidualDegrees, type Estimates, type TermStatus } from './estimates.js';
import type { RegressionModel, RegressionOptions } from './regression-model.js';
import { listReferenceNames } from './terms.js';

const STATUS_NOTES: Partial<Record<TermStatus, string>> = {
  offset: 'its coefficient is fixed at 1.',
  constant: 'it does not vary, and is left out.',
  collinear: 'it is a linear combination of earlier terms, and is left out.',
  separation: 'it has no finite estimate, since some rows are predicted perfectly. Predictions use a large value.',
};

function listNotes(model: RegressionModel, options: RegressionOptions, schema: DataSchema, estimates: Estimates) {
  const { sites, rows, omittedRows, outcomeSum, logLikelihood } = estimates.summary;
  const events = model.eventName ? `, with ${pluralize(outcomeSum, model.eventName)}` : '';
  const references = listReferenceNames(schema, options.reference);
  return [
    `${model.title} on ${pluralize(rows, 'training row')} at ${pluralize(sites, 'site')}${events}. Log-likelihood ${logLikelihood.toFixed(3)}.`,
    'Coefficients are for one unit of each column, and intervals are 95%.',
    references.length > 0 && `Categories are compared with: ${references.join('; ')}.`,
    options.l2 > 0 &&
      `l2 = ${options.l2} shrinks the coefficients toward 0, so intervals and p-values are only a guide.`,
    omittedRows > 0 && `The sites left out ${pluralize(omittedRows, 'row')} that their sums would have given away.`,
    ...[...new Set(estimates.statuses)].map((status) => STATUS_NOTES[status] && `${status}: ${STATUS_NOTES[status]}`),
  ].filter((note) => typeof note === 'string');
}

/** Each term's coefficient with its Wald interval and test. Least squares takes Student's t, and the others the normal. */
export function buildCoefficientTable(
  model: RegressionModel,
  options: RegressionOptions,
  schema: DataSchema,
  estimates: Estimates,
): ModelTable {
  const { terms, ratioName } = model;
  const { coefficients, standardErrors, statuses, summary } = estimates;
  const degreesOfFreedom = model.target ? countResidualDegrees(summary.rows, statuses) : Infinity;
  const criticalValue = findCriticalValue(degreesOfFreedom);
  const ratioColumns = ratioName ? [ratioName, 'ratioLow', 'ratioHigh'] : [];
  const numberColumns = ['coefficient', 'standardError', 'low', 'high', 'p', ...ratioColumns];

  function listNumbers(i: number): number[] {
    if (statuses[i] === 'offset') return [1];
    if (statuses[i] !== 'estimated') return [];
    const coefficient = coefficients[i];
    const standardError = degreesOfFreedom > 0 ? standardErrors[i] : Number.NaN;
    const interval = [coefficient - criticalValue * standardError, coefficient + criticalValue * standardError];
    const p = computePValue(coefficient / standardError, degreesOfFreedom);
    const ratios = terms[i].kind === 'intercept' ? [] : [coefficient, ...interval].map(Math.exp);
    return [coefficient, standardError, ...interval, p, ...ratios];
  }

  const rows = terms.flatMap(({ name }, i) => {
    if (statuses[i] === 'hidden') return [];
    const numbers = listNumbers(i);
    const cells = numberColumns.map((_, column) => (Number.isFinite(numbers[column]) ? numbers[column] : null));
    return [[name, ...cells, statuses[i] === 'estimated' ? '' : statuses[i]]];
  });
  const notes = listNotes(model, options, schema, estimates);
  return { name: 'coefficients', columns: ['term', ...numberColumns, 'note'], rows, notes };
}
