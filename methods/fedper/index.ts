import * as z from 'zod';
import { halvesOf } from '../../models/zoo.js';
import { partlyPersonal } from '../common/personal.js';
import { defineMethod } from '../contract.js';

/** Arivazhagan et al., "Federated Learning with Personalization Layers", 2019. */
export default defineMethod({
  name: 'fedper',
  version: 1,
  summary: 'Averages the feature extractor; each client keeps its own head.',
  options: z.strictObject({}),
  create: (setup) => partlyPersonal(setup, (name) => name in halvesOf(setup.model).head.tensors),
});
