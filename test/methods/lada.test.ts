import { join } from 'node:path';
import { describe, expect, onTestFinished, test } from 'vitest';
import { toJsonLines } from '../../datasets/formats/json.js';
import { parseTexts } from '../../datasets/text-records.js';
import { tokenizeFinalTurns } from '../../domains/language/tokenization.js';
import { nllLoss, weightPerToken } from '../../domains/language/training.js';
import { jobSchema } from '../../federation/job.js';
import { CONTEXT_WIDTH } from '../../methods/distillation/lada/candidates.js';
import {
  computePathMargins,
  contrastiveLoss,
  contrastiveTerms,
} from '../../methods/distillation/lada/contrastive-loss.js';
import { createFilter, trainFilter } from '../../methods/distillation/lada/filter.js';
import { withholdOverlaps } from '../../methods/distillation/lada/reasoning-paths.js';
import { selectCandidates } from '../../methods/distillation/lada/selection.js';
import { computeTrialRewards, runTrials } from '../../methods/distillation/lada/trial-training-rewards.js';
import { TokenAligner } from '../../methods/distillation/token-alignment.js';
import { LoadedModel } from '../../models/language/loaded-model.js';
import { buildLanguageModel } from '../../models/language/model.js';
import { buildTokenizerFiles, Tokenizer } from '../../models/language/tokenizer.js';
import { Trainer } from '../../models/language/trainer.js';
import { mean, range } from '../../shared/math.js';
import { SeededRandom } from '../../shared/random/seeded.js';
import { collectTensors } from '../../shared/tensor/tree-codec.js';
import { engineOf } from '../support/engines.js';
import { serveInMemory } from '../support/federation.js';
import { scratch } from '../support/files.js';
import { fixture, withLoaded } from '../support/language.js';
import { finish } from '../support/methods.js';
import { riddleJob, riddlesOf, runOnRiddles, tinyModel } from '../support/riddles.js';

const random = new SeededRandom('lada');
const model = buildLanguageModel(jobSchema.parse({ model: tinyModel }).model);

async function step(loaded, terms) {
  const computeLoss = ({ logProbs }, { weight }) => ({ loss: logProbs.sum({ axis: 1 }).mul(weight).sum().neg() });
  const trainer = await Trainer.create(loaded, { optimizer: { name: 'sgd', lr: 0.05, momentum: 0 }, computeLoss });
  await trainer.update(terms.map(({ weight, ...sequence }) => ({ ...sequence, columns: { weight } })));
}

describe('the contrast', () => {
  test('is ln 2 at first, and its slope is its derivative', () => {
    expect(contrastiveLoss(0, 0.1).loss).toEqual(expect.closeTo(Math.LN2, 9));
    expect(contrastiveLoss(2, 0.1).loss).toEqual(expect.closeTo(0.598139, 6));
    expect(contrastiveLoss(2, 0.1).gradient).toBeCloseTo(
      (contrastiveLoss(1.999, 0.1).loss - contrastiveLoss(2.001, 0.1).loss) / 0.002,
      7,
    );
  });

  test('raises the margin in one step, whatever else is in the batch, and leaves equal paths alone', () =>
    withLoaded('cpu', model, async (loaded) => {
      const bare = {
        preferred: { prompt: [2, 2], answer: [0, 3] },
        rejected: { prompt: [2, 2], answer: [1, 1, 3] },
        initialMargin: 0,
      };
      const pair = { ...bare, initialMargin: (await computePathMargins(loaded, [bare]))[0] };
      const long = { prompt: range(9).map(() => 1), answer: range(9).map(() => 0) };
      const same = { preferred: long, rejected: long, initialMargin: 0 };
      expect(await computePathMargins(loaded, [pair, same])).toEqual([expect.closeTo(0, 5), 0]);
      const [terms, none] = await contrastiveTerms(loaded, [pair, same], { alpha: 1, beta: 0.1, eta: 0 });
      expect(terms.map(({ weight }) => weight)).toEqual([expect.closeTo(0.025, 6), expect.closeTo(-0.025, 6)]);
      expect(none).toEqual([]);
      await step(loaded, terms);
      expect((await computePathMargins(loaded, [pair]))[0]).toBeGreaterThan(1e-3);
    }));
});

