import { bestOf } from '../../datasets/ranking/metrics.js';
import type { Compute } from '../../kernels/engine.js';
import type { Encoder } from '../../models/text/encoder.js';
import type { Tensors } from '../../shared/tensor.js';
import { eachRow } from '../../shared/tensor-rows.js';
import { residualKMeans, tableOf } from '../generative/codebooks.js';
import { Recommender, type Served } from '../generative/recommender.js';
import { arbitraryTable, IdTable, idShapeOf } from '../generative/table.js';
import { CLOSE, OPEN } from '../generative/writer.js';
import type { Behaviour, RankerDefinition, Supplies } from '../ranking/ranker.js';
import { stageIn, stageTensors } from '../ranking/stages.js';
import { Runner } from '../ranking/steps.js';
import type { Options } from './options.js';
import { activeFor, Reasoner } from './reasoner.js';
import { type Click, Teaching } from './teaching.js';

const [PLAIN, LATENT] = [0, 1];

/** Consecutive values that have one key. */
export function runsOf<T>(values: readonly T[], keyOf: (value: T) => unknown): T[][] {
  const runs: T[][] = [];
  for (const [i, value] of values.entries())
    if (i > 0 && keyOf(value) === keyOf(values[i - 1])) runs[runs.length - 1].push(value);
    else runs.push([value]);
  return runs;
}

function build(options: Options, { catalogue, base }: Supplies): Behaviour {
  const { reasoning, maxDepth, stages } = options;
  const { items } = catalogue;
  const shape = idShapeOf(options, items.length);
  const table = IdTable.of((base as Tensors).ids);
  const room = { none: 0, latent: 2 + maxDepth, written: 2 + options.history * shape.levels }[reasoning];
  const recommender = new Recommender(options, catalogue, shape, room);
  const reasoner = new Reasoner(options, recommender);
  const { choices } = recommender;
  const tensors = {
    ...recommender.writer.decoder.tensors,
    ...(reasoning === 'latent' && { ...reasoner.tensors, ...stageTensors }),
  };

  /** One segment for each of the latest runs of items in one category. */
  const segmentsOf = (history: readonly number[]) =>
    runsOf(recommender.latest(history, table), (item) => items[item].category ?? table.ids[item][0]).filter(
      (_, i, { length }) => length - i < maxDepth,
    );
  const teaching = new Teaching(options, { recommender, reasoner, table, tensors }, ({ history, item }: Click) => [
    ...segmentsOf(history),
    [item],
  ]);

  const runner = new Runner();
  async function serve(compute: Compute, weights: Tensors): Promise<Served> {
    const run = runner.on(await compute.load(weights));
    if (reasoning !== 'written' && stageIn(weights) === PLAIN) return { run, table };
    const read: Served['read'] = async (histories) => {
      const { logits, ...prompted } = await run('read', recommender.prompts(histories, table, OPEN), (batch, pass) => {
        const context = recommender.read(batch, pass);
        return reasoning === 'latent' ? { ...context, logits: reasoner.depthLogits(context, pass) } : context;
      });
      const depths = logits
        ? eachRow(logits).map((row) => 1 + bestOf(row))
        : histories.map((history) => segmentsOf(history).flat().length * shape.levels);
      const context = await run('think', { ...prompted, active: activeFor(depths) }, ({ active, ...rest }, pass) =>
        logits ? reasoner.think(rest, active, pass).context : reasoner.write(rest, active, pass),
      );
      return { context, depths };
    };
    return { run, table, read };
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
    tallies: [...Recommender.tallies, 'depth'],
    errors: ['hr10', 'ndcg10'],
    check: (data) => void choices.in(data),

    fit(compute, data, session) {
      const stage = stageIn(session.weights);
      if (stage !== PLAIN)
        return teaching[stage === LATENT ? 'latent' : 'policy'](compute, choices.in(data).clicks, session);
      const coins = session.random.fork('marks');
      const idsOf = (some: readonly number[]) => some.map((item) => table.ids[item]);
      return recommender.fit(compute, tensors, session, recommender.runsIn(data, table), (run) => {
        // Half of the lines have the marks, so that those are trained before the silent steps come between them.
        if (reasoning === 'none' || (reasoning === 'latent' && coins.uniform() < 0.5)) return idsOf(run);
        const written = reasoning === 'written' ? segmentsOf(run.slice(0, -1)).flat() : [];
        return [...idsOf(run.slice(0, -1)), OPEN, ...idsOf(written), CLOSE, ...idsOf(run.slice(-1))];
      });
    },

    assess: async (compute, weights, data) => recommender.assess(await serve(compute, weights), data),
    rank: async (compute, weights, { queries, top }) => recommender.rank(await serve(compute, weights), queries, top),
  };
}

export default {
  reads: ['impression'],
  needs: ['catalogue', 'base'],
  readsText: ({ ids }) => ids === 'learned',
  training: { batchSize: 64, clipNorm: 1, optimizer: { name: 'adamw', lr: 3e-3 } },
  baseOptions: ({ ids, levels, codes }) => ({ ids, levels, codes }),
  async publish(options, { catalogue: { items }, text }, { random }) {
    const shape = idShapeOf(options, items.length);
    if (options.ids === 'atomic' || items.length < 2) return { ids: arbitraryTable(items.length, shape, random) };
    const points = eachRow(await (text as Encoder).pooled(items.map(({ id, title }) => title || id)));
    return { ids: tableOf(points, residualKMeans(points, shape, random), shape) };
  },
  build,
} satisfies RankerDefinition<Options>;
