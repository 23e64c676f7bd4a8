import { defineMethod, type Language, type Method } from '../../index.js';
import { createFedCoLlm } from '../fedcollm.js';
import { createFedMkt } from '../fedmkt.js';
import { distillationTrainingDefaults } from '../options.js';
import { ladaOptions } from './options.js';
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
  trains: 'language',
  mixesModels: true,
  needs: { serverModel: true, pool: true },
  training: distillationTrainingDefaults,
  create(setup): Method<unknown, unknown, Language> {
    const { host } = setup.options;
    return hosts[host.name]({ ...setup, options: host }, createLadaSelector(setup));
  },
});
