// Newton's method with step halving, for a convex loss.

import { inputError, pluralize } from '../index.js';
import { CholeskyFactor, dot, locateEntry } from './cholesky.js';
import type { Derivatives } from './regression-model.js';

/**
 * The Newton decrement is the squared length of the next step, measured in standard errors. Below this, no estimate
 * would move by more than 1e-7 of its standard error.
 */
const CONVERGED_DECREMENT = 1e-14;
/**
 * Near a minimum, each decrement is about the square of the last. If the loss has no minimum and only flattens out, each
 * is about 1/e of the last. So one that is below this, and has fallen by less than `SLOW_RATIO`, shows separation.
 */
const FLAT_DECREMENT = 1e-8;
const SLOW_RATIO = 0.1;
/** A rise of the loss by this fraction is put down to rounding. */
const LOSS_TOLERANCE = 1e-10;

export interface NewtonProblem {
  /** The coefficients to start from, and the derivatives there. */
  readonly start: { readonly coefficients: Float64Array; readonly derivatives: Derivatives };
  /** The indices of the coefficients to estimate. The others stay as they start. */
  readonly free: readonly number[];
  /** The loss gains half of each of these times the square of its coefficient. */
  readonly penalties: Float64Array;
  /** The most times that the derivatives are computed, those at the start included. */
  readonly maxIterations: number;
  computeDerivatives(coefficients: Float64Array): Promise<Derivatives>;
}

export interface NewtonResult {
  readonly coefficients: Float64Array;
  /** Without the penalty. */
  readonly loss: number;
  /** Of the penalised Hessian. */
  readonly information: CholeskyFactor;
  readonly iterations: number;
  /** Only if the loss has no minimum: the last step, along which it keeps falling. */
  readonly divergence?: Float64Array;
}

function penalize({ loss, gradient, hessian }: Derivatives, coefficients: Float64Array, penalties: Float64Array) {
  const slopes = penalties.map((penalty, i) => penalty * coefficients[i]);
  const penalizedHessian = hessian.slice();
  for (const [i, penalty] of penalties.entries()) penalizedHessian[locateEntry(i, i)] += penalty;
  return {
    coefficients,
    loss,
    objective: loss + dot(slopes, coefficients) / 2,
    gradient: gradient.map((value, i) => value + slopes[i]),
    hessian: penalizedHessian,
  };
}

export async function minimize(problem: NewtonProblem): Promise<NewtonResult> {
  const { start, free, penalties, maxIterations } = problem;
  let iterations = 1;
  let point = penalize(start.derivatives, start.coefficients, penalties);
  let previous: { decrement: number; result: NewtonResult } | undefined;

  async function takeStep(step: Float64Array) {
    const highestObjective = point.objective + LOSS_TOLERANCE * (1 + Math.abs(point.objective));
    for (let length = 1; iterations < maxIterations; length /= 2) {
      const coefficients = point.coefficients.map((value, i) => value + length * step[i]);
      const next = penalize(await problem.computeDerivatives(coefficients), coefficients, penalties);
      iterations++;
      if (next.objective <= highestObjective) return next;
    }
    throw inputError(
      `The fit has not converged in ${pluralize(maxIterations, 'iteration')}. Raise method.maxIterations or method.l2.`,
    );
  }

  for (;;) {
    const information = new CholeskyFactor(point.hessian);
    if (!free.every((index) => information.tryAdd(index, 0))) {
      // The curvature along the last step has become too small to measure.
      if (previous) return { ...previous.result, iterations };
      throw inputError(
        'The terms are collinear, and method.l2 is too small to tell them apart. Raise it, or set it to 0.',
      );
    }
    const step = information.solve(point.gradient).map((value) => -value);
    const decrement = -dot(step, point.gradient);
    const result = { coefficients: point.coefficients, loss: point.loss, information, iterations };
    if (decrement < CONVERGED_DECREMENT) return result;
    const isSlow = previous !== undefined && decrement > SLOW_RATIO * previous.decrement;
    previous = { decrement, result: { ...result, divergence: step } };
    if (decrement < FLAT_DECREMENT && isSlow) return previous.result;
    point = await takeStep(step);
  }
}
