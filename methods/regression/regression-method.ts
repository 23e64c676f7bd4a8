// One round is one whole fit: the sites' moments, a check for collinearity, and Newton's method until it converges.

import {
  type Federation,
  formatNameList,
  inputError,
  type Job,
  type Method,
  pluralize,
  range,
  requireExactSums,
  resolveCohortRules,
  SettingError,
  type Setup,
  sharedEvaluation,
  type Tensors,
} from '../index.js';
import { dot } from './cholesky.js';
import { screenTerms } from './collinearity.js';
import { countResidualDegrees, type Estimates, encodeEstimates, type TermStatus } from './estimates.js';
import { minimize, type NewtonResult } from './newton.js';
import type { RegressionModel, RegressionOptions } from './regression-model.js';
import { createSiteSums, type Moments, RowsChangedError } from './site-sums.js';
import { checkReferences, getUnscalingWeights } from './terms.js';

/** Under separation, the last step moves a diverging coefficient by about 1, and any other by about 1e-8. */
const DIVERGING_STEP = 1e-5;
/** How often a fit may start again because its rows have changed. */
const MAX_RESTARTS = 10;

const SMALL_COUNT_ADVICE = 'use privacy.secureAggregation or lower data.minCount';

function checkJob(job: Job): void {
  const { count, perRound } = resolveCohortRules(job);
  requireExactSums(job);
  if (perRound < count)
    throw new SettingError(['clients', 'perRound'], `"${job.method.name}" fits the rows of every site. Remove it.`);
  if (job.data.scale === false)
    throw new SettingError(['data', 'scale'], "coefficients are always reported in the columns' own units. Remove it.");
}

/** All slopes are 0, apart from that of an offset. */
function chooseStart(model: RegressionModel, { rows, omittedRows, outcomeSum }: Moments): Float64Array {
  const { terms, offset, target } = model;
  const advice =
    omittedRows > 0
      ? ` The sites left out ${pluralize(omittedRows, 'row')} as too rare to report: ${SMALL_COUNT_ADVICE}.`
      : '';
  if (rows < 2) throw inputError(`A fit needs at least 2 training rows, and there are ${rows}.${advice}`);
  const coefficients = new Float64Array(terms.length);
  coefficients[0] = model.fitIntercept(outcomeSum / rows);
  if (!Number.isFinite(coefficients[0])) {
    const problem = model.isStratified ? 'No training row has an event' : 'Every training row has the same label';
    throw inputError(`${problem}, so there is nothing to estimate.${advice}`);
  }
  if (offset !== undefined) coefficients[offset] = terms[offset].scale / (target?.deviation ?? 1);
  return coefficients;
}

/** Brings a fit from scaled terms and outcomes to their own units, and marks the coefficients that diverge. */
function toEstimates(model: RegressionModel, moments: Moments, screened: TermStatus[], fit: NewtonResult): Estimates {
  const { terms, target } = model;
  const { sites, rows, omittedRows, outcomeSum } = moments;
  const { loss, information, iterations, divergence } = fit;
  const { mean = 0, deviation = 1 } = target ?? {};
  const scaled = fit.coefficients.slice();
  // No data bears on a stratified model's intercept. This one gives the average row a relative hazard of 1.
  if (model.isStratified) scaled[0] = -dot(scaled, moments.means);

  const unscaling = terms.map((_, i) => getUnscalingWeights(terms, i));
  const coefficients = Float64Array.from(unscaling, (weights) => deviation * dot(weights, scaled));
  coefficients[0] += mean;
  const dispersion = target ? (2 * loss) / countResidualDegrees(rows, screened) : 1;
  const standardErrors = Float64Array.from(
    unscaling,
    (weights) => deviation * Math.sqrt(dispersion * information.computeVariance((i) => weights[i])),
  );
  const diverges = (i: number) =>
    divergence !== undefined && Math.abs(dot(unscaling[i], divergence)) * terms[i].scale > DIVERGING_STEP;
  const statuses = screened.map((status, i) => (status === 'estimated' && diverges(i) ? 'separation' : status));
  const logLikelihood = target ? (-rows / 2) * (1 + Math.log((4 * Math.PI * loss * deviation ** 2) / rows)) : -loss;
  const summary = { sites, rows, omittedRows, outcomeSum, iterations, logLikelihood };
  return { coefficients, standardErrors, statuses, summary };
}

