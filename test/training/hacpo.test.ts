import { describe, expect, test } from 'vitest';
import { jobSchema } from '../../federation/job.js';
import { resolveNewJob } from '../../jobs/revised-defaults.js';
import { defineVerifier } from '../../methods/index.js';
import { watchBand } from '../../methods/rl/hacpo/band-warning.js';
import { verifyRollouts } from '../../methods/rl/hacpo/exchange.js';
import { capabilityBaseline, capabilityScaledMean, hacpoLoss, peerColumns } from '../../methods/rl/hacpo/mechanisms.js';
import { hacpoOptions, resolveOptions } from '../../methods/rl/hacpo/options.js';
import { poolExperiences } from '../../methods/rl/hacpo/pool-experiences.js';
import { buildLanguageModel } from '../../models/language/model.js';
import { allEqual } from '../../models/training/policy-gradient.js';
import { mean, range } from '../../shared/math.js';
import { sha256Sync } from '../../shared/node/hash.js';
import { collectTensors, decodeTree, encodeTree } from '../../shared/tensor/tree-codec.js';
import { keptBy, serveInMemory } from '../support/federation.js';
import { computeTerm, enumerateDraws } from '../support/losses.js';
import { finish, wiretap } from '../support/methods.js';
import { riddleJob, riddlesOf, runOnRiddles, tinyModel } from '../support/riddles.js';
import { expectClose } from '../support/tensors.js';

const paper = (more = {}) => resolveOptions(hacpoOptions.parse({ preset: 'paper', kl: 0, ...more }));
const near = (values) => values.map((value) => expect.closeTo(value, 5));
const model = buildLanguageModel(jobSchema.parse({ model: tinyModel }).model);
const written = (text, finished = true) => ({ text, finished, logProb: -1, tokens: 2 });

describe('agent a has the rewards 1, 0, 0, 0 and capability 0.3, and b has 1, 1, 1, 0 and 0.6', () => {
  const rollouts = [range(4).map(() => written('x'))];
  const a = { capability: 0.3, rewards: [[1, 0, 0, 0]], rollouts };
  const b = { capability: 0.6, rewards: [[1, 1, 1, 0]], rollouts };
  const own = { rollouts: range(4).map(() => ({ prompt: [2], answer: [0, 3] })) };
  const advantages = (...agents) =>
    poolExperiences(paper(), model, own, 0, agents[0], agents.slice(1)).experiences.map(({ advantage }) => advantage);

  test("every response is judged against the learner's own baseline", () => {
    const expected = (rewards, right, wrong) => near(rewards.map((reward) => (reward ? right : wrong)));
    expect(advantages(a, b)).toEqual(expected([1, 0, 0, 0, 1, 1, 1, 0], 1.286192, -0.584633));
    expect(advantages(b, a)).toEqual(expected([1, 1, 1, 0, 1, 0, 0, 0], 0.701559, -1.169266));
  });

  test('a text that the learner cannot spell or fit is skipped, and its reward still counts', () => {
    const odd = { ...b, rollouts: [[written('xy'), written('z'), written('x'.repeat(23)), written('y', false)]] };
    const borrowed = poolExperiences(paper(), model, own, 0, a, [odd]).experiences.slice(4);
    expect(borrowed.map(({ answer }) => answer)).toEqual([[0, 1, model.tokenizer.end], [1]]);
    expect(borrowed.map(({ advantage }) => advantage)).toEqual(near([1.286192, -0.584633]));
  });
});

