import { sequentialBatches } from '../../../datasets/batches.js';
import { filterByKind } from '../../../datasets/ranking/records.js';
import type { Compute } from '../../../kernels/engine.js';
import { topKIndices } from '../../../shared/math.js';
import { mapValues, pickBy } from '../../../shared/objects.js';
import { rowViews } from '../../../shared/tensor/rows.js';
import { float32, int32, type Tensors } from '../../../shared/tensor/tensor.js';
import { Pass, trainable } from '../../nn/layer.js';
import { Learner, trainingBatches } from '../../training/learner.js';
import { ImpressionIndex } from '../impression-index.js';
import { Indexer } from '../indexer.js';
import { defineRanker, type LoadedRankerAssets, type RankerModel } from '../ranker.js';
import { parseExpertIndex } from './experts.js';
import { computeFairnessMetrics, evaluateFairness, listFairnessMetrics } from './fairness.js';
import { FairMoeNetwork } from './network.js';
import type { FairMoeOptions } from './options.js';
import { fairMoeSchema } from './options.js';
import { maxStatedAttributes, PromptTemplate, type RecommendationPrompt } from './prompts.js';

const INFERENCE_BATCH_SIZE = 128;

function build(jobOptions: FairMoeOptions, { catalogue, base }: LoadedRankerAssets): RankerModel {
  // The base learns from prompts as they come, with any number of attributes stated.
  const options: FairMoeOptions = base
    ? jobOptions
    : { ...jobOptions, twins: false, attributes: true, curriculum: 'none' };
  const { items } = catalogue;
  const impressions = new ImpressionIndex(catalogue);
  const template = new PromptTemplate(catalogue, options);
  const network = new FairMoeNetwork(options, template, items.length, base !== undefined);
  const frozen = { ...base, ...network.constants };
  const expertTensors = pickBy(trainable(network.tensors), (_, name) => parseExpertIndex(name) !== undefined);

  async function createScorer(compute: Compute, weights: Tensors) {
    const workspace = await compute.load({ ...frozen, ...weights });
    const step = workspace.step(network.inputs.prompts, (batch, trace) => network.forward(batch, new Pass(trace)));
    return async (prompts: readonly RecommendationPrompt[]) => {
      const outputs = [];
      for (const rows of sequentialBatches(prompts.length, INFERENCE_BATCH_SIZE)) {
        const { states, logits } = await step(template.pack(rows.map((row) => prompts[row])));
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
      const step = learner.step(network.inputs.lesson, (batch, pass) => network.loss(batch, pass, options.twins));
      const attributesRandom = random.fork('attributes');
      const twinsRandom = random.fork('twins');
      const userIndexer = new Indexer<string>();
      const expertUses: number[] = [];
      for (const rows of trainingBatches(clicks.length, fitOptions)) {
        const batchClicks = rows.map((row) => clicks[row]);
        const prompts = batchClicks.map(({ record, history }) => ({
          history,
          profile: template.sampleAttributes(
            template.readProfile(record),
            base ? 1 : 0,
            maxAttributes,
            attributesRandom,
          ),
        }));
        const { tokens, on } = template.pack(prompts);
        const twins = template.pack(
          prompts.map((prompt) => ({ ...prompt, profile: template.sampleCounterfactual(prompt.profile, twinsRandom) })),
        ).tokens;
        for (const row of rowViews(on))
          for (const [expert, used] of row.entries()) expertUses[expert] = (expertUses[expert] ?? 0) + used;
        const userIds = int32(batchClicks.map(({ record }) => userIndexer.intern(record.user || record.where)));
        await step({ tokens, on, twins, users: userIds, next: int32(batchClicks.map(({ item }) => item)) });
      }
      // As if it had made one pass, so that an expert which is always on counts as in FedAvg.
      const usage = mapValues(expertTensors, (_, name) =>
        float32([(data.size * expertUses[Number(parseExpertIndex(name))]) / expertUses[0]]),
      );
      return { ...(await learner.result()), usage };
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
      return (await (await createScorer(compute, weights))(prompts)).map(({ scores }, row) => {
        const allowed = [...new Set(impressions.resolveCandidates(records[row]))];
        return topKIndices(
          allowed.map((item) => scores[item]),
          top,
        ).map((i) => ({ id: items[allowed[i]].id, score: scores[allowed[i]] }));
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
