import { getItemText } from '../../../datasets/ranking/catalogue.js';
import type { Compute } from '../../../kernels/engine.js';
import { argmax } from '../../../shared/math.js';
import { rowViews } from '../../../shared/tensor/rows.js';
import type { Tensors } from '../../../shared/tensor/tensor.js';
import type { SentenceEncoder } from '../../text/encoder.js';
import { buildIdTable, residualKMeans } from '../generative/codebooks.js';
import { THINK_END_TOKEN, THINK_START_TOKEN } from '../generative/id-decoder.js';
import { createRandomIdTable, resolveIdShape, SemanticIdTable } from '../generative/id-table.js';
import { GenerativeRecommender, type LoadedRecommender } from '../generative/recommender.js';
import { InferenceStepCache } from '../inference-step-cache.js';
import { defineRanker, type LoadedRankerAssets, type RankerModel } from '../ranker.js';
import { readStage, stageTensors } from '../stages.js';
import { type LasarOptions, lasarSchema } from './options.js';
import { activeStepMask, LatentReasoner } from './reasoner.js';
import { type Click, StageTrainer } from './stage-trainer.js';

// LASAR (arXiv 2605.10207) generates the next item's semantic ID after a learned number of latent reasoning steps,
// which emit no tokens.
//
// 1. Make semantic IDs by residual k-means on the items' titles (`buildBase`, below).
// 2. Stage `plain`: train next-ID prediction with no latent steps (`fit`, below).
// 3. Stage `latent`: align each latent step with one segment of a rationale, and teach the depth head the number of
//    segments (`StageTrainer.fitLatent`). The paper's rationales come from a language model; ours come from
//    `segmentHistory`.
// 4. Stage `policy`: GRPO on the candidates, and REINFORCE on the depth (`StageTrainer.fitPolicy`).
// 5. To serve, take the likeliest depth, reason once, and run beam search (`loadRecommender`, below).

const PLAIN_STAGE = 0;
const LATENT_STAGE = 1;

/** Splits `values` into runs of neighbours that have the same key. */
function groupConsecutive<T>(values: readonly T[], getKey: (value: T) => unknown): T[][] {
  const runs: T[][] = [];
  for (const [i, value] of values.entries())
    if (i > 0 && getKey(value) === getKey(values[i - 1])) runs[runs.length - 1].push(value);
    else runs.push([value]);
  return runs;
}

