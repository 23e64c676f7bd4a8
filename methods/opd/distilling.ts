import * as z from 'zod';
import { klDivergence } from '../../kernels/graph/functions.js';
import type { Tensor } from '../../kernels/graph/tensor.js';
import type { Scores } from '../../models/language/scoring.js';
import { SettingError } from '../../shared/settings.js';
import { checkRecords } from '../common/texts.js';
import type { Language, Setup } from '../contract.js';
import { averagedLoop } from '../rl/averaged.js';
import { overTokens } from '../rl/losses.js';
import { loopOptions, withPreset } from '../rl/options.js';
import type { Parts } from '../rl/parts.js';

/** A teacher gives every token a signal, so a prompt needs no more than one response. */
export const distillingOptions = loopOptions.omit({ kl: true }).extend({
  groupSize: z
    .int()
    .min(1)
    .max(2 ** 16)
    .default(1),
});

/** KL(student ‖ teacher) over the whole vocabulary, summed over each response's tokens. [sequences] */
export const divergence = ({ byToken }: Scores, logits: Tensor, teacher: Scores) =>
  overTokens(byToken(klDivergence(logits, teacher.logits)));

type Chosen = Pick<Parts, 'loss' | 'companions' | 'totals' | 'review'>;

/** The RL loop with no reward: every response counts alike, and each round's make one update. */
export function distillingLoop(setup: Setup<z.output<typeof distillingOptions>, Language>, chosen: Chosen) {
  const readers = Object.entries(chosen.companions);
  for (const student of new Set([setup.model, ...setup.groups.values()]))
    for (const [name, { model }] of readers) {
      const alike = model.decoder.architecture.vocabulary === student.decoder.architecture.vocabulary;
      if (!alike || !model.tokenizer.agreesWith(student.tokenizer))
        throw new SettingError(
          ['models', name],
          `it must have the vocabulary of ${student.name}. For models that differ, see "fedmkt".`,
        );
    }
  const context = Math.min(...readers.map(([, { model }]) => model.decoder.architecture.context));
  const method = averagedLoop(
    { ...setup, options: withPreset(setup.options, { tiny: { prompts: 32 }, paper: { prompts: 128 } }) },
    {
      ...chosen,
      reward: async (_, drawn) => drawn.map((group) => ({ ...group, rewards: [] })),
      advantages: ({ rollouts }) =>
        rollouts.flatMap(({ prompt, answer, logProbs }) => {
          const room = context - prompt.length;
          return room > 0
            ? [{ prompt, answer: answer.slice(0, room), logProbs: logProbs.slice(0, room), advantage: 1 }]
            : [];
        }),
      select: (_, all) => [all],
      review: (...heard) => ({ reward: Number.NaN, ...chosen.review(...heard) }),
    },
  );
  const checkData: typeof method.checkData = (data, model) => {
    for (const each of [model, ...readers.map(([, reader]) => reader.model)]) checkRecords(each, data, ['prompt']);
  };
  return { ...method, checkData };
}
