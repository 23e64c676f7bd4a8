import * as z from 'zod';
import {
  assignIds,
  buildBatches,
  type IdProposal,
  Learner,
  MAX_FALLBACK_CODES,
  optimizerSchema,
  proposeId,
  selectRows,
  splitCodebooks,
} from '../../../models/index.js';
import type { ItemFeatures } from '../../../models/ranking/unpair-gr/item-features.js';
import type { UnpairGrOptions } from '../../../models/ranking/unpair-gr/options.js';
import { CODEBOOKS, TOKENIZER } from '../../../models/ranking/unpair-gr/tokenizer.js';
import {
  add,
  argmax,
  type Client,
  divideRowsByUsage,
  type Federation,
  float32,
  type HostTensor,
  mapValues,
  mean,
  metric,
  number,
  pickBy,
  type Ranking,
  range,
  records,
  rowViews,
  type SeededRandom,
  SettingError,
  type Setup,
  subtract,
  type Tensors,
  task,
  tensors,
  total,
  weightRowsByUsage,
  withData,
} from '../../index.js';

export const tokenizerTrainingSchema = z.strictObject({
  rounds: z.int().min(0).max(1e6).default(5),
  epochs: z.int().positive().default(4),
  batchSize: z.int().positive().default(128),
  lr: z.number().positive().max(1e6).default(2e-3),
  /** Iterations of federated k-means for each level, before the first round trains. */
  clusterPasses: z.int().min(0).max(100).default(10),
});

/** For each code: its fraction of all soft assignments (`pooled`), and the rounds since it was last used (`idle`). */
export interface CodeUsage {
  readonly items: number;
  readonly pooled: HostTensor;
  readonly idle: readonly number[];
}

const MAX_IDLE_ROUNDS = 3;
const RESET_NOISE = 0.05;

/** Replaces each long-unused code by a noisy copy of its level's most used one. A client's vector would leak its data. */
export function resetDeadCodes(
  codebooks: HostTensor,
  counts: ArrayLike<number>,
  previousIdle: readonly number[],
  codes: number,
  random: SeededRandom,
) {
  const next = withData(codebooks, codebooks.data.slice());
  const rows = rowViews(next);
  const idle = previousIdle.map((rounds, code) => {
    if (counts[code] > 0) return 0;
    if (rounds + 1 < MAX_IDLE_ROUNDS) return rounds + 1;
    const levelStart = code - (code % codes);
    const busiest = rows[levelStart + argmax(range(codes).map((i) => counts[levelStart + i]))];
    const deviation = (RESET_NOISE * Math.hypot(...busiest)) / Math.sqrt(busiest.length);
    rows[code].set(busiest.map((value) => value + deviation * random.normal()));
    return 0;
  });
  return { codebooks: next, idle };
}

