import { defineMethod, type Federation, range, requireExactSums, sharedEvaluation, type Tensors } from '../index.js';
import { createBinning } from './binning.js';
import { appendTrees, createEnsemble, toEnsemble, toWeights } from './ensemble.js';
import { growTrees } from './grow.js';
import type { Thresholds } from './histograms.js';
import { chooseLoss } from './losses.js';
import { treeOptions } from './options.js';
import { createTreePredictor } from './predictor.js';
import { SplitFinder } from './splits.js';
import { createHistogramTasks, toNewTrees } from './tasks.js';

interface State {
  readonly weights: Tensors;
  /** Round 1 finds them. */
  readonly thresholds?: Thresholds;
}

/**
 * Histogram gradient boosting. Clients add up their rows' gradients and Hessians in each bin of each column, and the server
 * chooses splits from the totals. Those are whole numbers, so the trees are those of the pooled rows, bit for bit.
 */
export default defineMethod({
  name: 'boosted-trees',
  version: 1,
  summary: 'Gradient-boosted trees for tables, from summed histograms: the same trees as on the pooled rows.',
  options: treeOptions,
  jobDefaults: () => ({ rounds: 100 }),
  predictor: ({ schema }) => createTreePredictor(schema),

  create(setup) {
    const { job, schema, options } = setup;
    requireExactSums(job);
    const features = schema.columns ?? [];
    const loss = chooseLoss(schema);
    const binning = createBinning(setup);
    const { root, levels, sums } = createHistogramTasks(setup, loss);
    const evaluation = sharedEvaluation(setup.model);
    // A leaf with this much weight has at least `data.minCount` rows, so no counts need to be sent.
    const minChildWeight = Math.max(options.minChildWeight, job.data.minCount * loss.maxHessian);

    async function start(federation: Federation): Promise<Required<State>> {
      const { thresholds, classCounts } = await binning.findBins(federation);
      return { thresholds, weights: toWeights(createEnsemble(loss.computeBase(classCounts))) };
    }

    function drawColumns({ random }: Federation): number[] {
      const count = Math.max(1, Math.round(options.columnFraction * features.length));
      return random
        .fork('columns')
        .sample(range(features.length), count)
        .sort((a, b) => a - b);
    }

    async function round(state: State, federation: Federation): Promise<State> {
      const { weights, thresholds } = state.thresholds ? (state as Required<State>) : await start(federation);
      const finder = new SplitFinder(features, thresholds, { ...options, minChildWeight });
      const decode = (depth: number, reply: { histograms: Tensors }, count: number) => {
        const { histogramLength } = finder;
        const values = sums[depth].decode(reply.histograms, count * histogramLength);
        return range(count).map((i) => values.subarray(i * histogramLength, (i + 1) * histogramLength));
      };

      const rootSums = await federation.sum(root, { model: weights, thresholds: thresholds as number[][] });
      const clientCount = federation.cohort.length;
      const nodes = await growTrees({
        finder,
        maxDepth: options.maxDepth,
        columns: drawColumns(federation),
        rootHistograms: decode(0, rootSums, loss.marginCount),
        async sumHistograms(depth, grown, wanted) {
          const reply = await federation.sum(levels[depth - 1], {
            trees: toWeights(toNewTrees(grown, loss)),
            nodes: wanted,
          });
          if (federation.cohort.length === clientCount) return decode(depth, reply, wanted.length);
          // To ask the others for the same sums again would give away those of the client that left.
          federation.warn(`A client left in mid-round, so this round's trees stop at depth ${depth}.`);
          return undefined;
        },
      });
      return { thresholds, weights: toWeights(appendTrees(toEnsemble(weights), nodes)) };
    }

    return {
      tasks: [binning.task, root, ...levels, evaluation.task],
      initial: ({ weights }): State => ({ weights }),
      round,
      evaluate: evaluation.report,
      model: ({ weights }) => weights,
      hasTemporaryClientState: true,
    };
  },
});
