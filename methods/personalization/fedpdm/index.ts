import { seededInitialWeights } from '../../../models/index.js';
import { defineMethod, type FieldValues, type Method, pickBy, range, total } from '../../index.js';
import { averageUploads } from '../classifier-sharing.js';
import { createTrainTask, type FedPdmClientState } from './client.js';
import { createComponents, type FedPdmComponents } from './components.js';
import { fedPdmOptions } from './options.js';
import { buildTeacherPool, correctDenoiser, distillFromTeachers } from './server.js';

const DOUBLE_CORRECTION_WARNING =
  'train.classWeights and method.logitAdjustment both favour rare classes, and their effects add up. For the weights alone, set method.logitAdjustment to 0.';

/**
 * Guo et al., "FedPDM: Representation enhanced federated learning with privacy preserving diffusion models", 2026.
 * The outline is the paper's and every formula is ours. The numbered steps are those of docs/methods/fedpdm.md.
 */
export default defineMethod({
  name: 'fedpdm',
  version: 1,
  summary: 'Clients keep their extractors, and share a diffusion model of their features.',
  options: fedPdmOptions,
  revisedDefaults: () => ({ extractorRate: 0.01, logitAdjustment: 1, conditionOnModel: true }),
  mixesModels: true,

  create(setup): Method<FieldValues<FedPdmComponents['fields']>, FedPdmClientState> {
    const components = createComponents(setup);
    const { sharing } = components;
    const train = createTrainTask(components);

    return {
      tasks: [train, sharing.evaluation.task],
      initial: ({ weights }) => ({
        denoiser: seededInitialWeights(setup.job, components.denoiser),
        ...sharing.getInitialState(weights),
        classes: range(components.conditions.count).map(() => 0),
      }),

      async round(state, federation) {
        const { compute, random } = federation;
        if (federation.round === 1 && setup.options.logitAdjustment && setup.job.train.classWeights)
          federation.warn(DOUBLE_CORRECTION_WARNING);
        const uploads = await federation.collect(train, state);
        const reports = [];
        for await (const { values, weight } of uploads)
          reports.push({ counts: values.classes, loss: values.loss, weight });
        federation.report({
          trainLoss:
            total(reports.map(({ loss, weight }) => loss * weight)) / total(reports.map(({ weight }) => weight)),
        });
        const counts = reports.map((report) => report.counts);
        const classes = state.classes.map((known, label) =>
          Number(known || counts.some((clientCounts) => clientCounts[label] > 0)),
        );

        let denoiser = await averageUploads(uploads, ({ values }) => values.denoiser);
        const classifier = await averageUploads(uploads, ({ values }) => values.classifier);
        const { correction, distillation } = setup.options;
        if (correction.steps + distillation.steps === 0 || !counts.flat().some(Boolean))
          return { ...state, denoiser, classifier, classes };

        const pool = await buildTeacherPool(components, compute, uploads, counts, random.fork('pool'));
        denoiser = await correctDenoiser(components, compute, denoiser, pool, random.fork('correction'));
        const distilled = await distillFromTeachers(
          components,
          compute,
          { ...denoiser, ...classifier },
          pool,
          random.fork('distillation'),
        );
        return {
          ...state,
          denoiser: pickBy(distilled, (_, name) => name in denoiser),
          classifier: sharing.pickClassifier(distilled),
          classes,
        };
      },

      evaluate: (_, federation) => sharing.evaluation.report(federation, {}),
      personalModel: (clientState) => clientState,
    };
  },
});
