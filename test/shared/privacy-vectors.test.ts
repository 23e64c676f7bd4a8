// What the TypeScript client makes of fixed inputs. python/tests holds the Python client to the same file.
// After a deliberate change, write it again with: npx vitest run test/shared/privacy-vectors.test.ts --update
import { expect, test } from 'vitest';
import { policySchema, SitePolicy } from '../../client/policy/policy.js';
import { openSpendingStore } from '../../client/state/storage.js';
import { statisticsSchema } from '../../datasets/statistics.js';
import { ReplyPipeline } from '../../federation/aggregation/reply-pipeline.js';
import { metric, tensors } from '../../federation/fields.js';
import { omitPaths } from '../../federation/job.js';
import { PrivacyAccountant } from '../../federation/privacy/accountant.js';
import { computeEpsilon } from '../../federation/privacy/epsilon.js';
import { asInt32 } from '../../federation/secure/messages.js';
import { chooseSecAggParameters } from '../../federation/secure/parameters.js';
import { advanceClient, buildAnswer } from '../../federation/secure/secagg-client.js';
import { SecureStatistics } from '../../federation/statistics/secure-statistics.js';
import { resolveJob } from '../../jobs/resolve.js';
import { range } from '../../shared/math.js';
import { packagePath } from '../../shared/node/files.js';
import { sha256Sync } from '../../shared/node/hash.js';
import { isRecord, mapValues, pickBy } from '../../shared/objects.js';
import { loadSodium } from '../../shared/sodium.js';
import { float32, int32, isTensor } from '../../shared/tensor/tensor.js';
import { decodeTree, encodeTree } from '../../shared/tensor/tree-codec.js';
import { createMemoryClientStorage } from '../../simulations/memory-server.js';

/** A tree in which each tensor is its type, its shape and the start of its bytes' SHA-256. */
function summarize(tree) {
  if (!isTensor(tree)) return isRecord(tree) ? mapValues(tree, summarize) : tree;
  const { dtype, shape, data } = tree;
  return `${dtype} [${shape}] ${sha256Sync(new Uint8Array(data.buffer, data.byteOffset, data.byteLength)).slice(0, 16)}`;
}

const toHex = (tree) => Buffer.from(encodeTree(tree)).toString('hex');
const resolve = async (settings) =>
  omitPaths((await resolveJob({ rounds: 4, clients: { count: 4 }, ...settings })).job);
/** The parts of a resolved job that its settings name. The rest is as in the vectors' `job`. */
const listChanges = (job, settings) => pickBy(job, (_, key) => key in settings);
const mapInTurn = async (items, change) => {
  const results = [];
  for (const item of items) results.push(await change(item));
  return results;
};

/** Over two blocks of compression, with ties, zeros, float16's subnormals and a value that is halfway in float16. */
const spread = range(1100).map((i) => (((i * 37) % 201) - 100) / 2 ** (7 + (i % 5) * 5));
const UPDATE = {
  'fc.weight': { ...float32(spread.with(0, 1).with(1, 0.5 + 2 ** -12), [11, 100]), role: 'trainable' },
  'bn.mean': { ...float32([0.25, -3]), role: 'statistic' },
  'bn.count': { ...int32([3], []), role: 'counter' },
  'fc.bias': { ...float32([-0.1, 0, 0.3]), role: 'trainable' },
};
const TRAIN = { name: 'train', request: {}, reply: { delta: tensors(UPDATE), loss: metric() } };

/** Two rounds' replies to `train`, so that the second has the first's error feedback. */
const buildReplyVectors = () =>
  mapInTurn(
    [
      { privacy: { secureAggregation: true } },
      { privacy: { secureAggregation: { range: 1, maxWeight: 64, resolution: 0.001 } } },
      { privacy: { dp: { clipNorm: 0.5 } } },
      { privacy: { dp: { clipNorm: 100 } } },
      { privacy: { dp: { adaptive: true } } },
      { privacy: { dp: { adaptive: true }, secureAggregation: { range: 2, resolution: 1e-6 } } },
      { privacy: { dp: true }, compression: 'int8' },
      { compression: 'fp16' },
      { compression: { name: 'int8', feedback: false } },
      { compression: 'top-k' },
      { compression: { name: 'top-k', share: 0.01 } },
      { compression: { name: 'top-k', share: 0.0001 } },
      { compression: { name: 'top-k', share: 1 } },
    ],
    async (settings) => {
      const job = await resolve(settings);
      const pipeline = new ReplyPipeline(job, TRAIN);
      const plain = { values: { delta: UPDATE, loss: 0.75 }, weight: 48 };
      const first = pipeline.send(plain, { clipNorm: 2 });
      const second = pipeline.send(plain, { clipNorm: 50, residuals: first.residuals });
      const rounds = [first, second].map(({ bytes, held }) =>
        summarize({ reply: decodeTree(bytes), held: held && int32(asInt32(held)) }),
      );
      return { job: listChanges(job, settings), rounds };
    },
  );

