// Finds the terms that the data cannot tell apart, from the Hessian at the start of a fit.

import { formatNameList } from '../index.js';
import { CholeskyFactor, locateEntry } from './cholesky.js';
import type { TermStatus } from './estimates.js';
import type { RegressionModel } from './regression-model.js';
import type { Moments } from './site-sums.js';

/** A term is collinear if the earlier ones leave less than this fraction of it. Cells are float32, so none leaves nothing. */
const COLLINEAR_FRACTION = 1e-9;
/** A term is named as part of a combination if it accounts for this fraction of the other's deviation. */
const NAMED_FRACTION = 1e-4;
/** The variance inflation factor at which a standard error is ten times what it would be for an unrelated column. */
const HIGH_INFLATION = 100;

/** Decides which terms to estimate. Of collinear ones the earlier are kept, as in R, unless a penalty shares out their effect. */
export function screenTerms(model: RegressionModel, moments: Moments, hessian: Float64Array, isPenalized: boolean) {
  const { terms, isStratified } = model;
  const { means, variances } = moments;
  // What a term with a variance of 1 adds to the diagonal.
  const weight = isStratified ? moments.outcomeSum : hessian[0];
  const factor = new CholeskyFactor(hessian);
  const warnings: string[] = [];

  function listCombinedTerms(index: number): string[] {
    if (variances[index] < COLLINEAR_FRACTION * Math.max(1, means[index] ** 2)) return [];
    const combination = factor.solve(means.map((_, other) => hessian[locateEntry(index, other)]));
    const isNamed = (other: number) =>
      combination[other] ** 2 * variances[other] > NAMED_FRACTION ** 2 * variances[index];
    return factor.indices.filter(isNamed).map((other) => `"${terms[other].name}"`);
  }

  const statuses = terms.map(({ name, kind, isOptional }, index): TermStatus => {
    if ((kind === 'intercept' && isStratified) || (isOptional && means[index] === 0)) return 'hidden';
    if (index === model.offset) return 'offset';
    const tolerance = COLLINEAR_FRACTION * weight * Math.max(1, variances[index] + means[index] ** 2);
    if (factor.tryAdd(index, tolerance)) return 'estimated';
    const others = listCombinedTerms(index);
    if (others.length === 0) {
      const where = isStratified ? 'among the rows at risk within any site' : 'among the training rows';
      const omitted = moments.omittedRows > 0 ? ', apart from any that the sites left out' : '';
      warnings.push(`"${name}" does not vary ${where}${omitted}, so it has no estimate.`);
      return 'constant';
    }
    const consequence = isPenalized
      ? 'so only method.l2 decides how they share their effect.'
      : 'so it is left out, and their coefficients include its effect. To choose which stays, list a column in data.ignore.';
    warnings.push(`Collinearity: "${name}" is a linear combination of ${formatNameList(others)}, ${consequence}`);
    return isPenalized ? 'estimated' : 'collinear';
  });

  // The categories of one column always inflate each other, so only numbers are checked.
  const computeInflation = (index: number) =>
    weight * variances[index] * factor.computeVariance((other) => Number(other === index));
  const inflated = factor.indices.filter((i) => terms[i].kind === 'value' && computeInflation(i) > HIGH_INFLATION);
  if (inflated.length > 0 && !isPenalized)
    warnings.push(
      `Near collinearity: the variance inflation factor is above ${HIGH_INFLATION} for ${formatNameList(inflated.map((i) => `"${terms[i].name}"`))}, so those estimates are imprecise. List a column in data.ignore, or set method.l2.`,
    );
  return { statuses, warnings };
}
