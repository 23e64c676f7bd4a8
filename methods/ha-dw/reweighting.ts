import * as z from 'zod';
import { mean } from '../../shared/records.js';
import { ordinaryRewards } from '../rl/advantages.js';
import type { Improvement, Turn } from '../rl/parts.js';

export const haDwSchema = z.strictObject({
  lambda: z.number().positive().max(100).default(1.3),
  /** False is a control, in which every weight is `lambda`. */
  reweighs: z.boolean().default(true),
  /** The paper's moving belief, the mean of the last batches, or a fixed success rate. */
  anchor: z.union([z.enum(['evolving', 'window']), z.number().min(0).max(1)]).default('window'),
  /** By default 10 anchors for `evolving`, and 5 batches for `window`. */
  history: z.int().min(1).max(1000).optional(),
  eta: z.number().positive().max(100).default(1),
  /** By default one anchor on the server if weights are averaged, and otherwise one for each client. */
  scope: z.enum(['server', 'client']).optional(),
});

type Options = z.output<typeof haDwSchema>;

/** A history that stands still has no deviation, and would never move again. */
const MIN_STEP = 0.05;

/** The history after a batch of this accuracy: of anchors, or for a window of the accuracies themselves. */
export function advanced(history: readonly number[], accuracy: number, options: Options): number[] {
  if (options.anchor !== 'evolving') return [...history, accuracy].slice(-(options.history ?? 5));
  const [anchor = accuracy] = history.slice(-1);
  const deviation = Math.sqrt(mean(history.map((each) => (each - mean(history)) ** 2)) || 0);
  const step = Math.min(1, Math.max(MIN_STEP, options.eta * deviation));
  return [...history, (1 - step) * anchor + step * accuracy].slice(-(options.history ?? 10));
}

export const anchorOf = (history: readonly number[], { anchor }: Options): number =>
  typeof anchor === 'number' ? anchor : anchor === 'window' ? mean(history) : history[history.length - 1];

/** A hard prompt has its right answers boosted and its wrong ones softened, and an easy one the reverse. */
export const weightOf = (advantage: number, successRate: number, anchor: number, lambda: number) =>
  lambda * Math.exp(-Math.sign(advantage) * (successRate - anchor));

/** HA-DW, from "Your Group-Relative Advantage Is Biased", arXiv 2601.08521. */
export const reweighting =
  (options: Options): Improvement =>
  (parts, { averaged }) => {
    const shared = (options.scope ?? (averaged ? 'server' : 'client')) === 'server';
    const before = ({ notes, memory }: Turn) => ((shared ? notes : memory).anchors ?? []) as number[];
    const accuracyIn = ({ ordinaryReward, ordinaryRollouts }: Turn['totals']) => ordinaryReward / ordinaryRollouts;
    return {
      reweigh(turn, group, experiences) {
        // The first batch is its own anchor.
        const history = before(turn).length > 0 ? before(turn) : [accuracyIn(turn.totals)];
        const rewards = ordinaryRewards(group);
        const anchor = anchorOf(history, options);
        const rate = options.reweighs ? mean(rewards) : anchor;
        const weighed = (advantage: number) => advantage * weightOf(advantage, rate, anchor, options.lambda);
        return parts.reweigh(turn, group, experiences).map((each) => ({ ...each, advantage: weighed(each.advantage) }));
      },
      afterUpdate(turn, experiences) {
        if (!shared && turn.totals.ordinaryRollouts)
          turn.memory.anchors = advanced(before(turn), accuracyIn(turn.totals), options);
        return parts.afterUpdate(turn, experiences);
      },
      remember(notes, totals) {
        const others = parts.remember(notes, totals);
        if (!shared || !totals.ordinaryRollouts) return others;
        return { ...others, anchors: advanced(notes.anchors ?? [], accuracyIn(totals), options) };
      },
      review: (totals, federation, notes) => ({
        ...parts.review(totals, federation, notes),
        ...(notes.anchors && { anchor: anchorOf(notes.anchors, options) }),
      }),
    };
  };
