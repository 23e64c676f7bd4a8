// The tails of the normal distribution and of Student's t, for p-values and intervals.

/** By Stirling's series, after the recurrence has brought `x` to where five terms give float64's precision. */
export function logGamma(x: number): number {
  if (x < 15) return logGamma(x + 1) - Math.log(x);
  const series = [1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188].reduceRight((sum, term) => term + sum / x ** 2);
  return (x - 0.5) * Math.log(x) - x + Math.log(2 * Math.PI) / 2 + series / x;
}

const FRACTION_DEPTH = 400;

/** The probability that a standard normal variable is further from 0 than `z`. */
function computeNormalTails(z: number): number {
  const density = Math.exp(-(z * z) / 2) / Math.sqrt(2 * Math.PI);
  if (z < 2) {
    let sum = 0;
    for (let term = z, odd = 3; sum + term > sum; odd += 2) {
      sum += term;
      term *= (z * z) / odd;
    }
    return 1 - 2 * density * sum;
  }
  // Laplace's continued fraction, which keeps its precision far out.
  let fraction = z;
  for (let k = FRACTION_DEPTH; k > 0; k--) fraction = z + k / fraction;
  return (2 * density) / fraction;
}

/** The regularised incomplete beta function, by its continued fraction. */
function computeIncompleteBeta(x: number, a: number, b: number): number {
  if (x > (a + 1) / (a + b + 2)) return 1 - computeIncompleteBeta(1 - x, b, a);
  let fraction = 1;
  for (let m = FRACTION_DEPTH; m >= 0; m--) {
    const even = ((m + 1) * (b - m - 1) * x) / ((a + 2 * m + 1) * (a + 2 * m + 2));
    const odd = -((a + m) * (a + b + m) * x) / ((a + 2 * m) * (a + 2 * m + 1));
    fraction = 1 + odd / (1 + even / fraction);
  }
  const logBeta = logGamma(a) + logGamma(b) - logGamma(a + b);
  return Math.exp(a * Math.log(x) + b * Math.log1p(-x) - logBeta) / (a * fraction);
}

/** The two-sided p-value of a t statistic or, with infinite degrees of freedom, of a z statistic. */
export function computePValue(statistic: number, degreesOfFreedom: number): number {
  if (degreesOfFreedom === Infinity) return computeNormalTails(Math.abs(statistic));
  return computeIncompleteBeta(degreesOfFreedom / (degreesOfFreedom + statistic ** 2), degreesOfFreedom / 2, 0.5);
}

/** How many standard errors a 95% interval reaches to each side. It is found by bisection. */
export function findCriticalValue(degreesOfFreedom: number): number {
  let low = 1;
  let high = 16;
  while (high - low > 1e-13) {
    const middle = (low + high) / 2;
    if (computePValue(middle, degreesOfFreedom) > 0.05) low = middle;
    else high = middle;
  }
  return low;
}
