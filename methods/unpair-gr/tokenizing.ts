import * as z from 'zod';
import { bestOf } from '../../datasets/ranking/metrics.js';
import { optimizerSchema } from '../../models/optimizers.js';
import { metric, number, records, tensors } from '../../shared/fields.js';
import type { SeededRandom } from '../../shared/random.js';
import { mapValues, mean, pickBy, range, total } from '../../shared/records.js';
import { SettingError } from '../../shared/settings.js';
import { float32, type HostTensor, type Tensors, withData } from '../../shared/tensor.js';
import { eachRow } from '../../shared/tensor-rows.js';
import { add, subtract } from '../../shared/weights.js';
import { rowsOf } from '../common/steps.js';
import { batchesFor, Learner } from '../common/training.js';
import { type Client, type Federation, type Ranking, type Setup, task } from '../contract.js';
import { claimOf, FALLBACKS, levelsIn } from '../generative/codebooks.js';
import { type Claim, withClaims } from '../generative/table.js';
import { divideRows, weighRows } from '../ranking/averaged.js';
import type { Options } from './options.js';
import type { Stock } from './stock.js';
import { CODEBOOKS, TOKENIZER } from './tokenizer.js';

export const tokenizingSchema = z.strictObject({
  rounds: z.int().min(0).max(1e6).default(5),
  epochs: z.int().positive().default(4),
  batchSize: z.int().positive().default(128),
  lr: z.number().positive().max(1e6).default(2e-3),
  /** Of k-means, for each level, before the first round trains. */
  clusterPasses: z.int().min(0).max(100).default(10),
});

/** What the server knows of the codes. For each: its share of the soft assignments, and the rounds since it was last used. */
export interface Census {
  readonly items: number;
  readonly pooled: HostTensor;
  readonly idle: readonly number[];
}

const [MAX_IDLE, NOISE] = [3, 0.05];

/** A code that has lain idle becomes a noisy copy of its level's busiest, and so never a client's vector. */
export function revived(
  codebooks: HostTensor,
  counts: ArrayLike<number>,
  before: readonly number[],
  codes: number,
  random: SeededRandom,
) {
  const next = withData(codebooks, codebooks.data.slice());
  const rows = eachRow(next);
  const idle = before.map((rounds, code) => {
    if (counts[code] > 0) return 0;
    if (rounds + 1 < MAX_IDLE) return rounds + 1;
    const first = code - (code % codes);
    const busiest = rows[first + bestOf(range(codes).map((i) => counts[first + i]))];
    const spread = (NOISE * Math.hypot(...busiest)) / Math.sqrt(busiest.length);
    rows[code].set(busiest.map((value) => value + spread * random.normal()));
    return 0;
  });
  return { codebooks: next, idle };
}

