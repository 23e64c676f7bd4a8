import { defineMethod } from '../../federation/contract.js';
import { rankingAveraging, rankingAveragingOptions } from '../toolkit/ranking-averaging.js';

/** Zhang et al., "Temporal Knowledge Graph Reasoning via Multigranularity Knowledge Refinement". */
export default defineMethod({
  name: 't-mkr',
  version: 1,
  summary: 'Forecasts facts in a temporal knowledge graph, from a history that is pruned by edge and by node.',
  trains: 'ranking',
  model: 't-mkr',
  options: rankingAveragingOptions,
  create: rankingAveraging,
});