describe("a peer's response of 4 tokens, which the learner spells with 6", () => {
  function term(theirs, ours, { update = 0, advantage = 1.286192, ...settings } = {}) {
    const chosen = paper(settings);
    const logProbs = range(6).map(() => ours / 6);
    const columns = peerColumns(chosen, { text: 'seven77', logProb: theirs, tokens: 4 }, 6, { own: 0.3, peer: 0.6 });
    return computeTerm(hacpoLoss(chosen), logProbs, { ...columns, old: logProbs.map(() => 0), advantage, update });
  }
  const derivatives = (derivative) => near(range(6).map(() => derivative));

  test.each(range(5))('is inside the band after %d updates', async (update) => {
    expect(await term(-1.6, -3, { update })).toMatchObject({
      terms: expect.closeTo(2.10609, 5),
      derivatives: derivatives(0.351015),
      peersInside: 1,
    });
  });

  test('has no gradient below or above it, whatever the sign of its advantage', async () => {
    for (const advantage of [1, -1]) {
      expect(await term(-1.6, -3, { update: 5, advantage })).toMatchObject({
        derivatives: derivatives(0),
        peersBelow: 1,
        peersInside: 0,
      });
      expect(await term(-1.6, -2, { advantage })).toMatchObject({
        derivatives: derivatives(0),
        peersAbove: 1,
        peersInside: 0,
      });
    }
  });

  test('at equal likelihood has a ratio of 1.22 in tokens, and of 1 in bytes', async () => {
    const bare = { advantage: 1, alpha: 0, band: false, coefficient: false };
    expect((await term(-2.4, -2.4, bare)).terms).toBeCloseTo(1.221403, 5);
    expect((await term(-2.4, -2.4)).derivatives).toEqual(derivatives(0));
    expect((await term(-2.4, -2.4, { ...bare, lengthUnit: 'bytes' })).terms).toBeCloseTo(1, 5);
  });

  // In bytes the text has a length of 8, so the paper's floor of 0.8 admits a gap of 1.79 nats.
  test.each([
    { gap: 8.9, bandNats: 9, inside: true },
    { gap: 9.1, bandNats: 9, inside: false },
    { gap: 1.9, bandNats: 0, inside: false },
    { gap: 1.7, bandNats: 1, inside: true },
    { gap: 1.9, bandNats: 1, inside: false },
  ])('at a gap of $gap nats and bandNats $bandNats, inside is $inside', async ({ gap, bandNats, inside }) => {
    const settings = { bandNats, lengthUnit: 'bytes', alpha: 0, coefficient: false, advantage: 1 };
    expect(await term(-1, -1 - gap, settings)).toMatchObject({
      derivatives: derivatives(inside ? Math.exp(-gap / 8) / 8 : 0),
      peersInside: Number(inside),
    });
  });

  test('keeps the floor under bandNats if it is wrong', async () => {
    const settings = { bandNats: 9, lengthUnit: 'bytes', advantage: -1 };
    expect(await term(-1, -2.7, settings)).toMatchObject({ peersInside: 1 });
    expect(await term(-1, -2.9, settings)).toMatchObject({ peersBelow: 1, derivatives: derivatives(0) });
  });

  test.each([
    { ours: -9, advantage: 1, counters: ['peersBelow', 'peersRightBelow'] },
    { ours: -3, advantage: 1, counters: ['peersInside', 'peersRightInside'] },
    { ours: -2, advantage: 1, counters: ['peersAbove', 'peersRightAbove'] },
    { ours: -9, advantage: -1, counters: ['peersBelow', 'peersWrongBelow'] },
    { ours: -3, advantage: -1, counters: ['peersInside', 'peersWrongInside'] },
    { ours: -2, advantage: -1, counters: ['peersAbove', 'peersWrongAbove'] },
    { ours: -3, advantage: 0, counters: ['peersInside'] },
  ])('is counted in $counters alone', async ({ ours, advantage, counters }) => {
    const outputs = await term(-1.6, ours, { advantage, bandMetrics: 'split' });
    expect(Object.keys(outputs).filter((name) => name.startsWith('peers') && outputs[name] !== 0)).toEqual(counters);
  });

  test("is treated like the learner's own under naive sharing", async () => {
    expect(await term(-1.6, -3, { naive: true, advantage: 1 })).toMatchObject({
      derivatives: derivatives(0.904837 / 6),
    });
  });
});

describe('the defaults of a new job', () => {
  const optionsOf = async (method, keys = {}) => {
    const { name: _, ...options } = (await resolveNewJob({ ...riddleJob({ name: 'hacpo', ...method }), ...keys })).job
      .method;
    return resolveOptions(hacpoOptions.parse(options));
  };

  test('suit short answers', async () => {
    expect(await optionsOf({})).toMatchObject({ floor: 0.8, bandNats: 9, floorStep: 0, alpha: 0, lengthUnit: 'bytes' });
  });

  test("leave the paper's preset as the paper has it", async () => {
    const options = await optionsOf({ preset: 'paper' });
    expect(options).toMatchObject({ floor: 0.8, floorStep: 0.025, alpha: 1, lengthUnit: 'tokens', kl: 0.001 });
    expect(options).not.toHaveProperty('bandNats');
  });

  test('give naive sharing the same unit of length', async () => {
    expect(await optionsOf({ naive: true })).toMatchObject({ lengthUnit: 'bytes' });
  });

  test("are the release's under defaults: 1", async () => {
    const options = await optionsOf({}, { defaults: 1 });
    expect(options).toMatchObject({ floor: 0.5, floorStep: 0.025, alpha: 1, lengthUnit: 'tokens' });
    expect(Object.keys(options).filter((name) => /^band./.test(name))).toEqual([]);
  });
});

