import type { RankerDefinition, RankerOptions } from './ranker.js';

const rankerLoaders: Record<string, () => Promise<{ default: RankerDefinition }>> = {
  elstar: () => import('./elstar/ranker.js'),
  unifar: () => import('./unifar/ranker.js'),
  't-mkr': () => import('./t-mkr/ranker.js'),
  'fair-moe': () => import('./fair-moe/ranker.js'),
  'unpair-gr': () => import('./unpair-gr/ranker.js'),
  lasar: () => import('./lasar/ranker.js'),
  calir: () => import('./calir/ranker.js'),
  realign: () => import('./realign/ranker.js'),
  'intent-anony': () => import('../../applications/anonymizer/ranker.js'),
  'pre-route': () => import('../../applications/rag-router/ranker.js'),
};

export const loadRankerDefinition = async ({ name }: RankerOptions) => (await rankerLoaders[name]()).default;
