import * as z from 'zod';
import type { Tensor } from '../../kernels/graph/tensor.js';
import { defineMethod } from '../contract.js';
import { distillingLoop, distillingOptions, divergence } from '../opd/distilling.js';
import { overTokens } from '../rl/losses.js';
import { presetTraining } from '../rl/options.js';
import type { Loss, Parts } from '../rl/parts.js';

const TOTALS = ['divergence', 'divergenceAuxiliary', 'divergenceMixture', 'entropyAuxiliary', 'entropyMixture'];

/** The geometric mixture of the two students is matched to the teacher. The anchor alone wrote the responses. */
export const mixtureLoss = (lambda: number): Loss => ({
  per: 'token',
  terms(anchor, _columns, { auxiliary, teacher }) {
    const mixture = anchor.logits.mul(lambda).add(auxiliary.logits.mul(1 - lambda));
    const gap = (logits: Tensor) => divergence(anchor, logits, teacher);
    const entropy = (logits: Tensor) =>
      overTokens(anchor.byToken(logits.softmax().mul(logits.logSoftmax()).sum({ axis: -1 }).neg()));
    return {
      terms: gap(mixture).neg(),
      divergence: gap(anchor.logits).relu(),
      divergenceAuxiliary: gap(auxiliary.logits).relu(),
      divergenceMixture: gap(mixture).relu(),
      entropyAuxiliary: entropy(auxiliary.logits).relu(),
      entropyMixture: entropy(mixture).relu(),
    };
  },
});

/** The loss fixes only the mixture, so the anchor ends as far beyond the teacher as it began beyond the auxiliary. */
const review: Parts['review'] = (totals, { round, warn }) => {
  const lead = round === 1 ? totals.divergenceAuxiliary / totals.divergence - 1 : Number.NaN;
  if (Math.abs(lead) < 1e-4)
    warn(
      'The auxiliary starts the same as the anchor, so it adds little to plain OPD. Start it from a weaker checkpoint.',
    );
  else if (lead < 0)
    warn(
      'The auxiliary starts closer to the teacher than the anchor does, which leaves the anchor worse than the teacher. Swap them.',
    );
  return Object.fromEntries(TOTALS.map((name) => [name, totals[name] / totals.tokens]));
};

/** "WDL-OPD: Weak-Driven On-Policy Distillation via Mixture-Constrained Co-Training", arXiv 2608.09447. Every default is ours. */
export default defineMethod({
  name: 'wdl-opd',
  version: 1,
  summary: 'On-policy distillation in which a weaker second student shares each correction.',
  options: distillingOptions.extend({
    /** The anchor's share of the mixture. */
    lambda: z.number().positive().max(1).default(0.5),
    auxiliary: z.enum(['shared', 'local', 'frozen']).default('shared'),
  }),
  trains: 'language',
  mixesModels: true,
  needs: { models: ['teacher', 'auxiliary'] },
  training: presetTraining,
  create: (setup) =>
    distillingLoop(setup, {
      loss: mixtureLoss(setup.options.lambda),
      companions: {
        teacher: { model: setup.models.teacher, role: 'frozen' },
        auxiliary: { model: setup.models.auxiliary, role: setup.options.auxiliary },
      },
      totals: TOTALS,
      review,
    }),
});
