import * as z from 'zod';
import { defineMethod } from '../../federation/contract.js';
import { requireExtractorAndHead } from '../../models/classifiers/zoo.js';
import { partialAveraging } from '../toolkit/partial-averaging.js';

/** Liang et al., "Think Locally, Act Globally: Federated Learning with Local and Global Representations", 2020. */
export default defineMethod({
  name: 'lg-fedavg',
  version: 1,
  summary: 'Averages the head; each client keeps its own feature extractor.',
  options: z.strictObject({}),
  create: (setup) => partialAveraging(setup, (name) => name in requireExtractorAndHead(setup.model).extractor.tensors),
});
