import { mkdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect } from 'vitest';
import { toJsonLines } from '../../datasets/formats/json.js';
import { buildCatalogue } from '../../datasets/ranking/catalogue.js';
import { createRankingDataset, toRankingExamples } from '../../datasets/ranking/dataset.js';
import { loadRankingDataset } from '../../datasets/ranking/node/load.js';
import { parseRankingRecord } from '../../datasets/ranking/records.js';
import { loadRankerAssets } from '../../domains/ranking/assets.js';
import { resolveJob } from '../../jobs/resolve.js';
import { buildRanker, initRankerWeights } from '../../models/ranking/build-ranker.js';
import { range } from '../../shared/math.js';
import { SeededRandom } from '../../shared/random/seeded.js';
import { engineOf } from './engines.js';
import { serveInMemory } from './federation.js';
import { scratch } from './files.js';
import { finish } from './methods.js';

// A few records of each kind. Whatever is a client's own has "secret" in it.

export const items = range(14).map((i) => ({
  id: `item${i}`,
  title: `word${i % 3} thing${i}`,
  category: `kind${i % 3}`,
}));
const splitAt = (i) => (i < 6 ? 'train' : 'test');

export function impressions(mark) {
  const random = new SeededRandom(mark);
  return range(8).map((i) => {
    const [clicked, ...history] = random.sample(items, 1 + (i % 5)).map(({ id }) => id);
    const attributes = { gender: 'fm'[i % 2], age: ['young', 'old', 'older'][i % 3] };
    return { user: `secret-${mark}${i >> 1}`, attributes, history, clicked, split: splitAt(i) };
  });
}

export const papers = (mark) =>
  range(8).flatMap((i) => [
    {
      id: `secret-${mark}${i}`,
      title: `On ${mark}${i}`,
      text: `We keep secret${i % 3}. We use tool${i % 4}. It works.`,
    },
    { question: `is secret${i % 3} tool${i % 4} ${mark}${i}`, relevant: `secret-${mark}${i}`, split: splitAt(i) },
    { paper: `secret-${mark}${i}`, relevant: `secret-${mark}${(i + 4) % 8}`, facet: 'method', split: splitAt(i) },
  ]);

export function facts(mark) {
  const random = new SeededRandom(mark);
  return range(20).map((i) => {
    const [subject, object] = random.sample(items, 2).map(({ id }) => id);
    return {
      subject,
      relation: ['meets', 'pays'][i % 2],
      object,
      time: 987001 + (i >> 2),
      split: i < 16 ? 'train' : 'test',
    };
  });
}

/** Each shop lists every item, with one view or both. Their features all lie between 98.7 and 98.8. */
export function listings(mark) {
  const random = new SeededRandom(mark, 'views');
  const features = (width) =>
    range(width).map(() => (random.uniform() < 0.5 ? -1 : 1) * (98.7 + random.uniform() / 10));
  return items.map(({ id, title }, i) => ({
    item: id,
    views: { text: i % 3 === 1 ? null : `secret ${title}`, image: i % 3 === 2 ? null : features(5) },
  }));
}

const COLORS = ['red', 'blue', 'green'];

export const searches = (mark) => [
  ...items.map(({ id, title }, i) => ({
    product: id,
    title: `${COLORS[i % 3]} ${title} secret`,
    price: 987000 + 10 * i,
  })),
  ...range(8).map((i) => ({
    question: `secret ${mark} ${COLORS[i % 3]} word${i % 2} under $987060`,
    relevant: { [`item${i}`]: 3, [`item${i + 3}`]: 2, [`item${i + 5}`]: 0 },
    split: splitAt(i),
  })),
];

export const posts = (mark) =>
  range(8).map((i) => ({
    author: `secret-${mark}${i >> 1}`,
    post: `My secret is ${['triage', 'plating'][i % 2]} in Graz.`,
    ...(i < 4
      ? { intent: 'social', cues: [{ start: 13, end: 19, attribute: 'occupation' }] }
      : { profile: { occupation: 'plating' } }),
    split: splitAt(i),
  }));

export const inquiries = (mark) => [
  { id: `secret-${mark}`, title: 'Secret report', text: 'The secret is 42. '.repeat(9) },
  ...range(8).map((i) => ({
    question: `${['Count', 'Name'][i % 2]} secret ${i}`,
    scores: { rag: i % 2, lc: 1 },
    split: splitAt(i),
  })),
];

export const recordsOf = (values) => values.map((value, i) => parseRankingRecord(value, `line ${i + 1}`));

const folderOf = (records) => scratch({ 'items.jsonl': toJsonLines(items), 'train.jsonl': toJsonLines(records) });
const shops = folderOf(impressions('public'));
const events = folderOf(facts('public'));

const writer = { encoder: 'hashed', levels: 2, codes: 5, layers: 1, width: 8, heads: 2, beams: 4 };

