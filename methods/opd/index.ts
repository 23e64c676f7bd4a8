import { defineMethod } from '../contract.js';
import { presetTraining } from '../rl/options.js';
import type { Loss } from '../rl/parts.js';
import { distillingLoop, distillingOptions, divergence } from './distilling.js';

export const opdLoss: Loss = {
  per: 'token',
  terms(student, _columns, { teacher }) {
    const gap = divergence(student, student.logits, teacher);
    // Rounding can take a divergence below 0, which a total may not be.
    return { terms: gap.neg(), divergence: gap.relu() };
  },
};

/** On-policy distillation, arXiv 2306.13649. */
export default defineMethod({
  name: 'opd',
  version: 1,
  summary: "On-policy distillation: a student matches a frozen teacher on the student's own responses.",
  options: distillingOptions,
  trains: 'language',
  mixesModels: true,
  needs: { models: ['teacher'] },
  training: presetTraining,
  create: (setup) =>
    distillingLoop(setup, {
      loss: opdLoss,
      companions: { teacher: { model: setup.models.teacher, role: 'frozen' } },
      totals: ['divergence'],
      review: (totals) => ({ divergence: totals.divergence / totals.tokens }),
    }),
});
