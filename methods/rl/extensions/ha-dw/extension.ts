import * as z from 'zod';
import {
  defineExtension,
  mean,
  type RlExtension,
  type RolloutContext,
  rlExtensionPoint,
  sampledRewards,
} from '../../../index.js';
import { requireVerifier } from '../require-verifier.js';

export const haDwSchema = z.strictObject({
  /** The weight of an advantage whose prompt is exactly as hard as the anchor. */
  lambda: z.number().positive().max(100).default(1.3),
  /** False is a control, in which every weight is `lambda`. */
  reweighs: z.boolean().default(true),
  /** The paper's moving belief, the mean of the last batches, or a fixed success rate. */
  anchor: z.union([z.enum(['evolving', 'window']), z.number().min(0).max(1)]).default('window'),
  /** By default 10 anchors for `evolving`, and 5 batches for `window`. */
  history: z.int().min(1).max(1000).optional(),
  /** Scales the step of the `evolving` anchor. */
  eta: z.number().positive().max(100).default(1),
  /** By default one anchor on the server if weights are averaged, and otherwise one for each client. */
  scope: z.enum(['server', 'client']).optional(),
});

type HaDwOptions = z.output<typeof haDwSchema>;

/** The step is proportional to the history's deviation, so without a floor a constant history would never move again. */
const MIN_STEP = 0.05;

/** Adds a batch to the history, which holds past anchors if the anchor is `evolving`, and otherwise past accuracies. */
export function updateHistory(history: readonly number[], accuracy: number, options: HaDwOptions): number[] {
  if (options.anchor !== 'evolving') return [...history, accuracy].slice(-(options.history ?? 5));
  const [anchor = accuracy] = history.slice(-1);
  const deviation = Math.sqrt(mean(history.map((each) => (each - mean(history)) ** 2)) || 0);
  const step = Math.min(1, Math.max(MIN_STEP, options.eta * deviation));
  return [...history, (1 - step) * anchor + step * accuracy].slice(-(options.history ?? 10));
}

/** The success rate that a prompt's own is compared with. */
export function computeAnchor(history: readonly number[], { anchor }: HaDwOptions): number {
  if (typeof anchor === 'number') return anchor;
  return anchor === 'window' ? mean(history) : history[history.length - 1];
}

/** A hard prompt has its right answers boosted and its wrong ones softened, and an easy one the reverse. */
export const difficultyWeight = (advantage: number, successRate: number, anchor: number, lambda: number) =>
  lambda * Math.exp(-Math.sign(advantage) * (successRate - anchor));

/** HA-DW, from "Your Group-Relative Advantage Is Biased", arXiv 2601.08521. */
const withHaDw =
  (options: HaDwOptions): RlExtension =>
  (hooks, { averaged }) => {
    requireVerifier(hooks, 'haDw');
    const isServerScope = (options.scope ?? (averaged ? 'server' : 'client')) === 'server';
    const anchorHistory = ({ broadcast, memory }: RolloutContext) =>
      ((isServerScope ? broadcast : memory).anchors ?? []) as number[];
    const batchAccuracy = ({ ordinaryReward, ordinaryRollouts }: RolloutContext['counters']) =>
      ordinaryReward / ordinaryRollouts;
    return {
      reweightAdvantages(context, group, experiences) {
        // The first batch is its own anchor.
        const history = anchorHistory(context).length > 0 ? anchorHistory(context) : [batchAccuracy(context.counters)];
        const rewards = sampledRewards(group);
        const anchor = computeAnchor(history, options);
        const successRate = options.reweighs ? mean(rewards) : anchor;
        const reweight = (advantage: number) =>
          advantage * difficultyWeight(advantage, successRate, anchor, options.lambda);
        return hooks
          .reweightAdvantages(context, group, experiences)
          .map((experience) => ({ ...experience, advantage: reweight(experience.advantage) }));
      },
      afterUpdate(context, experiences) {
        if (!isServerScope && context.counters.ordinaryRollouts)
          context.memory.anchors = updateHistory(anchorHistory(context), batchAccuracy(context.counters), options);
        return hooks.afterUpdate(context, experiences);
      },
      updateBroadcast(broadcast, counters) {
        const baseStats = hooks.updateBroadcast(broadcast, counters);
        if (!isServerScope || !counters.ordinaryRollouts) return baseStats;
        return { ...baseStats, anchors: updateHistory(broadcast.anchors ?? [], batchAccuracy(counters), options) };
      },
      serverMetrics: (counters, federation, broadcast) => ({
        ...hooks.serverMetrics(counters, federation, broadcast),
        ...(broadcast.anchors && { anchor: computeAnchor(broadcast.anchors, options) }),
      }),
    };
  };

export default defineExtension({ name: 'haDw', extends: rlExtensionPoint, options: haDwSchema, create: withHaDw });