export const rankers = {
  elstar: {
    own: impressions,
    job: {
      public: shops,
      model: { name: 'elstar', encoder: 'hashed', width: 8, prototypes: 3, longTerm: 3, shortTerm: 2 },
    },
  },
  unifar: { own: papers, job: { model: { name: 'unifar', encoder: 'hashed' } } },
  't-mkr': { own: facts, job: { public: events, model: { name: 't-mkr', width: 4, window: 1 } } },
  'fair-moe': {
    own: impressions,
    job: {
      public: shops,
      model: {
        name: 'fair-moe',
        layers: 1,
        width: 8,
        heads: 2,
        history: 2,
        pretrain: { path: shops, steps: 20, lr: 0.03 },
      },
    },
  },
  'unpair-gr': {
    own: (mark) => [...impressions(mark), ...listings(mark)],
    job: {
      public: shops,
      model: {
        name: 'unpair-gr',
        ...writer,
        history: 2,
        views: { text: 'text', image: 5 },
        tokenizer: { width: 4, layers: 1 },
      },
    },
  },
  lasar: {
    own: impressions,
    job: {
      public: shops,
      model: {
        name: 'lasar',
        ...writer,
        history: 2,
        maxDepth: 2,
        groupSize: 4,
        stages: { plain: 1, latent: 1 },
        rates: { latent: 1, policy: 1 },
      },
    },
  },
  'intent-anony': { own: posts, job: { model: { name: 'intent-anony', encoder: 'hashed' } } },
  'pre-route': { own: inquiries, job: { model: { name: 'pre-route', layers: 1, width: 8, heads: 2 } } },
  calir: {
    own: searches,
    job: { public: shops, model: { name: 'calir', ...writer, branches: [2], categories: 2, tokenizerSteps: 4 } },
  },
  realign: {
    own: searches,
    job: { model: { name: 'realign', encoder: 'hashed', pool: 6, groupSize: 4, warmRounds: 1, policyRate: 1 } },
  },
};

export const rankingJob = (name, count) => ({
  rounds: 2,
  clients: { count, quorum: count },
  train: { batchSize: 8, optimizer: { name: 'sgd', lr: 0.05 } },
  ...rankers[name].job,
});

/** Runs a method on a tiny ranking model through the real protocol. One that takes any model gets ELStar. It goes on `after` an earlier run. */
export async function runOnRankings(method, { count = 2, backend = 'cpu', definition, ranker, after, ...job } = {}) {
  const name = ranker ?? (method.name in rankers ? method.name : 'elstar');
  const server = await serveInMemory(
    { ...rankingJob(name, count), method, ...job },
    { backend, method: definition, out: after?.out, homes: after?.homes },
  );
  const dataOf = (id) => ({ train: createRankingDataset('the records', recordsOf(rankers[name].own(id))) });
  const result = await finish(
    server,
    Object.fromEntries([...'abc'].slice(0, count).map((id) => [id, { data: dataOf(id) }])),
  );
  await server.close();
  return {
    ...result,
    events: server.events,
    out: server.out,
    homes: server.homes,
    modelPath: join(server.out, 'model.safetensors'),
  };
}

/** A model with no federation around it, at its starting weights. */
export async function rankerOf(name, options = {}, { backend = 'cpu', ...provisions } = {}) {
  const { job, ranker } = await resolveJob({ method: name, model: { ...rankers[name].job.model, ...options } });
  const records = recordsOf(rankers[name].own('a'));
  const engine = await engineOf(backend);
  const supplies = await loadRankerAssets(
    { catalogue: buildCatalogue({ items }, records), encoder: { name: 'hashed', width: 12 }, ...provisions },
    {},
  );
  if (ranker.buildBase)
    supplies.base = await engine.scope((compute) =>
      ranker.buildBase(job.model, supplies, { compute, random: new SeededRandom(1) }),
    );
  const model = buildRanker(ranker, job.model, supplies);
  const weights = await initRankerWeights(job, model);
  return {
    model,
    weights,
    supplies,
    options: job.model,
    settings: job.train,
    data: toRankingExamples(createRankingDataset('the records', records), false),
    within: (work) => engine.scope(work),
    rank: (queries, context = [], given = weights) =>
      engine.scope((compute) =>
        model.rank(compute, given, { queries: recordsOf(queries), context: recordsOf(context), top: 100 }),
      ),
  };
}

/** Runs `body` once, on inputs of these types. */
export const computed = async (variables, inputs, body, { types = inputs, backend = 'cpu' } = {}) =>
  (await engineOf(backend)).scope(async (compute) => (await compute.load(variables)).step(types, body)(inputs));

export const near = (value, digits = 5) =>
  Array.isArray(value) ? value.map((each) => near(each, digits)) : expect.closeTo(value, digits);

export async function readLayout(files) {
  const folder = scratch();
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), content);
  }
  return (await loadRankingDataset({ path: folder })).train;
}
