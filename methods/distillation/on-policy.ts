import * as z from 'zod';
import { checkRecords } from '../../domains/language/tokenization.js';
import type { Language, Setup } from '../../federation/contract.js';
import { klDivergence } from '../../kernels/graph/functions.js';
import type { Tensor } from '../../kernels/graph/tensor.js';
import type { Scores } from '../../models/language/scoring.js';
import { SettingError } from '../../shared/settings.js';
import { rlAveraging } from '../toolkit/rl/averaging.js';
import type { RlHooks } from '../toolkit/rl/hooks.js';
import { sumOverTokens } from '../toolkit/rl/losses.js';
import { applyPreset, rlOptions } from '../toolkit/rl/options.js';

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

/** The RL loop with no reward: every response counts alike, and each round's make one update. */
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
      computeAdvantages: ({ rollouts }) =>
        rollouts.flatMap(({ prompt, answer, logProbs }) => {
          const maxAnswerTokens = context - prompt.length;
          return maxAnswerTokens > 0
            ? [
                {
                  prompt,
                  answer: answer.slice(0, maxAnswerTokens),
                  logProbs: logProbs.slice(0, maxAnswerTokens),
                  advantage: 1,
                },
              ]
            : [];
        }),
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