/** The rounds that train the tokenizer, and the claims from which the server makes the table of IDs. */
export function tokenizing(
  { model }: Setup<unknown, Ranking>,
  stock: Stock,
  { epochs, batchSize, lr }: z.output<typeof tokenizingSchema>,
) {
  const { levels, codes } = model.options as Options;
  const { tokenizer } = stock;
  const weightsField = tensors(tokenizer.tensors);
  const byCode = { dtype: 'float32', shape: [levels * codes] } as const;
  const usageSpecs = mapValues(tokenizer.tensors, (_, name) =>
    name === CODEBOOKS ? byCode : { ...byCode, shape: [1] },
  );
  const settings = { epochs, batchSize, clipNorm: 1, optimizer: optimizerSchema.parse({ name: 'adamw', lr }) };

  const train = task({
    name: 'tokenize',
    request: { weights: weightsField, usage: tensors({ pooled: byCode }), items: number({ min: 0 }) },
    reply: {
      delta: weightsField,
      usage: tensors(usageSpecs),
      use: tensors({ counts: byCode, soft: byCode }),
      loss: metric(),
    },
    async run({ weights, usage: { pooled }, items }, { compute, data, random }: Client<unknown, Ranking>) {
      const { all, learnt } = stock.in(data.train);
      const columns = await stock.columns(data.train);
      const start = {
        weights,
        settings,
        random,
        constants: { pooled, share: float32([Math.min(1, learnt.length / Math.max(1, items))], []) },
      };
      const learner = await Learner.load(compute, tokenizer.tensors, start);
      const step = learner.stepOnRows((batch, pass) => tokenizer.loss(batch, pass), tokenizer);
      for (const rows of batchesFor(learnt.length, start))
        await step(
          rowsOf(
            columns,
            rows.map((row) => learnt[row]),
          ),
        );
      const trained = await learner.result();

      const { counts, soft } = await stock.describe(compute, trained.weights, data.train, learnt);
      // A view's own layers are averaged over the shops that have it.
      const usersOf = (name: string) =>
        learnt.filter((row) =>
          range(2).every((view) => all[row].views[view] || !name.startsWith(`${TOKENIZER}.view${view}.`)),
        );
      const usage = mapValues(usageSpecs, (_, name) =>
        float32(name === CODEBOOKS ? counts.map((count) => count + Math.sign(learnt.length)) : [usersOf(name).length]),
      );
      const delta = weighRows(subtract(trained.weights, weights), usage);
      return {
        reply: {
          delta,
          usage,
          use: { counts: float32(counts), soft: float32(soft) },
          loss: trained.loss * learnt.length,
        },
      };
    },
  });

  const claimSchema = z.strictObject({
    item: z.int().min(0).lt(model.provisions.catalogue.items.length),
    nearest: z.array(z.array(z.int().min(0).lt(codes)).min(1).max(FALLBACKS)).length(levels),
    distance: z.number().min(0),
  });
  const claim = task({
    name: 'claim',
    request: { weights: weightsField },
    reply: {
      claims: records(z.array(claimSchema), {
        maxBytes: model.provisions.catalogue.items.length * (100 + 8 * FALLBACKS * levels),
      }),
    },
    async run({ weights }, { compute, data }: Client<unknown, Ranking>) {
      const { all } = stock.in(data.train);
      const books = levelsIn(weights[CODEBOOKS], codes);
      const { vectors } = await stock.describe(compute, weights, data.train, range(all.length));
      return {
        reply: {
          claims: all.map(({ item }, row) => claimOf(item, vectors[row], books)) as z.output<typeof claimSchema>[],
        },
      };
    },
  });

  const ownIn = (weights: Tensors) => pickBy(weights, (_, name) => name in tokenizer.tensors);
  return {
    tasks: [train, claim],
    ownIn,
    firstCensus: (items: number): Census => ({
      items,
      pooled: float32(range(levels * codes).fill(1 / codes)),
      idle: range(levels * codes).fill(0),
    }),

    async round(federation: Federation<Ranking>, before: Tensors, census: Census) {
      const { delta, usage, use, loss } = await federation.sum(train, {
        weights: ownIn(before),
        usage: { pooled: census.pooled },
        items: census.items,
      });
      const items = total([...use.counts.data]) / levels;
      if (items === 0) throw new SettingError(['data'], 'no client has a listing that the tokenizer can learn from.');
      const weights = add(before, divideRows(delta, usage));
      const { codebooks, idle } = revived(
        weights[CODEBOOKS],
        use.counts.data,
        census.idle,
        codes,
        federation.random.fork('revival'),
      );
      const used = range(levels).map((level) =>
        mean(range(codes).map((code) => Math.sign(use.counts.data[level * codes + code]))),
      );
      federation.report({ trainLoss: loss / items, codesUsed: Math.min(...used) });
      const pooled = float32(use.soft.data.map((sum) => sum / items));
      return { weights: { ...weights, [CODEBOOKS]: codebooks }, census: { items, pooled, idle } };
    },

    /** Adds the items of these shops to the table. An ID that has been given never changes. */
    async publish(federation: Federation<Ranking>, weights: Tensors, among: readonly string[]): Promise<Tensors> {
      const claims: Claim[][] = [];
      for await (const { values } of await federation.collect(claim, { weights: ownIn(weights) }, { among }))
        claims.push(values.claims);
      return { ...weights, ids: withClaims(weights.ids, claims.flat(), codes) };
    },
  };
}