async function buildStatisticsVectors() {
  const job = await resolve({ privacy: { secureAggregation: true } });
  const labels = { strings: 7, values: Object.entries({ no: 4, 'sí 🙂': 3 }) };
  const columns = [{ numbers: 7, mean: -2.5e-3, deviation: 3e9 }, {}, { numbers: 5, mean: 1e-60, deviation: 0.1 }];
  const table = { kind: 'table', columns: ['ｚ', ' Cafe\u0301  B', '🙂'], statistics: { rows: 7, labels, columns } };
  return [
    { description: { kind: 'image', shape: [1, 2, 2], statistics: { rows: 7, labels } }, task: 'statistics' },
    { description: table, task: 'statistics' },
    { description: table, task: 'statistics-2-1', request: { columns: ['🙂', 'café b'] } },
  ].map(({ description, task, request = {} }) => {
    const local = { ...description, statistics: statisticsSchema.parse(description.statistics) };
    const sum = SecureStatistics.forTask(job, local, task, encodeTree(request));
    const { held } = sum.pipeline.send({ values: sum.encode(local), weight: 1 }, { clipNorm: 0 });
    return { description, task, request, held: summarize(int32(asInt32(held))) };
  });
}

/** Client b's part in a sum of five. Its secrets and shares, which are random in a run, are fixed here. */
async function buildProtocolVectors() {
  const sodium = await loadSodium();
  const attempt = 'ab'.repeat(16);
  const threats = { dropout: 0.3, collusion: 0.1 };
  const held = [1, 2, 2 ** 32 - 1, 0, 2 ** 31, 7];
  const fixBytes = (length, name) => sodium.to_base64(Buffer.from(sha256Sync(name).repeat(2)).subarray(0, length));
  const contextOf = (id, words = 2) => ({
    sodium,
    id,
    threats,
    shape: { length: held.length / words, words },
    readHeldVector: async () => Uint32Array.from(held),
  });
  const ids = { a: 'a', b: 'b', C: 'C', 10: '10', e: 'e' };
  const forEach = async (clients, work) =>
    Object.fromEntries(await mapInTurn(Object.keys(clients), async (id) => [id, await work(id)]));
  const others = (values, id) => pickBy(values, (_, other) => other !== id);

  const keys = { stage: 'keys', attempt, held: `1-${attempt}` };
  const keyed = await forEach(ids, async (id) => {
    const state = await advanceClient(contextOf(id), undefined, keys);
    return { ...state, secrets: mapValues(state.secrets, (_, name) => fixBytes(32, id + name)) };
  });
  const publicKeys = await forEach(ids, async (id) => (await buildAnswer(contextOf(id), keyed[id])).keys);
  const sharesFor = (id) => ({ stage: 'shares', attempt, cohort: 5, neighbours: others(publicKeys, id) });
  const shared = await forEach(ids, async (id) => {
    const state = await advanceClient(contextOf(id), keyed[id], sharesFor(id));
    return { ...state, dealt: mapValues(state.dealt, (_, holder) => fixBytes(66, id + holder)) };
  });
  const boxes = await forEach(others(ids, 'b'), async (id) => (await buildAnswer(contextOf(id), shared[id])).boxes.b);
  const shares = sharesFor('b');
  const masked = { stage: 'masked', attempt, boxes };
  const unmask = { stage: 'unmask', attempt, survivors: ['a', 'b', 'C', '10'] };
  const states = { keys: keyed.b, shares: shared.b, masked: await advanceClient(contextOf('b'), shared.b, masked) };
  states.unmask = await advanceClient(contextOf('b'), states.masked, unmask);

  const answers = [...Object.keys(states).map((stage) => ({ stage, words: 2 })), { stage: 'masked', words: 1 }];
  const wrongMessages = [
    [null, shares],
    ['keys', { ...shares, attempt: 'cd'.repeat(16) }],
    ['keys', { ...keys, held: `2-${attempt}` }],
    ['keys', masked],
    ['keys', { ...shares, cohort: 2, neighbours: { a: publicKeys.a } }],
    ['keys', { ...shares, neighbours: others(shares.neighbours, 'a') }],
    ['keys', { ...shares, neighbours: others(publicKeys, 'a') }],
    ['shares', unmask],
    ['shares', { ...masked, boxes: { a: boxes.a, e: boxes.e } }],
    ['shares', { ...masked, boxes: { ...boxes, a: boxes.e } }],
    ['shares', { ...masked, boxes: { ...boxes, stranger: boxes.e } }],
    ['masked', { ...masked, boxes: others(boxes, 'a') }],
    ['masked', { ...unmask, survivors: ['a', 'C', '10', 'e'] }],
    ['masked', { ...unmask, survivors: ['a', 'b', 'C', 'C'] }],
    ['masked', { ...unmask, survivors: ['a', 'b', 'C', 'x', 'y'] }],
    ['unmask', { ...unmask, survivors: Object.keys(ids) }],
    ['unmask', { ...keys, attempt: 'cd'.repeat(16) }],
  ];
  return {
    secureClient: [{ name: 'b', threats, held, states, messages: { keys, shares, masked, unmask } }],
    secureAnswers: await mapInTurn(answers, async ({ stage, words }) => ({
      stage,
      words,
      answer: summarize(await buildAnswer(contextOf('b', words), states[stage])),
    })),
    secureRefusals: await mapInTurn(wrongMessages, async ([stage, message]) => ({
      stage,
      message,
      reason: await advanceClient(contextOf('b'), states[stage], message).catch((error) => error.message),
    })),
  };
}

