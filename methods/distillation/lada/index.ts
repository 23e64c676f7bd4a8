import { defineMethod, type Language, type Method } from '../../index.js';
import { createFedCoLlm } from '../fedcollm.js';
import { createFedMkt } from '../fedmkt.js';
import { distillationTrainingDefaults } from '../options.js';
import { ladaOptions, REVISED_DEFAULTS, withFirstDefaults } from './options.js';
import { createLadaSelector } from './sample-selector.js';

const hosts = { fedmkt: createFedMkt, fedcollm: createFedCoLlm };

/**
 * Guo et al., "Federated Reasoning Distillation Framework with Model Learnability-Aware Data Allocation", arXiv 2602.18749.
 * The outline is the paper's and every formula is ours.
 */
export default defineMethod({
  name: 'lada',
  version: 1,
  summary:
    'FedMKT or FedCoLLM, on the samples that a learned filter picks, with a contrast between whole reasoning paths.',
  options: ladaOptions,
  revisedDefaults: () => REVISED_DEFAULTS,
  trains: 'language',
  mixesModels: true,
  needs: { serverModel: true, pool: true },
  training: distillationTrainingDefaults,
  create(setup): Method<unknown, unknown, Language> {
    const options = withFirstDefaults(setup.options);
    // The host's loss on bare results would teach a model to skip its reasoning.
    const host = options.finalAnswersOnly ? { ...options.host, gold: 0, soft: 0 } : options.host;
    return hosts[host.name]({ ...setup, options: host }, createLadaSelector({ ...setup, options }));
  },
});