test('a batch is rewarded for agreeing with the probe, wherever it stands, and the learner is left as it was', async () => {
  const weights = await model.start(random);
  const batches = ['xx', 'xy', 'yy', 'xx'].map((answer) => tokenizeFinalTurns(model, [{ prompt: '?', answer }]));
  await (await engineOf('cpu')).scope(async (compute) => {
    const loaded = await LoadedModel.load(compute, model, weights);
    const scores = await runTrials(
      { compute, loaded },
      { steps: 4, optimizer: { name: 'adam', lr: 0.01 } },
      { computeLoss: nllLoss, buildExamples: async (batch) => weightPerToken(batch) },
      batches[0],
      batches,
    );
    const [same, near, far, again] = computeTrialRewards(scores, 'relative');
    expect(scores.after[0]).toBeGreaterThan(scores.before);
    expect(same).toBeGreaterThan(0.5);
    expect(same).toBeGreaterThan(near);
    expect(near).toBeGreaterThan(far);
    expect(far).toBeLessThan(0.5);
    expect(again).toEqual(same);
    expect(await loaded.weights()).toEqual(weights);
  });
});

test('when every trial helps, every gain is above 0.5, and half of the relative rewards are', () => {
  const scores = { before: 0.5, after: [0.51, 0.57] };
  // The gains are 0.01 and 0.07, whose root mean square is 0.05.
  expect(computeTrialRewards(scores, 'gain')).toEqual([expect.closeTo(0.598688, 5), expect.closeTo(0.942676, 5)]);
  expect(computeTrialRewards(scores, 'relative')).toEqual([expect.closeTo(0.119203, 5), expect.closeTo(0.880797, 5)]);
});

describe('a filter, given two separable groups of samples', () => {
  const candidates = range(200).map((i) => ({
    gap: i,
    context: range(CONTEXT_WIDTH).map(() => (i < 80 ? 1 : -1) + 0.5 * random.normal()),
  }));
  const keptAfter = async (rewardOf, settings = {}) =>
    (await engineOf('cpu')).scope(async (compute) => {
      const earned = candidates.map(({ context }, i) => ({ context, reward: rewardOf(i) }));
      const filter = await trainFilter(compute, createFilter(random), earned, random.fork('training'));
      const chosen = {
        filter: 'learned',
        keep: [0.1, 0.9],
        exploration: 1,
        threshold: 0.5,
        poolSize: 200,
        ...settings,
      };
      return (await selectCandidates({ compute, random }, filter, candidates, chosen))
        .map(({ gap }) => gap)
        .sort((a, b) => a - b);
    });
  const first = (i) => (i < 80 ? 0.9 : 0.1);

  test('keeps the one that was rewarded', async () => {
    expect(await keptAfter(first)).toEqual(range(80));
    expect(await keptAfter((i) => 1 - first(i))).toEqual(range(200).slice(80));
  });

  test('keeps within its bounds', async () => {
    expect((await keptAfter(() => 0.1)).length).toBe(20);
    expect((await keptAfter(() => 0.9)).length).toBe(180);
  });

  test('with a low threshold keeps a weak group too, and draws it less often, and an unsolved sample less still', async () =>
    (await engineOf('cpu')).scope(async (compute) => {
      const earned = candidates.map(({ context }, i) => ({ context, reward: i < 80 ? 0.9 : 0.4 }));
      const filter = await trainFilter(compute, createFilter(random), earned, random.fork('training'));
      const settings = { filter: 'learned', keep: [0, 1], exploration: 0, threshold: 0.05, unsolvedWeight: 0.5 };
      const marked = candidates.map((candidate, i) => ({ ...candidate, isSolved: i < 140 }));
      const kept = await selectCandidates({ compute, random }, filter, marked, { ...settings, poolSize: 200 });
      const meanWeight = (from, to) =>
        mean(kept.filter(({ gap }) => gap >= from && gap < to).map(({ weight }) => weight));
      expect(kept).toHaveLength(200);
      expect(meanWeight(0, 80)).toBeCloseTo(0.9, 1);
      expect(meanWeight(80, 140)).toBeCloseTo(0.4, 1);
      expect(meanWeight(140, 200)).toBeCloseTo(0.2, 1);
    }));

  test('has controls that keep as many', async () => {
    expect(await keptAfter(first, { filter: 'gap' })).toEqual(range(200).slice(120));
    const drawn = await keptAfter(first, { filter: 'random' });
    expect(drawn.length).toBe(80);
    expect(drawn.filter((i) => i < 80).length).toEqual(expect.closeTo(32, -1.3));
  });
});