test('over all outcomes the scaled baseline is unbiased, the pooled one is not, and the guards add a little', () => {
  const expected = (baseline) => {
    const sums = [0, 0];
    for (const one of enumerateDraws([0.7, 0.3], 4))
      for (const other of enumerateDraws([0.4, 0.6], 4)) {
        const agents = [
          { capability: 0.3, rewards: one.outcomes },
          { capability: 0.6, rewards: other.outcomes },
        ];
        for (const k of [0, 1]) sums[k] += one.probability * other.probability * baseline(agents[k], [agents[1 - k]]);
      }
    return sums;
  };
  expect(expected(capabilityScaledMean)).toEqual(near([0.3, 0.6]));
  expect(expected((own, [peer]) => mean([...own.rewards, ...peer.rewards]))).toEqual(near([0.45, 0.45]));
  // Equal rewards all get an advantage of 0, as if they were the baseline.
  const guarded = (own, [peer]) =>
    allEqual([...own.rewards, ...peer.rewards]) ? own.rewards[0] : capabilityBaseline(own, [peer]);
  expect(expected(guarded)).toEqual(near([0.300262, 0.58229]));
});

test('capability is the mean reward in those of the last rounds that an agent took part in', async () => {
  const context = { verifier: { verify: (text) => text === 'x' }, window: 3 };
  const capabilities = [];
  let history = {};
  for (const [round, text] of [
    [1, 'x'],
    [2, 'y'],
    [3, 'y'],
    [4, 'y'],
    [6, 'x'],
  ]) {
    const next = await verifyRollouts(new Map([['a', [[written(text)]]]]), [{}], history, { ...context, round });
    capabilities.push(next.agents[0].capability);
    history = next.history;
  }
  expect(capabilities).toEqual([1, 1 / 2, 1 / 3, 0, 1 / 2]);
});

test('with one agent it is GSPO', async () => {
  const hacpo = await runOnRiddles('hacpo', { count: 1, rounds: 3 });
  const gspo = await runOnRiddles('gspo', { count: 1, rounds: 3 });
  expectClose(hacpo.kept[0].weights, gspo.model, 1e-6);
  expect(hacpo.metrics).toEqual({ ...gspo.metrics, entropy: expect.closeTo(gspo.metrics.entropy, 5) });
});

const llama = { ...tinyModel, name: 'llama', width: 16, tokenizer: { alphabet: '?yx', merges: [['x', 'x']] } };

test('agents of different architectures and tokenizers share text, but no tensor and no private prompt', async () => {
  const groups = [{ name: 'a' }, { name: 'b', model: llama }];
  const server = await serveInMemory({
    ...riddleJob({ name: 'hacpo', privatePrompts: 2, bandMetrics: 'split' }),
    clients: { groups, quorum: 2 },
  });
  const data = riddlesOf('yyyyyyyyx');
  const { traffic, metrics } = await finish(server, { a: { data, group: 'a' }, b: { data, group: 'b' } });
  expect(collectTensors(traffic)).toEqual({});
  expect(JSON.stringify(traffic)).toContain('"?yx?"');
  expect(JSON.stringify(traffic)).not.toContain('yyyyyyyyx');
  // Two private prompts were trained on beside the six public ones, and their responses stayed at home.
  expect(metrics.rollouts).toEqual(2 * 8 * 8);
  expect(traffic.find(({ up }) => up?.values?.rollouts).up.values.rollouts.length).toBe(6);
  expect(metrics.peersBelow + metrics.peersInside + metrics.peersAbove).toBeCloseTo(1);
  expect(metrics.peersRightBelow + metrics.peersRightInside + metrics.peersRightAbove).toBeCloseTo(1);
  expect(metrics.peersWrongBelow + metrics.peersWrongInside + metrics.peersWrongAbove).toBeCloseTo(1);
  expect(metrics.peersInside).toBeGreaterThan(0);
});

test.each([
  [{ floor: 1 }, ['Lower method.floor from 1']],
  [{ floor: 1, bandNats: 0.01 }, ['Raise method.bandNats from 0.01']],
  [{ floor: 1, band: false }, []],
  [{ floor: 0.01 }, []],
])('with %j, the warnings that every response of a peer falls below the band say %j', async (options, advice) => {
  // An untrained model of bytes finds the other's letters far less likely than that one does.
  const groups = [{ name: 'a' }, { name: 'b', model: { ...tinyModel, tokenizer: {} } }];
  const job = riddleJob({ name: 'hacpo', ...options });
  const server = await serveInMemory({ ...job, rounds: 4, clients: { groups, quorum: 2 } });
  const data = riddlesOf('x');
  await finish(server, { a: { data, group: 'a' }, b: { data, group: 'b' } });
  const warnings = server.events.filter(({ message }) => message?.includes('below the band'));
  expect(warnings.map(({ message }) => message)).toEqual(advice.map((text) => expect.stringContaining(text)));
});

