import { range } from '../records.js';

/** The largest shares of a cohort that may drop out of one sum, and that may work with the server. */
export interface Threats {
  readonly dropout: number;
  readonly collusion: number;
}

export interface Plan {
  /** How many others each client masks with. */
  readonly neighbours: number;
  /** How many shares open a secret. A client's neighbours hold one each, and so does the client. */
  readonly threshold: number;
  /** No sum is opened over fewer. */
  readonly survivors: number;
}

/** Of a sum of two, each could work out the other's part. */
export const MIN_SUMMANDS = 3;
/** Shares are points over a field of 256 elements. */
const MAX_NEIGHBOURS = 254;
/** For each of two ways to fail: a secret that colluders can open or isolate, and one that survivors cannot open. */
const FAILURE = 0.5e-6;

/** The chance of each number of `marked` among `draws` taken from `all` without putting back. */
function hypergeometric(all: number, marked: number, draws: number): number[] {
  const logChoose = (n: number, k: number) =>
    k > n ? -Infinity : range(k).reduce((sum, i) => sum + Math.log((n - i) / (i + 1)), 0);
  const ways = logChoose(all, draws);
  return range(draws + 1).map((k) => Math.exp(logChoose(marked, k) + logChoose(all - marked, draws - k) - ways));
}

const atLeast = (chances: readonly number[], k: number) => chances.slice(k).reduce((sum, each) => sum + each, 0);

function derive(cohort: number, { dropout, collusion }: Threats): Plan | undefined {
  const [dropouts, colluders] = [dropout, collusion].map((share) => Math.floor(share * cohort + 1e-9));
  const survivors = Math.max(MIN_SUMMANDS, cohort - dropouts);
  for (let neighbours = 2; neighbours < cohort - 1 && neighbours <= MAX_NEIGHBOURS; neighbours += 2) {
    // The ring falls apart only if half a neighbourhood in a row has dropped out or colludes.
    const cut = cohort * ((dropouts + colluders) / cohort) ** (neighbours / 2);
    if (cut >= FAILURE) continue;
    const [lost, corrupt] = [dropouts, colluders].map((marked) => hypergeometric(cohort - 1, marked, neighbours));
    const threshold = range(neighbours + 1).findLast((t) => cohort * atLeast(lost, neighbours - t + 1) < FAILURE) ?? 0;
    if (threshold >= 2 && cut + cohort * atLeast(corrupt, threshold) < FAILURE)
      return { neighbours, threshold, survivors };
  }
  if (cohort < MIN_SUMMANDS || cohort - 1 > MAX_NEIGHBOURS) return undefined;
  // Everyone is everyone's neighbour, so nothing is left to chance.
  return { neighbours: cohort - 1, threshold: cohort - dropouts, survivors };
}

const plans = new Map<string, Plan | undefined>();

/**
 * The fewest neighbours for which a sum fails with a chance below one in a million, with the bounds of Bell et al., "Secure
 * Single-Server Aggregation with (Poly)Logarithmic Overhead", 2020. Nothing, if no number of neighbours will do.
 */
export function planFor(cohort: number, threats: Threats): Plan | undefined {
  const key = String([cohort, threats.dropout, threats.collusion]);
  if (!plans.has(key)) plans.set(key, derive(cohort, threats));
  return plans.get(key);
}

/** Those within reach of the client at `place` on a ring. */
export function neighboursOn(ring: readonly string[], place: number, neighbours: number): string[] {
  return range(neighbours).map((i) => {
    const step = i % 2 ? -(i + 1) / 2 : i / 2 + 1;
    return ring[(place + step + ring.length) % ring.length];
  });
}
