// Cox's proportional hazards model, stratified by site. A risk set never spans two sites, so the partial likelihood is a
// sum over sites, and no time has to leave one.

import { type DataSchema, defineMethod, type Examples, type FollowUp } from '../index.js';
import { addOuterProduct, addScaled, countTriangle, dot } from './cholesky.js';
import { createLinearPredictor } from './linear-predictor.js';
import { createRegressionMethod } from './regression-method.js';
import {
  type Derivatives,
  type RegressionModel,
  type RegressionOptions,
  regressionOptions,
  type SiteRows,
} from './regression-model.js';
import { listTerms } from './terms.js';

/** Over some rows: the sum of their risks, and the sums of their terms and of the terms' products, each times the risk. */
class RiskSums {
  total = 0;
  readonly terms: Float64Array;
  readonly products: Float64Array;

  constructor(size: number) {
    this.terms = new Float64Array(size);
    this.products = new Float64Array(countTriangle(size));
  }

  add(values: Float64Array, risk: number): void {
    this.total += risk;
    addScaled(this.terms, values, risk);
    addOuterProduct(this.products, values, risk);
  }

  multiply(factor: number): void {
    this.total *= factor;
    for (const sums of [this.terms, this.products]) for (let i = 0; i < sums.length; i++) sums[i] *= factor;
  }
}

const getFollowUp = ({ followUp }: Examples) => followUp as FollowUp;

/** The rows that share each time, from the latest time to the earliest. */
function groupByTime(rows: readonly number[], times: Float64Array): number[][] {
  const groups: number[][] = [];
  for (const row of rows.toSorted((a, b) => times[b] - times[a])) {
    const last = groups.at(-1);
    if (last && times[last[0]] === times[row]) last.push(row);
    else groups.push([row]);
  }
  return groups;
}

/** Goes back in time, so that the risk set only grows. Ties follow Efron's rule. */
function sumDerivatives({ data, rows, readRow }: SiteRows, coefficients: Float64Array): Derivatives {
  const { times, events } = getFollowUp(data);
  const size = coefficients.length;
  const gradient = new Float64Array(size);
  const hessian = new Float64Array(countTriangle(size));
  const atRisk = new RiskSums(size);
  const tiedEvents = new RiskSums(size);
  let loss = 0;
  // Risks are kept as fractions of the highest one in the risk set, so that none overflows and their sum is never 0.
  let highestLogRisk = -Infinity;

  for (const group of groupByTime(rows, times)) {
    let eventCount = 0;
    for (const row of group) {
      const values = readRow(row);
      const logRisk = dot(values, coefficients);
      if (logRisk > highestLogRisk) {
        for (const sums of [atRisk, tiedEvents]) sums.multiply(Math.exp(highestLogRisk - logRisk));
        highestLogRisk = logRisk;
      }
      const risk = Math.exp(logRisk - highestLogRisk);
      atRisk.add(values, risk);
      if (!events[row]) continue;
      tiedEvents.add(values, risk);
      eventCount++;
      loss -= logRisk;
      addScaled(gradient, values, -1);
    }
    if (eventCount === 0) continue;

    // The order of tied events is not known, so each later one finds an equal part of all of them gone from the risk set.
    for (let earlier = 0; earlier < eventCount; earlier++) {
      const gone = earlier / eventCount;
      const totalRisk = atRisk.total - gone * tiedEvents.total;
      const means = atRisk.terms.map((sum, i) => (sum - gone * tiedEvents.terms[i]) / totalRisk);
      loss += Math.log(totalRisk) + highestLogRisk;
      addScaled(gradient, means, 1);
      addScaled(hessian, atRisk.products, 1 / totalRisk);
      addScaled(hessian, tiedEvents.products, -gone / totalRisk);
      addOuterProduct(hessian, means, -1);
    }
    tiedEvents.multiply(0);
  }
  return { loss, gradient, hessian };
}

const createModel = ({ reference }: RegressionOptions, schema: DataSchema): RegressionModel => ({
  title: `Cox regression of ${schema.reading?.event} by ${schema.reading?.time}, stratified by site,`,
  terms: listTerms(schema, reference),
  isStratified: true,
  ratioName: 'hazardRatio',
  eventName: 'event',
  readOutcomes: (data) => Float64Array.from(getFollowUp(data).events),
  fitIntercept: (eventFraction) => (eventFraction > 0 ? 0 : Number.NaN),
  sumDerivatives,
  toOutputs: (logRisk) => [logRisk],
  addOutputNodes: (_, logRisk) => logRisk,
});

export default defineMethod({
  name: 'cox',
  version: 1,
  summary: "A Cox model stratified by site, with hazard ratios, by Newton's method on the sites' sums.",
  options: regressionOptions,
  fitsCensoredLabels: true,
  jobDefaults: () => ({ rounds: 1 }),
  predictor: ({ options, schema }) => createLinearPredictor(createModel(options, schema), options, schema),
  create: (setup) => createRegressionMethod(setup, createModel(setup.options, setup.schema)),
});
