import * as z from 'zod';
import { defineMethod } from '../../federation/contract.js';
import { rankingAveraging } from '../toolkit/ranking-averaging.js';

export default defineMethod({
  name: 'calir',
  version: 1,
  summary:
    "Searches products by finding a query's category path in silent steps, and then writing semantic IDs within it.",
  trains: 'ranking',
  model: 'calir',
  options: z.strictObject({}),
  create: rankingAveraging,
});
