import * as z from 'zod';
import {
  type Client,
  type HostTensor,
  int32,
  range,
  records,
  refuse,
  SettingError,
  type Setup,
  task,
  tensorsOfAnyLength,
} from '../index.js';
import { describeSums, withholdsRows } from './disclosure.js';
import {
  appendTrees,
  computeMargins,
  createEnsemble,
  ENSEMBLE_SPECS,
  readEnsemble,
  type TreeNode,
} from './ensemble.js';
import { buildHistograms, listBinStarts, type Thresholds } from './histograms.js';
import { integerSums } from './integer-sums.js';
import { type BoostingLoss, computeGradients } from './losses.js';
import type { TreeOptions } from './options.js';

/** What a round's first task leaves for its others, so that the model is downloaded once a round. */
export interface ClientState {
  readonly thresholds: Thresholds;
  readonly gradients: HostTensor;
}

/** A secure sum of this many takes a gigabyte. */
const MAX_SUMS = 2 ** 26;

/** A round's new trees, as an ensemble of their own. */
export const toNewTrees = (nodes: readonly TreeNode[], { marginCount }: BoostingLoss) =>
  appendTrees(createEnsemble(range(marginCount).fill(0)), nodes);

/** A task for each depth, since a reply's size is fixed by its task and doubles with each level. */
export function createHistogramTasks(
  { job, schema, options: { maxBins, maxDepth } }: Setup<TreeOptions>,
  loss: BoostingLoss,
) {
  const features = schema.columns ?? [];
  const { marginCount } = loss;
  const maxHistogramLength = listBinStarts(features, () => maxBins - 1)[features.length];
  // Below the roots, one of each two siblings is asked for.
  const countNodes = (depth: number) => marginCount * 2 ** Math.max(0, depth - 1);
  const maxSums = countNodes(maxDepth - 1) * maxHistogramLength;
  if (maxSums > MAX_SUMS)
    throw new SettingError(
      ['method'],
      `with these columns and classes, the deepest level can have ${maxSums} sums, and the limit is ${MAX_SUMS}. Lower maxBins or maxDepth.`,
    );
  const sums = range(maxDepth).map((depth) => integerSums(job, countNodes(depth) * maxHistogramLength));
  const reveals = describeSums(job);

  const root = task({
    name: 'depth-0',
    request: {
      model: tensorsOfAnyLength(ENSEMBLE_SPECS),
      thresholds: records(z.array(z.array(z.number()).max(maxBins - 1)).length(features.length)),
    },
    reply: { histograms: sums[0].field },
    reveals,
    async run({ model, thresholds }, client: Client<ClientState>) {
      if (withholdsRows(job, client)) return { reply: { histograms: {} } };
      const { train } = client.data;
      const margins = computeMargins(readEnsemble(model, features, marginCount), train);
      const gradients = computeGradients(loss, margins, train);
      const roots = range(marginCount);
      const trees = toNewTrees(
        roots.map(() => ({ value: 0 })),
        loss,
      );
      const histograms = buildHistograms(train, features, { thresholds, gradients }, trees, roots);
      return { reply: { histograms: sums[0].encode(histograms) }, state: { thresholds, gradients: int32(gradients) } };
    },
  });

  const createLevelTask = (depth: number) =>
    task({
      name: `depth-${depth}`,
      request: {
        trees: tensorsOfAnyLength(ENSEMBLE_SPECS),
        nodes: records(z.array(z.int().min(0)).max(countNodes(depth))),
      },
      reply: { histograms: sums[depth].field },
      reveals,
      async run({ trees, nodes }, client: Client<ClientState>) {
        if (withholdsRows(job, client)) return { reply: { histograms: {} } };
        const { state, data } = client;
        if (state?.gradients.data.length !== 2 * marginCount * data.train.size)
          throw refuse('its rows or its state have changed since the round began');
        const start = { thresholds: state.thresholds, gradients: state.gradients.data };
        const histograms = buildHistograms(
          data.train,
          features,
          start,
          readEnsemble(trees, features, marginCount),
          nodes,
        );
        return { reply: { histograms: sums[depth].encode(histograms) } };
      },
    });

  return { root, levels: range(maxDepth - 1).map((i) => createLevelTask(i + 1)), sums };
}
