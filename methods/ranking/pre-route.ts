import * as z from 'zod';
import { defineMethod } from '../../federation/contract.js';
import { rankingAveraging } from '../toolkit/ranking-averaging.js';

export default defineMethod({
  name: 'pre-route',
  // It covers the guideline too.
  version: 1,
  summary:
    'Distils a small router that chooses, from metadata alone, between retrieving from a document and reading all of it.',
  trains: 'ranking',
  model: 'pre-route',
  options: z.strictObject({}),
  create: rankingAveraging,
});
