import { requireExtractorAndHead } from '../../models/index.js';
import { defineMethod, labelSkewOptions, partialAveraging } from '../index.js';

/** Liang et al., "Think Locally, Act Globally: Federated Learning with Local and Global Representations", 2020. */
export default defineMethod({
  name: 'lg-fedavg',
  version: 1,
  summary: 'Averages the head; each client keeps its own feature extractor.',
  options: labelSkewOptions,
  create: (setup) =>
    partialAveraging(setup, (name) => name in requireExtractorAndHead(setup.model).extractor.tensors, setup.options),
});
