import { filterByKind } from '../../../datasets/ranking/records.js';
import type { Compute } from '../../../kernels/engine.js';
import { topKIndices } from '../../../shared/math.js';
import { mapValues, pickBy } from '../../../shared/objects.js';
import { rowViews } from '../../../shared/tensor/rows.js';
import { float32, int32, type Tensors } from '../../../shared/tensor/tensor.js';
import { Pass, trainable } from '../../nn/layer.js';
import { buildBatches, Learner } from '../../training/learner.js';
import { ImpressionIndex, type IndexedClick } from '../impression-index.js';
import { inBatches } from '../in-batches.js';
import { Indexer } from '../indexer.js';
import { defineRanker, type LoadedRankerAssets, type RankerModel } from '../ranker.js';
import { computeFairnessMetrics, evaluateFairness, listFairnessMetrics } from './evaluation.js';
import { parseExpertIndex } from './experts.js';
import { FairMoeNetwork } from './network.js';
import { type FairMoeOptions, fairMoeSchema } from './options.js';
import { maxStatedAttributes, PromptTokenizer, type RecommendationPrompt } from './prompts.js';

// Fair-MoE fine-tunes a transformer recommender so that stating gender, age or occupation does not change its advice.
// Only the paper's abstract was available, so the formulas are ours.
//
// 1. Write a prompt that states some of the user's attributes, more of them as the run goes on (`PromptTokenizer`,
//    `maxStatedAttributes`).
// 2. Make a twin that states other values (`PromptTokenizer.sampleCounterfactual`).
// 3. Run both through a frozen base with one common LoRA expert and one for each attribute (`withExperts`).
// 4. Predict the next item from both, and pull their states together (`FairMoeNetwork.loss`).
// 5. Measure accuracy and fairness (`evaluateFairness`).

const INFERENCE_BATCH_SIZE = 128;

function build(jobOptions: FairMoeOptions, { catalogue, base }: LoadedRankerAssets): RankerModel {
  // With no base, this is the model that pretraining makes one from. It learns from plain prompts with any number of
  // attributes.
  const options: FairMoeOptions = base
    ? jobOptions
    : { ...jobOptions, twins: false, attributes: true, curriculum: 'none' };
  const { items } = catalogue;
  const impressions = new ImpressionIndex(catalogue);
  const template = new PromptTokenizer(catalogue, options);
  const network = new FairMoeNetwork(options, template, items.length, base !== undefined);
  const frozen = { ...base, ...network.constants };
  const expertTensors = pickBy(trainable(network.tensors), (_, name) => parseExpertIndex(name) !== undefined);

  async function createScorer(compute: Compute, weights: Tensors) {
    const workspace = await compute.load({ ...frozen, ...weights });
    const step = workspace.step(network.inputs.prompts, (batch, trace) => network.forward(batch, new Pass(trace)));
    return async (prompts: readonly RecommendationPrompt[]) => {
      const outputs = [];
      for (const batch of inBatches(prompts, INFERENCE_BATCH_SIZE)) {
        const { states, logits } = await step(template.pack(batch));
        const scores = rowViews(logits);
        outputs.push(...rowViews(states).map((state, i) => ({ state, scores: scores[i] })));
      }
      return outputs;
    };
  }

  return {
    tensors: network.tensors,
    usage: options.experts ? mapValues(expertTensors, () => [1]) : undefined,
    tallies: listFairnessMetrics(template),
    figures: (means) => computeFairnessMetrics(template, means),
    check(data) {
      impressions.indexDataset(data);
      for (const record of filterByKind('impression', data.all)) template.readProfile(record);
    },

    async fit(compute, data, fitOptions) {
      const { clicks } = impressions.indexDataset(data);
      const { random, elapsed } = fitOptions;
      const maxAttributes = maxStatedAttributes(template.attributes.length, elapsed, options.curriculum);
      const learner = await Learner.load(compute, network.tensors, {
        ...fitOptions,
        constants: { ...frozen, ...fitOptions.constants },
      });
      const minAttributes = base ? 1 : 0;
      const attributesRandom = random.fork('attributes');
      const twinsRandom = random.fork('twins');
      const userIndexer = new Indexer<string>();
      const expertUses: number[] = [];

      function buildBatch(batch: readonly IndexedClick[]): Tensors {
        const prompts = batch.map(({ record, history }) => ({
          history,
          profile: template.sampleAttributes(
            template.readProfile(record),
            minAttributes,
            maxAttributes,
            attributesRandom,
          ),
        }));
        const twins = prompts.map(({ history, profile }) => ({
          history,
          profile: template.sampleCounterfactual(profile, twinsRandom),
        }));
        const { tokens, activeExperts } = template.pack(prompts);
        for (const row of rowViews(activeExperts))
          for (const [expert, used] of row.entries()) expertUses[expert] = (expertUses[expert] ?? 0) + used;
        return {
          tokens,
          activeExperts,
          twins: template.pack(twins).tokens,
          users: int32(batch.map(({ record }) => userIndexer.intern(record.user || record.where))),
          nextItems: int32(batch.map(({ item }) => item)),
        };
      }

      const result = await learner.train({
        inputs: network.inputs.training,
        batches: buildBatches(clicks, fitOptions, buildBatch),
        loss: (batch, pass) => network.loss(batch, pass, options.twins),
      });
      // The server averages each expert by its uses. They are scaled to one pass over the data, so that the common expert,
      // which is always active, gets the weight that FedAvg would give it.
      const usage = mapValues(expertTensors, (_, name) =>
        float32([(data.size * expertUses[Number(parseExpertIndex(name))]) / expertUses[0]]),
      );
      return { ...result, usage };
    },

    async assess(compute, weights, data) {
      const scorePrompts = await createScorer(compute, weights);
      const recommend = async (prompts: readonly RecommendationPrompt[]) => {
        const outputs = await scorePrompts(prompts);
        for (const [row, { history }] of prompts.entries())
          for (const item of history) outputs[row].scores[item] = -Infinity;
        return outputs;
      };
      return evaluateFairness(template, recommend, impressions.indexDataset(data).test, items.length);
    },

    async rank(compute, weights, { queries, top }) {
      const records = filterByKind('impression', queries);
      const prompts = records.map((record) => ({
        history: impressions.toItemIndices(record.history),
        profile: template.readProfile(record),
      }));
      const scorePrompts = await createScorer(compute, weights);
      return (await scorePrompts(prompts)).map(({ scores }, row) => {
        const candidates = [...new Set(impressions.resolveCandidates(records[row]))];
        const candidateScores = candidates.map((item) => scores[item]);
        return topKIndices(candidateScores, top).map((i) => ({
          id: items[candidates[i]].id,
          score: candidateScores[i],
        }));
      });
    },
  };
}

export default defineRanker({
  name: 'fair-moe',
  options: fairMoeSchema,
  reads: ['impression'],
  needs: ['catalogue', 'base'],
  training: { batchSize: 16, optimizer: { name: 'adamw', lr: 1e-3 } },
  baseOptions: ({ layers, width, heads, history }) => ({ layers, width, heads, history }),
  build,
});
