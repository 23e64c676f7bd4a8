// The jobs that compare-hashes runs: each method on each kind of model that it takes, then features that cut across
// methods. They are written as the release reads them. Every path starts with "./" and names a file of data.mjs.

/** A quorum of everyone makes the result independent of timing. */
const allOf = (count) => ({ count, quorum: count });

/** Three rounds reach the last stage of the methods that train in stages. */
const common = { rounds: 3, clients: allOf(2), train: { batchSize: 8, optimizer: { name: 'sgd', lr: 0.05 } } };

const classifierJob = {
  ...common,
  model: { name: 'cnn', channels: [4], dropout: 0.2 },
  data: { path: './images' },
  train: { batchSize: 8, optimizer: { name: 'sgd', lr: 0.02 } },
};

const tableJob = { ...common, model: { name: 'mlp', hidden: [8] } };

/** For the methods that have a model of their own, and take no training settings. */
const houseStudy = (data, rounds) => ({
  rounds,
  clients: allOf(2),
  data: { path: './houses.csv', minCount: 1, ...data },
});

const gpt = { name: 'gpt', layers: 1, width: 8, heads: 2, context: 24, tokenizer: { alphabet: 'xy?' } };
const rewardModel = { ...gpt, width: 12, reward: true };

const languageJob = {
  ...common,
  model: gpt,
  data: { path: './riddles.jsonl' },
  public: './public-riddles.jsonl',
  verifier: 'pattern',
  server: { model: { ...gpt, width: 16 } },
  models: {
    teacher: { ...gpt, width: 16 },
    auxiliary: { ...gpt, width: 12 },
    reward: { ...rewardModel, pretrain: { path: './preferences.jsonl', steps: 4, batchSize: 4, lr: 0.05 } },
  },
  sampling: { maxTokens: 5 },
  train: { batchSize: 16, optimizer: { name: 'sgd', lr: 0.05 } },
};

/** Agents that start alike have ratios of 1, the very edge of HACPO's band. */
const warmStart = { train: { ...languageJob.train, warmStart: { steps: 1, batchSize: 2, lr: 0.01 } } };

const transformer = { layers: 1, width: 8, heads: 2 };
const generative = { encoder: 'hashed', levels: 2, codes: 5, ...transformer, beams: 4 };
const shop = './public-shop';

const rankers = {
  elstar: {
    path: './impressions.jsonl',
    pool: shop,
    options: { encoder: 'hashed', width: 8, prototypes: 3, longTerm: 3, shortTerm: 2 },
  },
  unifar: { path: './papers.jsonl', options: { encoder: 'hashed' } },
  't-mkr': { path: './facts.jsonl', pool: './public-facts', options: { width: 4, window: 1 } },
  'fair-moe': {
    path: './impressions.jsonl',
    pool: shop,
    options: { ...transformer, history: 2, pretrain: { path: shop, steps: 20, lr: 0.03 } },
  },
  'unpair-gr': {
    path: './listings.jsonl',
    pool: shop,
    options: { ...generative, history: 2, views: { text: 'text', image: 5 }, tokenizer: { width: 4, layers: 1 } },
  },
  lasar: {
    path: './impressions.jsonl',
    pool: shop,
    options: {
      ...generative,
      history: 2,
      maxDepth: 2,
      groupSize: 4,
      stages: { plain: 1, latent: 1 },
      rates: { latent: 1, policy: 1 },
    },
  },
  calir: {
    path: './searches.jsonl',
    pool: shop,
    options: { ...generative, branches: [2], categories: 2, tokenizerSteps: 4 },
  },
  realign: {
    path: './searches.jsonl',
    options: { encoder: 'hashed', pool: 6, groupSize: 4, warmRounds: 1, policyRate: 1 },
  },
  'intent-anony': { path: './posts.jsonl', options: { encoder: 'hashed' } },
  'pre-route': { path: './inquiries.jsonl', options: transformer },
};

function rankingJob(name) {
  const { path, pool, options } = rankers[name];
  return { ...common, model: { name, ...options }, data: { path }, public: pool };
}

/** Few steps of each phase, for the methods whose defaults are many. */
const methodOptions = {
  fedpdm: { denoiser: { hidden: 16, steps: 4, batchSize: 8 }, correction: { steps: 3 }, distillation: { steps: 3 } },
  fedcg: { gan: { hidden: 16, steps: 4, batchSize: 8 }, distillation: { steps: 3 } },
  // With everyone in the buffer, the result does not depend on timing.
  fedbuff: { buffer: 2 },
  sage: { sage: { separator: 'y', close: '?' } },
  'epistemic-exploration': { explore: { prompts: false, groups: 12 } },
  'unpair-gr': { tokenizer: { rounds: 1, epochs: 2, clusterPasses: 0 } },
  lada: { guard: 'none', probe: 2 },
};

