import * as z from 'zod';
import { defineMethod } from '../../federation/contract.js';
import { requireExtractorAndHead } from '../../models/classifiers/zoo.js';
import { partialAveraging } from '../toolkit/partial-averaging.js';

/** Arivazhagan et al., "Federated Learning with Personalization Layers", 2019. */
export default defineMethod({
  name: 'fedper',
  version: 1,
  summary: 'Averages the feature extractor; each client keeps its own head.',
  options: z.strictObject({}),
  create: (setup) => partialAveraging(setup, (name) => name in requireExtractorAndHead(setup.model).head.tensors),
});
