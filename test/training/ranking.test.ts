import { describe, expect, test } from 'vitest';
import { createRankingDataset } from '../../datasets/ranking/dataset.js';
import { defineMethod, records, task, z } from '../../methods/index.js';
import { federatedKMeans } from '../../methods/toolkit/federated-k-means.js';
import { divideRowsByUsage, weightRowsByUsage } from '../../methods/toolkit/ranking-averaging.js';
import { kMeansCentres } from '../../models/training/k-means.js';
import { SeededRandom } from '../../shared/random/seeded.js';
import { concatRows, rowViews } from '../../shared/tensor/rows.js';
import { float32 } from '../../shared/tensor/tensor.js';
import { collectTensors } from '../../shared/tensor/tree-codec.js';
import { add } from '../../shared/tensor/weights.js';
import { serveInMemory } from '../support/federation.js';
import { finish } from '../support/methods.js';
import { near, rankers, rankingJob, recordsOf, runOnRankings } from '../support/rankings.js';
import { randomTensor } from '../support/tensors.js';

test('a row that one client uses is not diluted, and one that none uses stays', () => {
  const buildReply = (delta, uses) => {
    const usage = { rows: float32(uses) };
    return { usage, delta: weightRowsByUsage({ rows: float32(delta, [3, 1]) }, usage) };
  };
  const a = buildReply([4, 1, 9], [5, 1, 0]);
  const b = buildReply([0, 5, 9], [0, 3, 0]);
  expect([...divideRowsByUsage(add(a.delta, b.delta), add(a.usage, b.usage)).rows.data]).toEqual([4, 4, 0]);
});

describe('federated k-means', () => {
  const points = { a: randomTensor([40, 3], 'a'), b: randomTensor([25, 3], 'b'), c: randomTensor([4, 3], 'c') };
  const start = randomTensor([3, 3], 'start');
  const clustering = (first) =>
    defineMethod({
      name: 'clustering',
      version: 1,
      summary: 'Clusters.',
      trains: 'ranking',
      options: z.strictObject({}),
      create({ job }) {
        const { task, run } = federatedKMeans(job, first.shape, {}, async (_, { id }) => rowViews(points[id]));
        return {
          tasks: [task],
          initial: () => ({}),
          round: async (_, all) => ({ centres: await run(all, first, {}, 12) }),
          model: (state) => state,
        };
      },
    });
  const run = (first, job) =>
    runOnRankings({ name: 'clustering' }, { definition: clustering(first), count: 3, rounds: 1, ...job });

  test('under secure aggregation equals k-means in one place', async () => {
    const all = rowViews(concatRows(Object.values(points)));
    const first = float32(
      new SeededRandom(1).sample(all, 3).flatMap((point) => [...point]),
      [3, 3],
    );
    const { model } = await run(first, { privacy: { secureAggregation: true } });
    expect([...model.centres.data]).toEqual(near(kMeansCentres(all, 3, new SeededRandom(1)).flat()));
  });

  test('otherwise sends no sum of a few points', async () => {
    const counts = (await run(start)).traffic.flatMap(({ up }) => [...(up?.values?.around.counts.data ?? [])]);
    expect(counts.length).toEqual(3 * 3 * 12);
    expect(Math.min(...counts.filter(Boolean))).toBeGreaterThanOrEqual(5);
  });

  test("can move ELStar's prototypes to what is clicked", async () => {
    const poolAfter = async (clusterPasses) => {
      const job = { rounds: 1, count: 3, privacy: { secureAggregation: true }, train: { optimizer: { lr: 1e-12 } } };
      return (await runOnRankings({ name: 'elstar', clusterPasses }, job)).model['pool.weight'];
    };
    const plain = await poolAfter(0);
    const moved = await poolAfter(2);
    expect(moved.data[0]).not.toBeCloseTo(plain.data[0], 4);
    expect(rowViews(moved).map((row) => Math.hypot(...row))).toEqual(near([1, 1, 1]));
  });
});

/**
 * Names everything in the replies that is not a change to the model's tensors, their usage, or a number. The test
 * records' prices and times are above 987000, so such a number counts as a leak too.
 */