test('probabilities carry over between tokenizers where the same text has gone before', () => {
  const tokenizerOf = (alphabet, merges) => new Tokenizer(buildTokenizerFiles({ alphabet, merges }));
  const pairs = tokenizerOf('abcz', [
    ['a', 'b'],
    ['c', 'a'],
  ]);
  const letters = tokenizerOf('cba', []);
  const idsOf = (tokenizer, ...texts) => texts.map((text) => (text ? tokenizer.encode(text)[0] : tokenizer.end));
  const places = [
    { tokens: idsOf(pairs, 'ab', 'ca', 'c', 'z'), chances: [0.5, 0.25, 0.125, 0.125] },
    { tokens: idsOf(pairs, 'c', ''), chances: [0.75, 0.25] },
    { tokens: idsOf(pairs, '', 'b'), chances: [0.5, 0.5] },
  ];
  expect(
    new TokenAligner(pairs, letters).align(idsOf(pairs, 'ab', 'c', ''), places, idsOf(letters, 'a', 'b', 'c', '')),
  ).toEqual([
    { tokens: idsOf(letters, 'a', 'c'), chances: [0.5, 0.375] },
    { tokens: idsOf(letters, 'b'), chances: [1] },
    { tokens: idsOf(letters, 'c', ''), chances: [0.75, 0.25] },
    { tokens: idsOf(letters, '', 'b'), chances: [0.5, 0.5] },
  ]);
});

describe.each(['fedmkt', 'fedcollm'])('on %s', (host) => {
  const weightsOf = ({ model, serverModel, kept }) => collectTensors({ model, serverModel, kept });

  test('with every sample and no extra loss, LaDa is its host bit for bit, and otherwise it is not', async () => {
    const bare = weightsOf(await runOnRiddles(host));
    const plain = { name: 'lada', host, filter: 'all', guard: 'none', alpha: 0, eta: 0, rehearsal: 0 };
    expect(weightsOf(await runOnRiddles(plain))).toEqual(bare);
    expect(weightsOf(await runOnRiddles({ ...plain, eta: 0.5 }))).not.toEqual(bare);
  });
});

test('FedMKT with rehearsal is LaDa with every sample and no loss on paths', async () => {
  const clientWeights = async (method) => collectTensors((await runOnRiddles(method, { count: 1, rounds: 1 })).kept);
  const rehearsed = await clientWeights({ name: 'fedmkt', rehearsal: 1 });
  expect(rehearsed).toEqual(await clientWeights({ name: 'lada', filter: 'all', alpha: 0, eta: 0 }));
  expect(rehearsed).not.toEqual(await clientWeights('fedmkt'));
});

