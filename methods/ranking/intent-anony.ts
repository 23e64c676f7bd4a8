import * as z from 'zod';
import { defineMethod } from '../../federation/contract.js';
import { rankingAveraging } from '../toolkit/ranking-averaging.js';

export default defineMethod({
  name: 'intent-anony',
  // It covers the matrix of budgets too.
  version: 1,
  summary:
    'Learns why texts are written and which words reveal their authors, to hide the details that a purpose does not need.',
  trains: 'ranking',
  model: 'intent-anony',
  options: z.strictObject({}),
  create: rankingAveraging,
});