function listWarnings(job: Job, { terms }: RegressionModel, { statuses, summary }: Estimates, federation: Federation) {
  const separated = terms.filter((_, i) => statuses[i] === 'separation').map(({ name }) => `"${name}"`);
  const absentSites = resolveCohortRules(job).count - federation.cohort.length;
  return [
    separated.length > 0 &&
      `Separation: the outcome of some rows is predicted perfectly, so there is no finite estimate for ${formatNameList(separated)}. Set method.l2, merge rare categories, or list a column in data.ignore.`,
    summary.omittedRows > 0 &&
      `The fit leaves out ${pluralize(summary.omittedRows, 'row')}, since a site's own sums would give away values or outcomes that are rare there. To fit every row, ${SMALL_COUNT_ADVICE}.`,
    absentSites > 0 &&
      `The fit leaves out ${pluralize(absentSites, 'site')} that did not answer. To wait for every site, set clients.quorum to clients.count.`,
    job.data.entity &&
      `Standard errors take the rows to be independent, and are too small if the rows of one "${job.data.entity}" are alike.`,
    job.rounds > 1 &&
      federation.round === 1 &&
      'One round is a whole fit, and each later round repeats it on the rows that the sites have then.',
  ].filter((warning) => typeof warning === 'string');
}

export function createRegressionMethod(
  setup: Setup<RegressionOptions>,
  model: RegressionModel,
): Method<{ weights: Tensors }> {
  const { job, schema, options } = setup;
  checkJob(job);
  const sites = createSiteSums(setup, model);
  const evaluation = sharedEvaluation(setup.model);

  async function fitOnce(federation: Federation): Promise<Estimates> {
    const moments = await sites.sumMoments(federation);
    const computeDerivatives = (at: Float64Array) => sites.sumDerivatives(federation, at, moments.rows);
    const coefficients = chooseStart(model, moments);
    const derivatives = await computeDerivatives(coefficients);
    if (derivatives.loss === Infinity)
      throw inputError('The loss overflows. Look for extreme values, and check that any offset is a logarithm.');

    const { statuses, warnings } = screenTerms(model, moments, derivatives.hessian, options.l2 > 0);
    const free = range(statuses.length).filter((i) => statuses[i] === 'estimated');
    // The intercept has no variance, and so no penalty.
    const penalties = moments.variances.map((variance, i) =>
      free.includes(i) ? options.l2 * moments.rows * variance : 0,
    );
    const { maxIterations } = options;
    const start = { coefficients, derivatives };
    const result = await minimize({ start, free, penalties, maxIterations, computeDerivatives });

    const estimates = toEstimates(model, moments, statuses, result);
    for (const warning of [...warnings, ...listWarnings(job, model, estimates, federation)]) federation.warn(warning);
    return estimates;
  }

  async function fitUnchangedRows(federation: Federation): Promise<Estimates> {
    for (let restarts = 0; ; restarts++) {
      try {
        return await fitOnce(federation);
      } catch (error) {
        if (!(error instanceof RowsChangedError) || restarts === MAX_RESTARTS) throw error;
      }
    }
  }

  return {
    tasks: [...sites.tasks, evaluation.task],
    initial({ weights }) {
      checkReferences(schema, options.reference);
      return { weights };
    },
    async round(_, federation) {
      const estimates = await fitUnchangedRows(federation);
      const { rows, iterations, logLikelihood } = estimates.summary;
      federation.report({ trainRows: rows, iterations, logLikelihood });
      return { weights: encodeEstimates(estimates) };
    },
    evaluate: evaluation.report,
    model: ({ weights }) => weights,
  };
}