/** The rounds that train the tokenizer, and the clients' proposals from which the server builds the table of IDs. */
export function tokenizerTraining(
  { model }: Setup<unknown, Ranking>,
  itemFeatures: ItemFeatures,
  { epochs, batchSize, lr }: z.output<typeof tokenizerTrainingSchema>,
) {
  const { levels, codes } = model.options as UnpairGrOptions;
  const { tokenizer } = itemFeatures;
  const weightsField = tensors(tokenizer.tensors);
  const perCodeSpec = { dtype: 'float32', shape: [levels * codes] } as const;
  const usageSpecs = mapValues(tokenizer.tensors, (_, name) =>
    name === CODEBOOKS ? perCodeSpec : { ...perCodeSpec, shape: [1] },
  );
  const settings = { epochs, batchSize, clipNorm: 1, optimizer: optimizerSchema.parse({ name: 'adamw', lr }) };

  const train = task({
    name: 'tokenize',
    request: { weights: weightsField, usage: tensors({ pooled: perCodeSpec }), items: number({ min: 0 }) },
    reply: {
      delta: weightsField,
      usage: tensors(usageSpecs),
      use: tensors({ counts: perCodeSpec, soft: perCodeSpec }),
      loss: metric(),
    },
    async run({ weights, usage: { pooled }, items }, { compute, data, random }: Client<unknown, Ranking>) {
      const { all, trainingRows } = itemFeatures.indexDataset(data.train);
      const columns = await itemFeatures.buildColumns(data.train);
      const fitOptions = {
        weights,
        settings,
        random,
        constants: { pooled, share: float32([Math.min(1, trainingRows.length / Math.max(1, items))], []) },
      };
      const learner = await Learner.load(compute, tokenizer.tensors, fitOptions);
      const trained = await learner.train({
        batches: buildBatches(trainingRows, fitOptions, (rows) => selectRows(columns, rows)),
        loss: (batch, pass) => tokenizer.loss(batch, pass),
        cacheKey: tokenizer,
      });

      const { counts, soft } = await itemFeatures.encodeItems(compute, trained.weights, data.train, trainingRows);
      // A view's own layers are averaged over the clients that have it.
      const rowsUsingTensor = (name: string) =>
        trainingRows.filter((row) =>
          range(2).every((view) => all[row].views[view] || !name.startsWith(`${TOKENIZER}.view${view}.`)),
        );
      const usage = mapValues(usageSpecs, (_, name) =>
        float32(
          name === CODEBOOKS
            ? counts.map((count) => count + Math.sign(trainingRows.length))
            : [rowsUsingTensor(name).length],
        ),
      );
      const delta = weightRowsByUsage(subtract(trained.weights, weights), usage);
      return {
        reply: {
          delta,
          usage,
          use: { counts: float32(counts), soft: float32(soft) },
          loss: trained.loss * trainingRows.length,
        },
      };
    },
  });

  const idProposalSchema = z.strictObject({
    item: z.int().min(0).lt(model.provisions.catalogue.items.length),
    nearest: z.array(z.array(z.int().min(0).lt(codes)).min(1).max(MAX_FALLBACK_CODES)).length(levels),
    distance: z.number().min(0),
  });
  const proposeIdsTask = task({
    name: 'claim',
    request: { weights: weightsField },
    reply: {
      claims: records(z.array(idProposalSchema), {
        maxBytes: model.provisions.catalogue.items.length * (100 + 8 * MAX_FALLBACK_CODES * levels),
      }),
    },
    async run({ weights }, { compute, data }: Client<unknown, Ranking>) {
      const { all } = itemFeatures.indexDataset(data.train);
      const levelCodebooks = splitCodebooks(weights[CODEBOOKS], codes);
      const { vectors } = await itemFeatures.encodeItems(compute, weights, data.train, range(all.length));
      return {
        reply: {
          claims: all.map(({ item }, row) => proposeId(item, vectors[row], levelCodebooks)) as z.output<
            typeof idProposalSchema
          >[],
        },
      };
    },
  });

  const pickWeights = (weights: Tensors) => pickBy(weights, (_, name) => name in tokenizer.tensors);
  return {
    tasks: [train, proposeIdsTask],
    pickWeights,
    initialCodeUsage: (items: number): CodeUsage => ({
      items,
      pooled: float32(range(levels * codes).fill(1 / codes)),
      idle: range(levels * codes).fill(0),
    }),

    async round(federation: Federation<Ranking>, previousWeights: Tensors, codeUsage: CodeUsage) {
      const { delta, usage, use, loss } = await federation.sum(train, {
        weights: pickWeights(previousWeights),
        usage: { pooled: codeUsage.pooled },
        items: codeUsage.items,
      });
      const items = total([...use.counts.data]) / levels;
      if (items === 0) throw new SettingError(['data'], 'no client has a listing that the tokenizer can learn from.');
      const weights = add(previousWeights, divideRowsByUsage(delta, usage));
      const { codebooks, idle } = resetDeadCodes(
        weights[CODEBOOKS],
        use.counts.data,
        codeUsage.idle,
        codes,
        federation.random.fork('revival'),
      );
      const usedFractions = range(levels).map((level) =>
        mean(range(codes).map((code) => Math.sign(use.counts.data[level * codes + code]))),
      );
      federation.report({ trainLoss: loss / items, codesUsed: Math.min(...usedFractions) });
      const pooled = float32(use.soft.data.map((sum) => sum / items));
      return { weights: { ...weights, [CODEBOOKS]: codebooks }, census: { items, pooled, idle } };
    },

    /** Adds the items of these clients to the table. An ID that has been given never changes. */
    async assignNewIds(federation: Federation<Ranking>, weights: Tensors, among: readonly string[]): Promise<Tensors> {
      const proposals: IdProposal[][] = [];
      for await (const { values } of await federation.collect(
        proposeIdsTask,
        { weights: pickWeights(weights) },
        { among },
      ))
        proposals.push(values.claims);
      return { ...weights, ids: assignIds(weights.ids, proposals.flat(), codes) };
    },
  };
}