const ANY_MODEL = ['fedavg', 'fedprox', 'fedavgm', 'fedadam', 'fedyogi', 'fedbuff', 'local', 'central'];
const CLASSIFIER_ONLY = ['scaffold', 'fedper', 'lg-fedavg', 'fedbn', 'fedcg', 'fedpdm'];
const REINFORCEMENT = ['grpo', 'gspo', 'dapo', 'rloo', 'ha-dw', 'rollout-scheduler', 'sage', 'r2m'];
const DISTILLATION = ['opd', 'wdl-opd', 'fedmkt', 'fedcollm', 'lada'];
const LANGUAGE_ONLY = [...REINFORCEMENT, 'epistemic-exploration', ...DISTILLATION];

/** FedProx's term is zero in a client's first step, and these jobs have one step an epoch. */
const withTwoEpochs = (job) => ({ ...job, train: { ...job.train, epochs: 2 } });

function defineCase(method, variant, job, options = {}) {
  return {
    name: `${method}/${variant}`,
    job: { ...job, method: { name: method, ...methodOptions[method], ...options } },
  };
}

export const CASES = [
  ...[...ANY_MODEL, ...CLASSIFIER_ONLY].map((method) => defineCase(method, 'classifier', classifierJob)),
  ...[...ANY_MODEL, ...LANGUAGE_ONLY].map((method) =>
    defineCase(method, 'language', method === 'fedprox' ? withTwoEpochs(languageJob) : languageJob),
  ),
  defineCase('hacpo', 'language', { ...languageJob, ...warmStart }),
  ...Object.keys(rankers).map((method) => defineCase(method, 'ranking', rankingJob(method))),
  defineCase('fedprox', 'ranking', withTwoEpochs(rankingJob('elstar'))),

  // It trains nothing, so only its metrics can differ.
  { ...defineCase('stats', 'table', { ...tableJob, data: { path: './houses.csv' } }), trains: false },
  // The release has none of these three. A regression is fitted whole in its first round.
  defineCase('boosted-trees', 'table', houseStudy({ label: 'size', ignore: ['note'] }, 3), { maxDepth: 2 }),
  { ...defineCase('glm', 'table', houseStudy({ label: 'price', ignore: ['note', 'size'] }, 1)), trains: false },
  {
    ...defineCase('cox', 'table', houseStudy({ path: './sales.csv', time: 'days', event: 'sold' }, 1)),
    trains: false,
  },
  defineCase('fedavg', 'regression', {
    ...tableJob,
    data: { path: './houses.csv', label: 'price', task: 'regression', ignore: ['note', 'size'] },
  }),
  defineCase('fedavg', 'table-with-text', {
    ...tableJob,
    data: { path: './houses.csv', label: 'size', types: { note: 'text' }, textBuckets: 32 },
  }),
  defineCase('fedbn', 'batch-norm', {
    ...classifierJob,
    model: { name: 'mlp', hidden: [8], batchNorm: true },
    evaluate: { on: 'own' },
  }),
  defineCase('fedavg', 'scored-by-clients', { ...classifierJob, evaluate: { on: 'own' } }),
  defineCase('fedavg', 'secure-aggregation', {
    ...classifierJob,
    clients: allOf(4),
    privacy: { secureAggregation: true },
  }),
  defineCase('fedavg', 'compression-int8', { ...classifierJob, compression: 'int8' }),
  defineCase('fedavg', 'compression-top-k', { ...classifierJob, compression: 'top-k' }),
  defineCase('fedavg', 'trimmed-mean', {
    ...classifierJob,
    clients: { ...allOf(4), faulty: { count: 1 } },
    aggregation: 'trimmed-mean',
  }),
  defineCase('fedavg', 'reward-model', { ...common, model: rewardModel, data: { path: './preferences.jsonl' } }),
  // The release has no DPO, so against it this case only has to run.
  defineCase('dpo', 'language', { ...common, model: languageJob.model, data: { path: './preferences.jsonl' } }),
  defineCase('fedavg', 'lora', {
    ...common,
    model: { name: 'pretrained', from: './gpt2', lora: { rank: 2 } },
    data: { path: './riddles.jsonl' },
    sampling: { maxTokens: 3 },
  }),
  defineCase(
    'fedavg',
    'exploration',
    { ...classifierJob, clients: { count: 4, perRound: 2, quorum: 2 } },
    {
      explore: true,
    },
  ),
  defineCase(
    'gspo',
    'exploration',
    { ...languageJob, public: undefined, clients: { count: 3, perRound: 2, quorum: 2 } },
    {
      explore: true,
      prompts: 3,
    },
  ),
  defineCase(
    'hacpo',
    'extensions',
    { ...languageJob, ...warmStart },
    {
      ...methodOptions.sage,
      haDw: true,
      scheduler: true,
    },
  ),
];
