import * as z from 'zod';
import { klDivergence, type Tensor } from '../../kernels/index.js';
import type { Scores } from '../../models/index.js';
import {
  applyPreset,
  checkRecords,
  type Language,
  type RlHooks,
  rlAveraging,
  rlOptions,
  SettingError,
  type Setup,
  sumOverTokens,
} from '../index.js';

/** A teacher gives every token a signal, so a prompt needs no more than one response. */
export const onPolicyDistillationOptions = rlOptions.omit({ kl: true }).extend({
  groupSize: z
    .int()
    .min(1)
    .max(2 ** 16)
    .default(1),
});

/** KL(student ‖ teacher) over the whole vocabulary, summed over each response's tokens. [sequences] */
export const reverseKl = ({ byToken }: Scores, logits: Tensor, teacher: Scores) =>
  sumOverTokens(byToken(klDivergence(logits, teacher.logits)));

type DistillationHooks = Pick<RlHooks, 'loss' | 'companions' | 'counterNames' | 'serverMetrics'>;

/** The RL loop with no rewards. Every response has the same weight, and a round takes one step on all of them. */
export function onPolicyDistillation(
  setup: Setup<z.output<typeof onPolicyDistillationOptions>, Language>,
  hooks: DistillationHooks,
) {
  const companions = Object.entries(hooks.companions);
  for (const student of new Set([setup.model, ...setup.groups.values()]))
    for (const [name, { model }] of companions) {
      const sameVocabulary = model.decoder.architecture.vocabulary === student.decoder.architecture.vocabulary;
      if (!sameVocabulary || !model.tokenizer.agreesWith(student.tokenizer))
        throw new SettingError(
          ['models', name],
          `it must have the vocabulary of ${student.name}. For models that differ, see "fedmkt".`,
        );
    }
  const context = Math.min(...companions.map(([, { model }]) => model.decoder.architecture.context));
  const method = rlAveraging(
    { ...setup, options: applyPreset(setup.options, { tiny: { prompts: 32 }, paper: { prompts: 128 } }) },
    {
      ...hooks,
      scoreRollouts: async (_, groups) => groups.map((group) => ({ ...group, rewards: [] })),
      // A response is cut to what fits into the companions' contexts.
      computeAdvantages: ({ rollouts }) =>
        rollouts
          .filter(({ prompt }) => prompt.length < context)
          .map(({ prompt, answer, logProbs }) => ({
            prompt,
            answer: answer.slice(0, context - prompt.length),
            logProbs: logProbs.slice(0, context - prompt.length),
            advantage: 1,
          })),
      makeMinibatches: (_, experiences) => [experiences],
      serverMetrics: (...args) => ({ reward: Number.NaN, ...hooks.serverMetrics(...args) }),
    },
  );
  const checkData: typeof method.checkData = (data, model) => {
    for (const checkedModel of [model, ...companions.map(([, companion]) => companion.model)])
      checkRecords(checkedModel, data, ['prompt']);
  };
  return { ...method, checkData };
}
