import { clamp, type Tensor, type Traced } from '../../../kernels/index.js';
import { clippedSurrogate, importanceRatio, mean, type PolicyLoss, sequenceLoss, sumOverTokens } from '../../index.js';
import { countBandPositions } from './band-metrics.js';
import type { HacpoOptions } from './options.js';

const MIN_CAPABILITY = 1e-8;
const MAX_RATIO = 10;

/** How much more capable one agent is than another. */
export const capabilityRatio = (one: number, other: number) =>
  Math.min(MAX_RATIO, Math.max(1 / MAX_RATIO, Math.max(one, MIN_CAPABILITY) / Math.max(other, MIN_CAPABILITY)));

/** One agent's rewards on one prompt. */
export interface AgentPromptRewards {
  readonly capability: number;
  readonly rewards: readonly number[];
}

/** The mean of everyone's rewards on a prompt, each scaled to what the learner would be expected to get. */
export function capabilityScaledMean(own: AgentPromptRewards, peers: readonly AgentPromptRewards[]): number {
  return mean(
    [own, ...peers].flatMap(({ capability, rewards }) =>
      rewards.map((reward) => reward * capabilityRatio(own.capability, capability)),
    ),
  );
}

/** Mechanism 1. No reward is above 1, so a baseline that is has gone wrong, and the learner's own rewards stand in. */
export function capabilityBaseline(own: AgentPromptRewards, peers: readonly AgentPromptRewards[]): number {
  const baseline = capabilityScaledMean(own, peers);
  return baseline > 1 ? mean(own.rewards) : baseline;
}

/** The columns that the loss needs for an agent's own response. */
export const OWN_COLUMNS = { peer: 0, source: 0, length: 1, coefficient: 1 };

/** The columns for a peer's response, which has `tokens` of the learner's tokens. Log-probabilities are compared per unit of length. */
export function peerColumns(
  { lengthUnit, coefficient }: Pick<HacpoOptions, 'lengthUnit' | 'coefficient'>,
  peerRollout: { text: string; logProb: number; tokens: number },
  tokens: number,
  capability: { own: number; peer: number },
): typeof OWN_COLUMNS {
  const bytes = new TextEncoder().encode(peerRollout.text).length + 1;
  const peerLength = lengthUnit === 'bytes' ? bytes : peerRollout.tokens;
  const ownLength = lengthUnit === 'bytes' ? bytes : tokens;
  // Mechanism 2: a stronger source counts for more.
  return {
    peer: 1,
    source: peerRollout.logProb / peerLength,
    length: ownLength,
    coefficient: coefficient ? capabilityRatio(capability.peer, capability.own) : 1,
  };
}

/**
 * Mechanism 4: the band's lower bound, which rises with each update of a round. The ratio is per unit of length, so a
 * fixed floor admits a gap of only length × ln(1 / floor) nats, which is too little to learn a short answer.
 * Wrong responses keep that floor: pushing down text that the learner would hardly write only damages it.
 */
function bandLowerBound({ floor, floorStep, bandNats }: HacpoOptions, { length, update, advantage }: Traced): Tensor {
  const rise = update.mul(floorStep);
  if (!bandNats) return rise.add(floor).minimum(1);
  const widenedFloor = length.trace.constant(-bandNats).div(length).exp().minimum(floor);
  return rise.add(widenedFloor.where(advantage.greater(0), floor)).minimum(1);
}

/** GSPO for the learner's own responses, and a cautious off-policy term for its peers'. */
export function hacpoLoss(options: HacpoOptions): PolicyLoss {
  const { clip, kl, alpha, band, naive } = options;
  const gspo = sequenceLoss(clip, kl);
  return {
    per: 'rollout',
    terms(scores, columns) {
      const { peer, source, length, coefficient, advantage } = columns;
      const ratio = importanceRatio(sumOverTokens(scores.logProbs).div(length).sub(source));
      const lowerBound = bandLowerBound(options, columns);
      const clippedRatio = band ? clamp(ratio, lowerBound, 1) : ratio;
      // Mechanism 3: a response that the learner would hardly write is damped. Unclipped, the power is kept from overflow.
      const damping = clippedRatio.stopGradient().log().mul(alpha).minimum(20).exp();
      const peerTerms = naive
        ? clippedSurrogate(ratio, advantage, clip).value
        : clippedRatio.mul(damping).mul(coefficient).mul(advantage);

      const { terms, clipped, ratios } = gspo.terms(scores, columns, {});
      const isOwn = peer.equal(0);
      return {
        terms: peerTerms.where(peer, terms),
        clipped: clipped.mul(isOwn),
        ratios: ratios.mul(isOwn),
        ...countBandPositions(options, { peer, advantage, ratio, lowerBound }),
      };
    },
  };
}