const buildParameterVectors = () =>
  [
    { dropout: 0.3, collusion: 0.1 },
    { dropout: 0, collusion: 0 },
    { dropout: 0.05, collusion: 0.2 },
    { dropout: 0.45, collusion: 0.45 },
  ].map((threats) => ({
    threats,
    bySize: Object.fromEntries(
      [2, 3, 4, 10, 30, 64, 100, 255, 256, 1000].map((size) => [size, chooseSecAggParameters(size, threats) ?? null]),
    ),
  }));

/** The last digits of exp and log differ between platforms. */
const toNineDigits = (value) => Number(value.toPrecision(9));

const buildEpsilonVectors = () =>
  [
    [1, 1, 10, 1e-5],
    [1, 0.01, 1000, 1e-5],
    [1, 1e6, 1, 1e-5],
    [0.1, 1.15, 100, 1e-5],
    [0.001, 0.5, 1001, 1e-9],
    [0.5, 0.02, 2, 1e-5],
    [0.01, 2, 50, 1e-260],
  ].map(([q, noiseMultiplier, count, delta]) => ({
    q,
    noiseMultiplier,
    count,
    delta,
    epsilon: toNineDigits(computeEpsilon([{ q, noiseMultiplier, count }], delta)),
  }));

const LEDGER = 'privacy-spent.json';
const RUN_ID = '0f'.repeat(16);
const readLedgerText = async (storage) => new TextDecoder().decode(await storage.openStore().get(LEDGER));

async function buildLedgerFile() {
  const storage = createMemoryClientStorage('state');
  const steps = [{ q: 0.25, noiseMultiplier: 1, count: 8 }];
  await openSpendingStore(storage).write({
    earlier: { epsilon: 2, delta: 1e-5 },
    'other record': { epsilon: 1 / 3, delta: 1e-7, steps },
  });
  return readLedgerText(storage);
}

const settle = (round, ...startIds) => ({ settlement: { round, startIds } });
const reply = (round, noiseMultiplier = 0) => ({ reply: { round, noiseMultiplier } });

