import * as z from 'zod';
import { requireExtractorAndHead } from '../../models/index.js';
import { defineMethod, partialAveraging } from '../index.js';

/** Arivazhagan et al., "Federated Learning with Personalization Layers", 2019. */
export default defineMethod({
  name: 'fedper',
  version: 1,
  summary: 'Averages the feature extractor; each client keeps its own head.',
  options: z.strictObject({}),
  create: (setup) => partialAveraging(setup, (name) => name in requireExtractorAndHead(setup.model).head.tensors),
});
