import * as z from 'zod';
import type { Tensor } from '../../kernels/index.js';
import { defineMethod, type PolicyLoss, presetTrainingDefaults, type RlHooks, sumOverTokens } from '../index.js';
import { onPolicyDistillation, onPolicyDistillationOptions, reverseKl } from './on-policy.js';

const COUNTER_NAMES = ['divergence', 'divergenceAuxiliary', 'divergenceMixture', 'entropyAuxiliary', 'entropyMixture'];

/** The geometric mixture of the two students is matched to the teacher. The anchor alone wrote the responses. */
export const mixtureLoss = (lambda: number): PolicyLoss => ({
  per: 'token',
  terms(anchor, _columns, { auxiliary, teacher }) {
    const mixture = anchor.logits.mul(lambda).add(auxiliary.logits.mul(1 - lambda));
    const klToTeacher = (logits: Tensor) => reverseKl(anchor, logits, teacher);
    const entropy = (logits: Tensor) =>
      sumOverTokens(anchor.byToken(logits.softmax().mul(logits.logSoftmax()).sum({ axis: -1 }).neg()));
    return {
      terms: klToTeacher(mixture).neg(),
      divergence: klToTeacher(anchor.logits).relu(),
      divergenceAuxiliary: klToTeacher(auxiliary.logits).relu(),
      divergenceMixture: klToTeacher(mixture).relu(),
      entropyAuxiliary: entropy(auxiliary.logits).relu(),
      entropyMixture: entropy(mixture).relu(),
    };
  },
});

/** The loss fixes only the mixture, so the anchor ends as far beyond the teacher as it began beyond the auxiliary. */
const serverMetrics: RlHooks['serverMetrics'] = (counters, { round, warn }) => {
  const anchorLead = round === 1 ? counters.divergenceAuxiliary / counters.divergence - 1 : Number.NaN;
  if (Math.abs(anchorLead) < 1e-4)
    warn(
      'The auxiliary starts the same as the anchor, so it adds little to plain OPD. Start it from a weaker checkpoint.',
    );
  else if (anchorLead < 0)
    warn(
      'The auxiliary starts closer to the teacher than the anchor does, which leaves the anchor worse than the teacher. Swap them.',
    );
  return Object.fromEntries(COUNTER_NAMES.map((name) => [name, counters[name] / counters.tokens]));
};

/** "WDL-OPD: Weak-Driven On-Policy Distillation via Mixture-Constrained Co-Training", arXiv 2608.09447. Every default is ours. */
export default defineMethod({
  name: 'wdl-opd',
  version: 1,
  summary: 'On-policy distillation in which a weaker second student shares each correction.',
  options: onPolicyDistillationOptions.extend({
    /** The weight of the anchor, which is the job's model, in the mixture. */
    lambda: z.number().positive().max(1).default(0.5),
    auxiliary: z.enum(['shared', 'local', 'frozen']).default('shared'),
  }),
  trains: 'language',
  mixesModels: true,
  needs: { models: ['teacher', 'auxiliary'] },
  training: presetTrainingDefaults,
  create: (setup) =>
    onPolicyDistillation(setup, {
      loss: mixtureLoss(setup.options.lambda),
      companions: {
        teacher: { model: setup.models.teacher, role: 'frozen' },
        auxiliary: { model: setup.models.auxiliary, role: setup.options.auxiliary },
      },
      counterNames: COUNTER_NAMES,
      serverMetrics,
    }),
});