/** Each history starts from `ledgerFile`, and ends with the run's entry and any reason for declining. */
const buildLedgerVectors = (ledgerFile) =>
  mapInTurn(
    [
      // A crash, a claim of more noise and one of less.
      [
        { privacy: { dp: true } },
        50,
        [settle(0, 's'), reply(1), settle(0, 's', 't'), reply(1), reply(2, 9), reply(3, 0.5)],
      ],
      // A job that fits exactly, until a restore.
      [
        { rounds: 2, privacy: { dp: { epsilon: 3 } } },
        3 + 2 + 1 / 3,
        [settle(0, 's'), reply(1), reply(2), settle(2, 's'), settle(1, 's', 'u'), reply(2)],
      ],
      // A restore that only the start ids show, and which may open a secure sum again.
      [{ privacy: { dp: true, secureAggregation: true } }, 50, [settle(0, 's'), reply(1), settle(0, 'u'), reply(1)]],
      [{ privacy: { dp: true } }, 50, [reply(1)]],
      [{ privacy: { dp: true } }, 5, []],
      [{ privacy: { dp: { delta: 9.5e-5 } } }, 50, []],
      // Sampled clients, in a job that its epsilon ends early.
      [
        { rounds: 20, clients: { count: 20, perRound: 4 }, privacy: { dp: { epsilon: 4, noiseMultiplier: 1 } } },
        50,
        [settle(0, 's'), reply(1), settle(3, 's'), settle(1, 'u')],
      ],
    ],
    async ([settings, epsilon, events]) => {
      const job = await resolve(settings);
      const storage = createMemoryClientStorage('state');
      await storage.openStore().put(LEDGER, new TextEncoder().encode(ledgerFile));
      const rules = { budget: { epsilon } };
      const policy = new SitePolicy(policySchema.parse(rules), openSpendingStore(storage));
      const accountant = new PrivacyAccountant(job, job.privacy.dp, 1);
      const instance = { job, accountant, pipelines: new Map([['train', new ReplyPipeline(job, TRAIN)]]) };
      const play = async () => {
        await policy.checkInstance(instance, RUN_ID);
        for (const { settlement, reply } of events) {
          if (settlement) await policy.recordPosition(instance, RUN_ID, settlement);
          else
            await policy.recordReply(instance, RUN_ID, { ...reply, task: 'train', turn: 0, request: { digest: 'd' } });
        }
        return null;
      };
      const reason = await play().catch((error) => error.reason);
      const roundNumbers = (_, value) => (typeof value === 'number' ? toNineDigits(value) : value);
      const entry = JSON.parse(await readLedgerText(storage), roundNumbers).runs[RUN_ID] ?? null;
      return { job: listChanges(job, settings), policy: rules, events, entry, reason };
    },
  );

const features = ['a', 'b', 'c'].map((name) => ({ name, type: 'number', optional: name === 'c' }));

const buildPolicyVectors = () =>
  mapInTurn(
    [
      [{ methods: ['fedavg'] }, {}],
      [{ methods: ['fedadam'] }, {}],
      [{ methods: [] }, {}],
      [{ requireSecureAggregation: true }, {}],
      [{ requireSecureAggregation: true }, { privacy: { secureAggregation: true } }],
      [{ forbid: ['statistics'] }, { privacy: { secureAggregation: true } }],
      [{ forbid: ['statistics', 'text'] }, { privacy: { dp: true } }],
      [{ budget: { epsilon: 100 } }, {}],
      [{ columns: ['A', 'y'] }, { data: { label: 'y' } }],
      [{ columns: ['A'] }, { data: { label: 'y', types: { b: 'number' } } }],
      [{ columns: ['A'] }, { data: { features } }],
      [{ columns: ['A', 'y'] }, { data: { features, label: 'y', ignore: ['B'] } }],
    ],
    async ([rules, settings]) => {
      const job = await resolve(settings);
      const check = async () => new SitePolicy(policySchema.parse(rules)).checkJob(job) ?? null;
      return { job: listChanges(job, settings), policy: rules, reason: await check().catch((error) => error.reason) };
    },
  );

test('the vectors that the Python client is held to are what this client computes', async () => {
  const ledgerFile = await buildLedgerFile();
  const vectors = {
    job: [await resolve({})],
    update: [toHex({ weights: UPDATE })],
    replies: await buildReplyVectors(),
    statistics: await buildStatisticsVectors(),
    secureParameters: buildParameterVectors(),
    ...(await buildProtocolVectors()),
    epsilons: buildEpsilonVectors(),
    ledgerFile: [ledgerFile],
    ledgers: await buildLedgerVectors(ledgerFile),
    policies: await buildPolicyVectors(),
  };
  const sections = Object.entries(vectors).map(
    ([name, cases]) => `"${name}": [\n${cases.map((each) => JSON.stringify(each)).join(',\n')}\n]`,
  );
  await expect(`{\n${sections.join(',\n')}\n}\n`).toMatchFileSnapshot(packagePath('protos', 'privacy-vectors.json'));
});
