import { mean, total } from '../../shared/math.js';

const CONFIDENCE = 0.95;

export interface Interval {
  readonly mean: number;
  readonly low: number;
  readonly high: number;
}

/** P(|T| < √df · tan(angle)) under Student's t, by the finite series that holds for whole degrees of freedom. */
function centralProbability(angle: number, degreesOfFreedom: number): number {
  const isOdd = degreesOfFreedom % 2 === 1;
  let term = isOdd ? Math.cos(angle) : 1;
  let series = 0;
  for (let power = isOdd ? 1 : 0; power <= degreesOfFreedom - 2; power += 2) {
    series += term;
    term *= (Math.cos(angle) ** 2 * (power + 1)) / (power + 2);
  }
  return isOdd ? (2 / Math.PI) * (angle + Math.sin(angle) * series) : Math.sin(angle) * series;
}

/** The half-width of the interval, in standard errors. */
function criticalValue(degreesOfFreedom: number): number {
  let low = 0;
  let high = Math.PI / 2;
  while (high - low > 1e-12) {
    const angle = (low + high) / 2;
    if (centralProbability(angle, degreesOfFreedom) < CONFIDENCE) low = angle;
    else high = angle;
  }
  return Math.sqrt(degreesOfFreedom) * Math.tan(low);
}

export function sampleDeviation(values: readonly number[]): number {
  const average = mean(values);
  return Math.sqrt(total(values.map((value) => (value - average) ** 2)) / (values.length - 1));
}

/** The mean of paired differences, with its 95% interval by Student's t. Fewer than two pairs give no interval. */
export function pairedInterval(differences: readonly number[]): Interval | undefined {
  if (differences.length < 2) return undefined;
  const average = mean(differences);
  const halfWidth =
    (criticalValue(differences.length - 1) * sampleDeviation(differences)) / Math.sqrt(differences.length);
  return { mean: average, low: average - halfWidth, high: average + halfWidth };
}
