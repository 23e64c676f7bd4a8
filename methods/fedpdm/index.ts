import type { Values } from '../../shared/fields.js';
import { pickBy, range, total } from '../../shared/records.js';
import { averageOf } from '../common/feature-sharing.js';
import { seededWeights } from '../common/training.js';
import { defineMethod, type Method } from '../contract.js';
import { type Kept, trainTask } from './client.js';
import { options } from './options.js';
import { type Parts, partsOf } from './parts.js';
import { correct, distil, teacherPool } from './server.js';

/**
 * Guo et al., "FedPDM: Representation enhanced federated learning with privacy preserving diffusion models", 2026.
 * The outline is the paper's and every formula is ours. The numbered steps are those of docs/methods/fedpdm.md.
 */
export default defineMethod({
  name: 'fedpdm',
  version: 1,
  summary: 'Clients keep their extractors, and share a diffusion model of their features.',
  options,
  mixesModels: true,

  create(setup): Method<Values<Parts['fields']>, Kept> {
    const parts = partsOf(setup);
    const { sharing } = parts;
    const train = trainTask(parts);

    return {
      tasks: [train, sharing.evaluation.task],
      initial: () => ({
        denoiser: seededWeights(setup.job, parts.denoiser),
        classifier: seededWeights(setup.job, sharing.head),
        classes: range(sharing.classes).map(() => 0),
      }),

      async round(state, federation) {
        const { compute, random } = federation;
        const uploads = await federation.collect(train, state);
        const told = [];
        for await (const { values, weight } of uploads)
          told.push({ counts: values.classes, loss: values.loss, weight });
        federation.report({
          trainLoss: total(told.map(({ loss, weight }) => loss * weight)) / total(told.map(({ weight }) => weight)),
        });
        const counts = told.map((each) => each.counts);
        const classes = state.classes.map((known, label) => Number(known || counts.some((own) => own[label] > 0)));

        let denoiser = await averageOf(uploads, ({ values }) => values.denoiser);
        const classifier = await averageOf(uploads, ({ values }) => values.classifier);
        const { correction, distillation } = setup.options;
        if (correction.steps + distillation.steps === 0 || !counts.flat().some(Boolean))
          return { denoiser, classifier, classes };

        const pool = await teacherPool(parts, compute, uploads, counts, random.fork('pool'));
        denoiser = await correct(parts, compute, denoiser, pool, random.fork('correction'));
        const both = await distil(parts, compute, { ...denoiser, ...classifier }, pool, random.fork('distillation'));
        return {
          denoiser: pickBy(both, (_, name) => name in denoiser),
          classifier: sharing.classifierOf(both),
          classes,
        };
      },

      evaluate: (_, federation) => sharing.evaluation.report(federation, {}),
      personalModel: (kept) => kept,
    };
  },
});
