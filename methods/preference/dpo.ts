import * as z from 'zod';
import {
  add,
  applyLrSchedule,
  type Client,
  checkPreferenceRecords,
  createEvaluation,
  defineMethod,
  type Language,
  metric,
  omitFrozen,
  subtract,
  task,
  tensors,
} from '../index.js';
import { createDpoLearning, DPO_SCORES, NO_DPO_SCORES } from './dpo-loss.js';

/** Rafailov et al., "Direct Preference Optimization", 2023, averaged over clients as in Ye et al., "OpenFedLLM", 2024. */
export default defineMethod({
  name: 'dpo',
  version: 1,
  summary: 'Clients tune a language model on their pairs of a chosen and a rejected answer, and the server averages.',
  trains: 'language',
  options: z.strictObject({
    /** The higher it is, the closer the model stays to the reference model. */
    beta: z.number().positive().max(1e6).default(0.1),
  }),
  training: () => ({ batchSize: 8, clipNorm: 1, optimizer: { name: 'adamw', lr: 5e-5 } }),

  create(setup) {
    const { job, model } = setup;
    const dpo = createDpoLearning(setup);
    const request = { weights: tensors(model.tensors) };

    const train = task({
      name: 'train',
      weightedByRows: true,
      request,
      reply: { delta: tensors(omitFrozen(job, model.tensors)), loss: metric() },
      async run({ weights }, { compute, data, random, round }: Client<unknown, Language>) {
        const trained = await dpo.fit(compute, data.train, { weights, settings: applyLrSchedule(job, round), random });
        return {
          reply: { delta: subtract(omitFrozen(job, trained.weights), weights), loss: trained.loss },
          weight: data.train.size,
        };
      },
    });

    const evaluation = createEvaluation(
      DPO_SCORES,
      request,
      async ({ weights }, { compute, data: { test } }: Client<unknown, Language>) =>
        test ? { ...(await dpo.score(compute, weights, test)), examples: test.size, scored: 1 } : NO_DPO_SCORES,
    );

    return {
      tasks: [train, evaluation.task],
      checkData: checkPreferenceRecords,
      initial: ({ weights }) => ({ weights }),
      async round({ weights }, federation) {
        const { delta, loss } = await federation.mean(train, { weights });
        federation.report({ trainLoss: loss });
        return { weights: add(weights, delta) };
      },
      async evaluate({ weights }, federation) {
        const { compute, test } = federation;
        if (test) federation.report(await dpo.score(compute, weights, test));
        else await evaluation.report(federation, { weights });
      },
      model: ({ weights }) => weights,
    };
  },
});
