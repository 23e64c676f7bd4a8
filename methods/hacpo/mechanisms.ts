import { clamp } from '../../kernels/graph/functions.js';
import { mean, total } from '../../shared/records.js';
import { overTokens, ratioOf, sequenceLoss, surrogate } from '../rl/losses.js';
import type { Loss } from '../rl/parts.js';
import type { Options } from './options.js';

const MIN_CAPABILITY = 1e-8;
const MAX_RATIO = 10;

/** How much more capable one agent is than another. */
export const capabilityRatio = (one: number, other: number) =>
  Math.min(MAX_RATIO, Math.max(1 / MAX_RATIO, Math.max(one, MIN_CAPABILITY) / Math.max(other, MIN_CAPABILITY)));

/** One agent's rewards on one prompt. */
export interface Showing {
  readonly capability: number;
  readonly rewards: readonly number[];
}

/** The mean of everyone's rewards on a prompt, each scaled to what the learner would be expected to get. */
export function scaledMean(own: Showing, peers: readonly Showing[]): number {
  return mean(
    [own, ...peers].flatMap(({ capability, rewards }) =>
      rewards.map((reward) => reward * capabilityRatio(own.capability, capability)),
    ),
  );
}

/** Mechanism 1. No reward is above 1, so a baseline that is has gone wrong, and the learner's own rewards stand in. */
export function capabilityBaseline(own: Showing, peers: readonly Showing[]): number {
  const baseline = scaledMean(own, peers);
  return baseline > 1 ? mean(own.rewards) : baseline;
}

/** The columns that the loss needs for an agent's own response. */
export const OWN = { peer: 0, source: 0, length: 1, coefficient: 1 };

/** And for a peer's, which the learner spells with `tokens` tokens. The ratio compares log-probabilities for each unit of length. */
export function peerColumns(
  { lengthUnit, coefficient }: Pick<Options, 'lengthUnit' | 'coefficient'>,
  written: { text: string; logProb: number; tokens: number },
  tokens: number,
  capability: { own: number; peer: number },
): typeof OWN {
  const bytes = new TextEncoder().encode(written.text).length + 1;
  const [theirs, ours] = lengthUnit === 'bytes' ? [bytes, bytes] : [written.tokens, tokens];
  // Mechanism 2: a stronger source counts for more.
  return {
    peer: 1,
    source: written.logProb / theirs,
    length: ours,
    coefficient: coefficient ? capabilityRatio(capability.peer, capability.own) : 1,
  };
}

export const BAND_TOTALS = ['peersBelow', 'peersInside', 'peersAbove'] as const;

export function bandShares(totals: Readonly<Record<string, number>>) {
  const all = total(BAND_TOTALS.map((name) => totals[name]));
  return Object.fromEntries(BAND_TOTALS.map((name) => [name, totals[name] / all]));
}

/** GSPO for the learner's own responses, and a cautious off-policy term for its peers'. */
export function hacpoLoss({ clip, kl, alpha, band, floor, floorStep, naive }: Options): Loss {
  const gspo = sequenceLoss(clip, kl);
  return {
    per: 'rollout',
    terms(scores, columns) {
      const { peer, source, length, coefficient, advantage, update } = columns;
      const ratio = ratioOf(overTokens(scores.logProbs).div(length).sub(source));
      // Mechanism 4: the band narrows with each update of a round.
      const lowest = update.mul(floorStep).add(floor).minimum(1);
      const held = band ? clamp(ratio, lowest, 1) : ratio;
      // Mechanism 3: a response that the learner would hardly write is damped. Unclipped, the power is kept from overflow.
      const damping = held.stopGradient().log().mul(alpha).minimum(20).exp();
      const theirs = naive
        ? surrogate(ratio, advantage, clip).value
        : held.mul(damping).mul(coefficient).mul(advantage);

      const { terms, clipped, ratios } = gspo.terms(scores, columns, {});
      const own = peer.equal(0);
      const below = lowest.greater(ratio).mul(peer);
      const above = ratio.greater(1).mul(peer);
      return {
        terms: theirs.where(peer, terms),
        clipped: clipped.mul(own),
        ratios: ratios.mul(own),
        peersBelow: below,
        peersInside: peer.sub(below).sub(above),
        peersAbove: above,
      };
    },
  };
}