function listLeakedFields({ traffic, instance }) {
  const replies = traffic.flatMap(({ up }) => up ?? []);
  const foreign = Object.keys(collectTensors(replies)).filter(
    (path) => !(path.replace(/^\d+\/values\/(delta|usage)\//, '') in instance.model.tensors),
  );
  const others = replies.flatMap(({ values }) =>
    Object.entries(values).filter(([name]) => !['delta', 'usage'].includes(name)),
  );
  return [...foreign, ...others.flatMap(([name, value]) => (typeof value === 'number' && value < 987000 ? [] : name))];
}

// UnpairGR also sends IDs, and has a test of its own.
describe.each(Object.keys(rankers).filter((name) => name !== 'unpair-gr'))('%s', (name) => {
  test('sends only changes to its weights and sums, and fetches only whole assets', async () => {
    const rounds = name === 'lasar' ? 3 : 2;
    const run = await runOnRankings({ name }, { rounds });
    expect(run.traffic.filter(({ up }) => up?.values?.delta)).toHaveLength(2 * rounds);
    expect(listLeakedFields(run)).toEqual([]);
    expect(JSON.stringify(run.traffic)).not.toContain('secret');
    const warned = run.events.some(({ message }) => message?.includes('byUsage'));
    expect(warned).toBe(['t-mkr', 'fair-moe'].includes(name));
  });
});

test('that check catches a method that sends its records', async () => {
  const tell = task({
    name: 'tell',
    request: {},
    reply: { users: records(z.array(z.string())) },
    run: async (_, { data }) => ({ reply: { users: data.train.all.map(({ user }) => user) } }),
  });
  const create = () => ({
    tasks: [tell],
    initial: () => ({}),
    round: (_, all) => all.collect(tell, {}).then(() => ({})),
  });
  const definition = defineMethod({
    name: 'telling',
    version: 1,
    summary: '',
    trains: 'ranking',
    options: z.strictObject({}),
    create,
  });
  const run = await runOnRankings({ name: 'telling' }, { definition, rounds: 1 });
  expect(listLeakedFields(run)).toEqual(['users', 'users']);
  expect(JSON.stringify(run.traffic)).toContain('secret');
});

test('with byUsage off no usage leaves, and the result is that of FedAvg', async () => {
  const [plain, fedavg] = await Promise.all(
    [{ name: 't-mkr', byUsage: false }, { name: 'fedavg' }].map((method) =>
      runOnRankings(method, { ranker: 't-mkr', rounds: 1 }),
    ),
  );
  expect(Object.keys(collectTensors(plain.traffic)).filter((path) => path.includes('usage'))).toEqual([]);
  expect(plain.model).toEqual(fedavg.model);
});

test('a run goes on from a saved model, which brings its catalogue and base', async () => {
  const first = await runOnRankings({ name: 'fair-moe' }, { rounds: 1 });
  const model = { ...rankers['fair-moe'].job.model, pretrain: undefined, from: first.out };
  const second = await runOnRankings(
    { name: 'fair-moe' },
    { rounds: 1, model, public: undefined, train: { optimizer: { lr: 1e-12 } } },
  );
  expect(first.instance.model.provisions.catalogue.items).toHaveLength(14);
  expect(second.instance.model.provisions.catalogue.items).toHaveLength(14);
  expect(second.metrics.ndcg10).toBeCloseTo(first.metrics.ndcg10, 6);
});

describe('a model with stages', () => {
  test('gets the weights with which each earlier one ended, while it needs them', async () => {
    const { traffic } = await runOnRankings({ name: 'lasar' }, { rounds: 4, count: 1 });
    const sent = traffic.filter(({ down }) => down?.pinned).map(({ down }) => down);
    const name = 'transformer.wte.weight';
    /** The round that started from the same weights as this reference model, if the request has one. */
    const findRound = (reference) =>
      reference && 1 + sent.findIndex(({ weights }) => String(weights[name].data) === String(reference.data));
    const requests = sent.map(({ weights, pinned }) => ({
      stage: weights.stage.data[0],
      plain: findRound(pinned[`plain.${name}`]),
      latent: findRound(pinned[`latent.${name}`]),
    }));
    expect(requests).toEqual([
      { stage: 0 },
      { stage: 1, plain: 2 },
      { stage: 2, plain: 2, latent: 3 },
      { stage: 2, plain: 2, latent: 3 },
    ]);
  });

  test('passes through them alike under local, central and its own method', async () => {
    const job = { ranker: 'realign', rounds: 3, count: 1, train: { optimizer: { name: 'sgd', momentum: 0, lr: 0.1 } } };
    const [own, central, local] = await Promise.all(
      ['realign', 'central', 'local'].map((name) => runOnRankings({ name }, job)),
    );
    const readBiases = (weights) => [...weights['fc2.bias'].data];
    expect(readBiases(central.model)).toEqual(near(readBiases(own.model)));
    expect(readBiases(local.kept[0].weights)).toEqual(near(readBiases(own.model)));
    expect(local.kept[0].weights.stage.data[0]).toBe(1);
  });

  test('warns if the run is too short for them', async () => {
    const { events } = await runOnRankings({ name: 'realign' }, { rounds: 1 });
    expect(events.filter(({ event }) => event === 'warning')).toMatchObject([
      { message: expect.stringContaining('stage "policy"') },
    ]);
  });
});

test("under local training, a group's ranking model is scored as the job's is", async () => {
  const scoreAlone = async (group) => {
    const job = { ...rankingJob('elstar', 1), method: 'local', rounds: 1 };
    const clients = group ? { groups: [{ name: group }], quorum: 1 } : job.clients;
    const train = createRankingDataset('the records', recordsOf(rankers.elstar.own('a')));
    return (await finish(await serveInMemory({ ...job, clients }), { a: { data: { train }, group } })).metrics;
  };
  expect(await scoreAlone('shops')).toMatchObject(await scoreAlone());
});

test.each([
  [{ name: 'elstar' }, { model: 't-mkr' }, 'needs the model "elstar"'],
  [{ name: 'scaffold' }, {}, 'needs a classifier, not a ranking model'],
  [{ name: 'fedavg', explore: true }, {}, 'a ranking has none'],
  [{ name: 'elstar' }, { public: undefined }, 'public: it must name the catalogue'],
  [{ name: 'fair-moe' }, { model: 'fair-moe' }, 'Give it pretrain, or from'],
  [{ name: 'fedavg' }, { ranker: 'lasar' }, 'keeps no weights of earlier stages'],
  [{ name: 'local' }, { ranker: 'unpair-gr' }, 'only "unpair-gr" can train this model'],
  [{ name: 'lasar' }, { model: { encoder: 'hashed', levels: 1, codes: 4 } }, 'too few for 14 items'],
  [{ name: 'unpair-gr' }, { model: {} }, 'it takes two views'],
  [{ name: 't-mkr', byUsage: true }, { compression: 'int8' }, 'would spoil'],
])('%j with %j is refused', async (method, job, reason) => {
  await expect(runOnRankings(method, job)).rejects.toThrow(reason);
});
