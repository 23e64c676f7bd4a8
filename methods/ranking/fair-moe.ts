import { defineMethod } from '../../federation/contract.js';
import { rankingAveraging, rankingAveragingOptions } from '../toolkit/ranking-averaging.js';

export default defineMethod({
  name: 'fair-moe',
  version: 1,
  summary:
    'Trains LoRA experts on twin prompts, so that a recommender gives the same advice whatever attributes are stated.',
  trains: 'ranking',
  model: 'fair-moe',
  options: rankingAveragingOptions,
  create: rankingAveraging,
});
