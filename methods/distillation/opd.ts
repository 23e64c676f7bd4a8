import { defineMethod, type PolicyLoss, presetTrainingDefaults } from '../index.js';
import { onPolicyDistillation, onPolicyDistillationOptions, reverseKl } from './on-policy.js';

export const opdLoss: PolicyLoss = {
  per: 'token',
  terms(student, _columns, { teacher }) {
    const kl = reverseKl(student, student.logits, teacher);
    // Rounding can take a divergence below 0, which a counter's field refuses.
    return { terms: kl.neg(), divergence: kl.relu() };
  },
};

/** On-policy distillation, arXiv 2306.13649. */
export default defineMethod({
  name: 'opd',
  version: 1,
  summary: "On-policy distillation: a student matches a frozen teacher on the student's own responses.",
  options: onPolicyDistillationOptions,
  trains: 'language',
  mixesModels: true,
  needs: { models: ['teacher'] },
  training: presetTrainingDefaults,
  create: (setup) =>
    onPolicyDistillation(setup, {
      loss: opdLoss,
      companions: { teacher: { model: setup.models.teacher, role: 'frozen' } },
      counterNames: ['divergence'],
      serverMetrics: (counters) => ({ divergence: counters.divergence / counters.tokens }),
    }),
});