test('with split metrics, the warning counts the rounds in which right responses were all below the band', () => {
  const options = paper({ bandMetrics: 'split', bandNats: 9 });
  const warnings = [];
  let watch = { roundsBelow: 0, hasWarned: false };
  for (const [round, peersRightBelow] of [2, 0, 0, 1, 3].entries()) {
    const counters = { peersInside: 5, peersRightBelow, peersRightInside: 0, peersRightAbove: 0 };
    watch = watchBand(watch, counters, { options, rounds: 10, warn: (message) => warnings.push({ round, message }) });
  }
  expect(warnings).toEqual([{ round: 4, message: expect.stringContaining('peersRightBelow is 1') }]);
});

test('an agent may come late or drop out, and the other goes on', async () => {
  const server = await serveInMemory({
    ...riddleJob('hacpo'),
    rounds: 100_000,
    clients: { count: 2, quorum: 1, deadlineSeconds: 1 },
  });
  const traffic = [];
  server.client('a', { data: riddlesOf('x'), wrap: wiretap(traffic) });
  const b = server.client('b', { data: riddlesOf('y') });
  await server.sees({ event: 'round', clients: 2 });
  b.kill();
  await server.sees({ event: 'round', clients: 1 }, 2);
  const c = server.client('c', { data: riddlesOf('y') });
  await c.sees({ event: 'accepted', task: 'evaluate' });
  const peers = traffic.flatMap(({ down }) => (down?.peers ? [String(down.peers.map(({ id }) => id))] : []));
  expect([...new Set(peers)]).toEqual(['b', '', 'c']);
});

test.each([
  ['a positive log-probability', ([[first]]) => Object.assign(first, { logProb: 0.5 }), 'logProb'],
  ['too many tokens', ([[first]]) => Object.assign(first, { tokens: 99 }), 'tokens'],
  ['a reward of its own', ([[first]]) => Object.assign(first, { reward: 1 }), 'unrecognized_keys'],
  ['a short group', ([group]) => group.pop(), 'it has 7 rollouts for prompt 1, and not 8'],
  ['a missing prompt', (groups) => groups.pop(), 'it answers 5 prompts, and the round has 6'],
])('rollouts with %s are refused, and the run goes on', async (_, spoil, reason) => {
  const server = await serveInMemory({ ...riddleJob('hacpo'), rounds: 1, clients: { count: 2, quorum: 1 } });
  const wrap = (transport) => ({
    ...transport,
    submit(request) {
      const tree = decodeTree(request.reply.content);
      spoil(tree.values.rollouts);
      const content = encodeTree(tree);
      return transport.submit({ ...request, reply: { content, size: content.length, digest: sha256Sync(content) } });
    },
  });
  server.client('b', { data: riddlesOf('y'), wrap });
  expect(await keptBy(server.client('a', { data: riddlesOf('x') }))).toHaveProperty('weights');
  expect(server.matching({ event: 'refused' })).toMatchObject([
    { client: 'b', reason: expect.stringContaining(reason) },
  ]);
});

test('a verifier that fails on everything stops the run with its message, and once mended the run ends as if it never had', async () => {
  const job = { ...riddleJob('hacpo', 1), rounds: 3, verifier: 'mine' };
  const sound = defineVerifier({ name: 'mine', verify: (text) => text.includes('x') });
  let broken = false;
  const verify = (text) => (broken ? Promise.reject(new Error('the sandbox is down')) : sound.verify(text));
  const first = await serveInMemory(job, {
    verifier: { ...sound, verify },
    onEvent({ event }) {
      broken ||= event === 'round';
    },
  });
  const clients = { a: { data: riddlesOf('x') } };
  await expect(finish(first, clients)).rejects.toThrow(
    /Round 2 failed: The verifier "mine" failed on .*the sandbox is down/,
  );
  await first.close();
  const resumed = await serveInMemory(job, { verifier: sound, out: first.out, homes: first.homes });
  expect(resumed.resumedAfter).toBe(1);
  expect((await finish(resumed, clients)).kept).toEqual(
    (await finish(await serveInMemory(job, { verifier: sound }), clients)).kept,
  );
});

test("a search counts towards neither an agent's capability nor its anchor", async () => {
  const method = { name: 'hacpo', haDw: true, sage: { separator: 'y', close: '?' } };
  const { traffic, kept, metrics } = await runOnRiddles(method, { rounds: 1 });
  const capabilities = traffic.flatMap(({ down }) => down?.own?.capability ?? []).sort();
  expect(kept.map(({ memory }) => memory.anchors[0]).sort()).toEqual(capabilities);
  expect((capabilities[0] + capabilities[1]) / 2).toBeCloseTo(metrics.ordinaryReward, 12);
  expect(metrics.ordinaryReward).not.toBe(metrics.reward);
});
