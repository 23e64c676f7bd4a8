import { range } from '../../shared/math.js';
import { memoizeRecent } from '../../shared/memoize.js';

/** The largest fractions of a cohort that may drop out of one sum, and that may collude with the server. */
export interface ThreatModel {
  readonly dropout: number;
  readonly collusion: number;
}

export interface SecAggParameters {
  /** How many others each client masks with. */
  readonly neighbours: number;
  /** How many Shamir shares open a secret. A client's neighbours hold one each, and so does the client. */
  readonly threshold: number;
  /** The fewest clients over which a sum may be opened. */
  readonly survivors: number;
}

/** Of a sum of two, each could work out the other's part. */
export const MIN_SUMMANDS = 3;
/** Colluders can take their own parts out of a sum. What is left must not be one client's. */
export const MIN_HONEST_SUMMANDS = 2;
/** Shares are points over a field of 256 elements. */
const MAX_NEIGHBOURS = 254;
/** For each of two ways to fail: a secret that colluders can open or isolate, and one that survivors cannot open. */
const MAX_FAILURE_PROBABILITY = 0.5e-6;

/** The chance of each number of `marked` among `draws` taken from `population` without replacement. */
function hypergeometric(population: number, marked: number, draws: number): number[] {
  const logChoose = (n: number, k: number) =>
    k > n ? -Infinity : range(k).reduce((sum, i) => sum + Math.log((n - i) / (i + 1)), 0);
  const logWays = logChoose(population, draws);
  return range(draws + 1).map((k) =>
    Math.exp(logChoose(marked, k) + logChoose(population - marked, draws - k) - logWays),
  );
}

const tailProbability = (probabilities: readonly number[], k: number) =>
  probabilities.slice(k).reduce((sum, probability) => sum + probability, 0);

/** The worst that a threat model allows in a cohort. */
export function countThreats(cohortSize: number, { dropout, collusion }: ThreatModel) {
  const countClients = (fraction: number) => Math.floor(fraction * cohortSize + 1e-9);
  const dropouts = countClients(dropout);
  const colluders = countClients(collusion);
  return { dropouts, colluders, honestSurvivors: Math.max(MIN_SUMMANDS, cohortSize - dropouts) - colluders };
}

function deriveParameters(cohortSize: number, threats: ThreatModel): SecAggParameters | undefined {
  const { dropouts, colluders } = countThreats(cohortSize, threats);
  // A job is checked at its full cohort. A smaller one, in mid-run, may have to make do with fewer dropouts.
  const survivors = Math.max(MIN_SUMMANDS, cohortSize - dropouts, colluders + MIN_HONEST_SUMMANDS);
  for (let neighbours = 2; neighbours < cohortSize - 1 && neighbours <= MAX_NEIGHBOURS; neighbours += 2) {
    // The ring falls apart only if half a neighbourhood in a row has dropped out or colludes.
    const cutProbability = cohortSize * ((dropouts + colluders) / cohortSize) ** (neighbours / 2);
    if (cutProbability >= MAX_FAILURE_PROBABILITY) continue;
    const dropoutDistribution = hypergeometric(cohortSize - 1, dropouts, neighbours);
    const colluderDistribution = hypergeometric(cohortSize - 1, colluders, neighbours);
    const threshold =
      range(neighbours + 1).findLast(
        (t) => cohortSize * tailProbability(dropoutDistribution, neighbours - t + 1) < MAX_FAILURE_PROBABILITY,
      ) ?? 0;
    if (
      threshold >= 2 &&
      cutProbability + cohortSize * tailProbability(colluderDistribution, threshold) < MAX_FAILURE_PROBABILITY
    )
      return { neighbours, threshold, survivors };
  }
  if (cohortSize < MIN_SUMMANDS || cohortSize - 1 > MAX_NEIGHBOURS) return undefined;
  // Everyone is everyone's neighbour, so nothing is left to chance.
  return { neighbours: cohortSize - 1, threshold: cohortSize - dropouts, survivors };
}

const deriveParametersOnce = memoizeRecent(1024, deriveParameters);

/**
 * The fewest neighbours for which a sum fails with a chance below one in a million, with the bounds of Bell et al., "Secure
 * Single-Server Aggregation with (Poly)Logarithmic Overhead", 2020. Nothing, if no number of neighbours will do.
 */
export function chooseSecAggParameters(cohortSize: number, threats: ThreatModel): SecAggParameters | undefined {
  return deriveParametersOnce(cohortSize, threats);
}

/** The `neighbours` clients nearest to the one at `index` on a ring, taken from each side in turn. */
export function listRingNeighbours(ring: readonly string[], index: number, neighbours: number): string[] {
  return range(neighbours).map((i) => {
    const step = i % 2 ? -(i + 1) / 2 : i / 2 + 1;
    return ring[(index + step + ring.length) % ring.length];
  });
}
