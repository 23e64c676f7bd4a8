import { Tallies } from '../../datasets/ranking/metrics.js';
import type { Compute } from '../../kernels/engine.js';
import type { ParameterSpecs } from '../../models/layer.js';
import { inputError } from '../../shared/errors.js';
import { mean } from '../../shared/records.js';
import { type Tensors, withData } from '../../shared/tensor.js';
import { Recommender } from '../generative/recommender.js';
import { arbitraryTable, IdTable, idShapeOf, NO_CODE } from '../generative/table.js';
import type { Behaviour, RankerDefinition, Supplies } from '../ranking/ranker.js';
import { Runner } from '../ranking/steps.js';
import { needsTokenizer, type Options } from './options.js';
import { Stock, viewsOf } from './stock.js';

export interface UnpairGr extends Behaviour {
  /** All but the tokenizer's. */
  readonly recommending: ParameterSpecs;
  readonly stock?: Stock;
}

export const hasIds = ({ ids }: Tensors) => ids.data.some((code) => code !== NO_CODE);

function build(options: Options, { catalogue, text }: Supplies): UnpairGr {
  const { length: items } = catalogue.items;
  const shape = idShapeOf(options, catalogue.items.length);
  const recommender = new Recommender(options, catalogue, shape);
  const stock = needsTokenizer(options) ? new Stock(options, catalogue, recommender.choices, text) : undefined;
  const recommending: ParameterSpecs = {
    ...recommender.writer.decoder.tensors,
    ids: { dtype: 'int32', shape: [items, shape.levels], role: 'frozen', initial: () => NO_CODE },
  };
  const runner = new Runner();
  const serve = async (compute: Compute, weights: Tensors) => ({
    run: runner.on(await compute.load(weights)),
    table: IdTable.of(weights.ids),
  });

  return {
    stock,
    recommending,
    tensors: { ...recommending, ...stock?.tokenizer.tensors },
    tallies: [...Recommender.tallies, 'agreement', 'shuffledAgreement'],
    errors: ['hr10', 'ndcg10', 'agreement'],
    check(data) {
      if (data.size) recommender.choices.in(data);
      stock?.in(data);
    },
    start: async (drawn, random) =>
      stock ? drawn : { ...drawn, ids: withData(drawn.ids, arbitraryTable(items, shape, random).data) },

    fit(compute, data, session) {
      const table = IdTable.of(session.weights.ids);
      return recommender.fit(compute, recommending, session, recommender.runsIn(data, table), (run) =>
        run.map((item) => table.ids[item]),
      );
    },

    async assess(compute, weights, data) {
      const tallies = new Tallies();
      const { firstCodes = [] } = (await stock?.describe(compute, weights, data, stock.in(data).heldOut)) ?? {};
      for (const [row, [first, second]] of firstCodes.entries()) {
        const shuffledAgreement = mean(firstCodes.toSpliced(row, 1).map(([, other]) => Number(first === other)));
        tallies.add({ agreement: Number(first === second), shuffledAgreement });
      }
      return hasIds(weights) ? recommender.assess(await serve(compute, weights), data, tallies) : tallies;
    },

    async rank(compute, weights, { queries, top }) {
      if (!hasIds(weights))
        throw inputError('The model has no semantic IDs yet: its run ended while the tokenizer was training.');
      return recommender.rank(await serve(compute, weights), queries, top);
    },
  };
}

export default {
  reads: ['impression', 'listing'],
  needs: ['catalogue'],
  readsText: (options, catalogue) =>
    needsTokenizer(options) && viewsOf(options, catalogue).some(([, size]) => size === 'text'),
  exclusive: true,
  training: { batchSize: 64, clipNorm: 1, optimizer: { name: 'adamw', lr: 3e-3 } },
  build,
} satisfies RankerDefinition<Options>;