function build(options: LasarOptions, { catalogue, base }: LoadedRankerAssets): RankerModel {
  const { reasoning, maxDepth, stages } = options;
  const { items } = catalogue;
  const shape = resolveIdShape(options, items.length);
  const table = SemanticIdTable.from((base as Tensors).ids);
  const reasoningTokens = { none: 0, latent: 2 + maxDepth, written: 2 + options.history * shape.levels }[reasoning];
  const recommender = new GenerativeRecommender(options, catalogue, shape, reasoningTokens);
  const reasoner = new LatentReasoner(options, recommender);
  const { impressions } = recommender;
  const tensors = {
    ...recommender.idDecoder.decoder.tensors,
    ...(reasoning === 'latent' && { ...reasoner.tensors, ...stageTensors }),
  };

  /**
   * A rationale for a history: its latest runs of items in one category, leaving one step for the target. An item with
   * no category goes by its first code.
   */
  function segmentHistory(history: readonly number[]): number[][] {
    const getCategory = (item: number) => items[item].category ?? table.ids[item][0];
    const segments = groupConsecutive(recommender.recentItems(history, table), getCategory);
    return segments.slice(Math.max(0, segments.length - (maxDepth - 1)));
  }
  const stageTrainer = new StageTrainer(
    options,
    { recommender, reasoner, table, tensors },
    ({ history, item }: Click) => [...segmentHistory(history), [item]],
  );

  const stepCache = new InferenceStepCache();
  async function loadRecommender(compute: Compute, weights: Tensors): Promise<LoadedRecommender> {
    const run = stepCache.bind(await compute.load(weights));
    if (reasoning !== 'written' && readStage(weights) === PLAIN_STAGE) return { run, table };
    const reason: LoadedRecommender['reason'] = async (histories) => {
      const { logits, ...promptContext } = await run(
        'prompt',
        recommender.buildPrompts(histories, table, THINK_START_TOKEN),
        (batch, pass) => {
          const context = recommender.encodePrompts(batch, pass);
          return reasoning === 'latent' ? { ...context, logits: reasoner.depthLogits(context, pass) } : context;
        },
      );
      // Latent reasoning takes the depth head's likeliest depth. A written rationale takes a step for each of its codes.
      const depths = logits
        ? rowViews(logits).map((row) => 1 + argmax(row))
        : histories.map((history) => segmentHistory(history).flat().length * shape.levels);
      const context = await run(
        'think',
        { ...promptContext, active: activeStepMask(depths) },
        ({ active, ...rest }, pass) =>
          logits ? reasoner.think(rest, active, pass).context : reasoner.writeRationale(rest, active, pass),
      );
      return { context, depths };
    };
    return { run, table, reason };
  }

  return {
    tensors,
    ...(reasoning === 'latent' && {
      stages: [
        { name: 'plain', rounds: stages.plain },
        { name: 'latent', rounds: stages.latent, pins: ['plain'] },
        { name: 'policy', pins: ['plain', 'latent'], reports: ['reward', 'sampledDepth'] },
      ],
    }),
    tallies: [...GenerativeRecommender.metricNames, 'depth'],
    errors: ['hr10', 'ndcg10'],
    check: (data) => void impressions.indexDataset(data),

    fit(compute, data, fitOptions) {
      const stage = readStage(fitOptions.weights);
      const { clicks } = impressions.indexDataset(data);
      if (stage === LATENT_STAGE) return stageTrainer.fitLatent(compute, clicks, fitOptions);
      if (stage !== PLAIN_STAGE) return stageTrainer.fitPolicy(compute, clicks, fitOptions);
      const delimitersRandom = fitOptions.random.fork('marks');
      const toIds = (itemRows: readonly number[]) => itemRows.map((item) => table.ids[item]);
      return recommender.fit(compute, tensors, fitOptions, recommender.buildItemSequences(data, table), (sequence) => {
        // Half of the sequences have the two reasoning tokens, so that both are trained before latent steps come
        // between them.
        if (reasoning === 'none' || (reasoning === 'latent' && delimitersRandom.uniform() < 0.5))
          return toIds(sequence);
        const rationaleItems = reasoning === 'written' ? segmentHistory(sequence.slice(0, -1)).flat() : [];
        return [
          ...toIds(sequence.slice(0, -1)),
          THINK_START_TOKEN,
          ...toIds(rationaleItems),
          THINK_END_TOKEN,
          ...toIds(sequence.slice(-1)),
        ];
      });
    },

    assess: async (compute, weights, data) => recommender.evaluate(await loadRecommender(compute, weights), data),
    rank: async (compute, weights, { queries, top }) =>
      recommender.rank(await loadRecommender(compute, weights), queries, top),
  };
}

export default defineRanker({
  name: 'lasar',
  options: lasarSchema,
  reads: ['impression'],
  needs: ['catalogue', 'base'],
  readsText: ({ ids }) => ids === 'learned',
  training: { batchSize: 64, clipNorm: 1, optimizer: { name: 'adamw', lr: 3e-3 } },
  baseOptions: ({ ids, levels, codes }) => ({ ids, levels, codes }),
  async buildBase(options, { catalogue: { items }, text }, { random }) {
    const shape = resolveIdShape(options, items.length);
    if (options.ids === 'atomic' || items.length < 2) return { ids: createRandomIdTable(items.length, shape, random) };
    const points = rowViews(await (text as SentenceEncoder).pooled(items.map(getItemText)));
    return { ids: buildIdTable(points, residualKMeans(points, shape, random), shape) };
  },
  build,
});
