import * as z from 'zod';
import { defineMethod } from '../../federation/contract.js';
import { rankingAveraging } from '../toolkit/ranking-averaging.js';

export default defineMethod({
  name: 'realign',
  // It covers the rules of the parser and the verifier too, so that every client rewards alike.
  version: 1,
  summary: 'Reranks products by whether what they show meets each requirement of the query.',
  trains: 'ranking',
  model: 'realign',
  options: z.strictObject({}),
  create: rankingAveraging,
});