test("with soft targets alone, a client of another tokenizer learns what only the server's model knew", async () => {
  const folder = scratch({
    'lore.jsonl': toJsonLines(range(8).map(() => ({ prompt: '??', answer: 'yy' }))),
    'pool.jsonl': toJsonLines(range(8).map(() => ({ prompt: '??', answer: 'yx' }))),
  });
  const pretrain = { path: join(folder, 'lore.jsonl'), steps: 60, batchSize: 2, lr: 0.02 };
  const job = (method) => ({
    ...riddleJob(method, 1),
    rounds: 1,
    verifier: 'exact',
    public: join(folder, 'pool.jsonl'),
    server: { model: { ...tinyModel, tokenizer: { alphabet: 'y?x', merges: [['?', '?']] }, pretrain } },
    train: { steps: 1, optimizer: { name: 'adam', lr: 0.02 } },
    evaluate: { responses: 'exact' },
  });
  const test = parseTexts({ name: 'test', text: toJsonLines([{ prompt: '??', answer: 'yy' }]) });
  // FedCoLLM always follows the teacher. Under FedMKT the client would keep to itself here, since its own loss is lower.
  const chance = async (toClients) => {
    const server = await serveInMemory(job({ name: 'fedcollm', gold: 0, epochs: 40, toServer: false, toClients }));
    return (await finish(server, { a: { data: { ...riddlesOf('x'), test } } })).metrics.tokenProbability;
  };
  expect(await chance(false)).toBeLessThan(0.4);
  expect(await chance(true)).toBeGreaterThan(0.6);
});

describe('private text', () => {
  test('is found whatever its case and spacing, unless the public sample has it too', () => {
    const own = [{ prompt: 'The code is', answer: ' Blue  Heron 42' }];
    const pool = [{ prompt: 'a' }, { prompt: 'b' }, { prompt: 'Is blue heron 42?' }];
    const paths = ['say BLUE HERON\n42', 'blue sky', 'blue heron 42'].map((text) => ({ text, finished: true }));
    expect(withholdOverlaps(paths, pool, own, 12)).toEqual([null, paths[1], paths[2]]);
  });

  test('that a model has memorised is never sent, and nor are weights, rewards or kept ids', async () => {
    const canary = 'canary-7f3a9c1e5b2d8046-do-not-share';
    const train = parseTexts({
      name: 'own',
      text: toJsonLines(range(8).map((i) => ({ prompt: `${i}?`, answer: canary }))),
    });
    const small = { name: 'gpt', layers: 1, width: 32, heads: 2, context: 48 };
    const pool = join(
      scratch({ 'pool.jsonl': toJsonLines(range(6).map((i) => ({ prompt: `${i}?`, answer: 'no' }))) }),
      'pool.jsonl',
    );
    const sentWith = async (settings) => {
      const server = await serveInMemory({
        rounds: 1,
        method: { name: 'lada', guard: 'none', probe: 2, ...settings },
        model: small,
        server: { model: small },
        public: pool,
        clients: { count: 1 },
        train: { steps: 100, batchSize: 2, optimizer: { lr: 0.01 } },
      });
      const { traffic } = await finish(server, { a: { data: { train } } });
      return traffic.flatMap(({ up }) => up?.values ?? []);
    };
    expect(JSON.stringify(await sentWith({ overlap: 1000 }))).toContain(canary);
    const sent = await sentWith({});
    expect(JSON.stringify(sent)).not.toContain(canary.slice(0, 12));
    expect(sent.flatMap(Object.keys)).toEqual([
      'knowledge',
      'offer',
      'loss',
      'taken',
      'passAt1',
      'tokenProbability',
      'examples',
      'scored',
    ]);
    expect(Object.keys(collectTensors(sent)).map((name) => name.split('/').at(-1))).toEqual([
      'losses',
      'tokens',
      'chances',
    ]);
  });
});

test("a client can fetch the tokenizer of the server's model, but not its weights", async () => {
  const server = await serveInMemory({
    ...riddleJob('fedmkt', 1),
    server: { model: { name: 'pretrained', from: fixture('gpt2') } },
  });
  const transport = server.connect('k'.repeat(32));
  onTestFinished(() => transport.close('the test is over'));
  const manifest = JSON.parse((await transport.getJob({ protocolVersion: 1 })).manifests['@']);
  const fetch = ({ digest }) => transport.download({ digest, offset: 0 })[Symbol.asyncIterator]().next();
  expect((await fetch(manifest.tokenizer)).value.chunk.length).toBeGreaterThan(0);
  await expect(fetch(manifest.weights)).rejects.toThrow('The round that needed this payload is over');
  expect((await finish(server, { a: { data: riddlesOf('x') } })).metrics.toClients).toBe(6);
});
