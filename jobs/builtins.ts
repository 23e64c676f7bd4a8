import { OBJECTIVES } from '../datasets/objectives/index.js';
import { builtInVerifiers } from '../datasets/verifiers/verifiers.js';
import type { PluginsByKind } from '../federation/contract.js';
import { BUILT_IN_EXTENSIONS, BUILT_IN_METHODS } from '../methods/builtins.js';

/** Modules by name, each loaded when a job needs it. Like a plugin, each has its definition as the default export. */
type Modules<Definition> = Readonly<Record<string, () => Promise<{ default: Definition }>>>;

const toModules = <Definition extends { name: string }>(definitions: readonly Definition[]): Modules<Definition> =>
  Object.fromEntries(definitions.map((definition) => [definition.name, async () => ({ default: definition })]));

export const BUILT_INS: { readonly [Kind in keyof PluginsByKind]: Modules<PluginsByKind[Kind]> } = {
  method: BUILT_IN_METHODS,
  extension: BUILT_IN_EXTENSIONS,
  ranker: {
    'fair-moe': () => import('../models/ranking/fair-moe/ranker.js'),
    elstar: () => import('../models/ranking/elstar/ranker.js'),
    unifar: () => import('../models/ranking/unifar/ranker.js'),
    't-mkr': () => import('../models/ranking/t-mkr/ranker.js'),
    'unpair-gr': () => import('../models/ranking/unpair-gr/ranker.js'),
    lasar: () => import('../models/ranking/lasar/ranker.js'),
    calir: () => import('../models/ranking/calir/ranker.js'),
    realign: () => import('../models/ranking/realign/ranker.js'),
    'intent-anony': () => import('../applications/anonymizer/ranker.js'),
    'pre-route': () => import('../applications/rag-router/ranker.js'),
  },
  // The built-in classifiers and language models are part of the job's schema, since `auto` and `split` choose among them.
  model: {},
  loss: toModules(OBJECTIVES.flatMap(({ defaultLoss }) => defaultLoss ?? [])),
  verifier: toModules(builtInVerifiers),
  dataSource: {},
};
