import * as z from 'zod';
import { defineMethod } from '../../federation/contract.js';
import { rankingAveraging } from '../toolkit/ranking-averaging.js';

export default defineMethod({
  name: 'lasar',
  version: 1,
  summary: "Writes the semantic ID of a user's next item, after as many silent reasoning steps as that user needs.",
  trains: 'ranking',
  model: 'lasar',
  options: z.strictObject({}),
  create: rankingAveraging,
});
