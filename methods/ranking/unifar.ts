import * as z from 'zod';
import { defineMethod } from '../../federation/contract.js';
import { rankingAveraging } from '../toolkit/ranking-averaging.js';

/** Dou et al., "UniFAR: A Unified Facet-Aware Retrieval Framework for Scientific Documents", arXiv 2602.23766. */
export default defineMethod({
  name: 'unifar',
  version: 1,
  summary: 'Finds papers for a question, or like another paper, by one vector for each facet of a text.',
  trains: 'ranking',
  model: 'unifar',
  options: z.strictObject({}),
  create: rankingAveraging,
});
