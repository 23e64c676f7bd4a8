import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { beforeEach, describe, expect, test } from 'vitest';
import { parseRoutingQueries } from '../../applications/rag-router/query.js';
import { askLlmRouter } from '../../applications/rag-router/routing.js';
import { ensureTorchPython } from '../../bench/python.js';
import { openChat } from '../../client/chat/open-chat.js';
import { toJsonLines } from '../../datasets/formats/json.js';
import { generateDocumentQa } from '../../datasets/synthetic/document-qa.js';
import { tokenizeForReward } from '../../domains/language/preference-tokenization.js';
import { openLanguageModel } from '../../models/language/node/open.js';
import { scoreWithRewardModel } from '../../models/language/reward-model.js';
import { preRouteSchema } from '../../models/ranking/pre-route/options.js';
import { DEFAULT_ENCODER } from '../../models/text/encoder.js';
import { packagePath } from '../../shared/node/files.js';
import { SeededRandom } from '../../shared/random/seeded.js';
import { covey, sets, simulated } from '../support/cli.js';
import { expectLikeOracle } from '../support/encoders.js';
import { engineOf, fastBackends, hasWebGpu } from '../support/engines.js';
import { scratch } from '../support/files.js';
import { expectLikeTransformers, fixture, pretrained, withLoaded } from '../support/language.js';

const python = ensureTorchPython(['transformers', 'peft']);
const example = packagePath('examples', 'lora.yaml');
const shortRun = { rounds: 1, 'train.steps': 2, 'data.testRows': 2 };

/** Has transformers and PEFT load the checkpoint, and returns the folder with what they computed. */
function oracle(...checkpoint) {
  const out = scratch();
  execFileSync(python, [packagePath('test', 'fixtures', 'language_oracle.py'), ...checkpoint, out], { stdio: 'pipe' });
  return out;
}

describe.each(['distilbert/distilgpt2', 'HuggingFaceTB/SmolLM2-135M-Instruct'])('%s', (name) => {
  const run = scratch();
  let expected = '';

  // Not beforeAll, since a command can be started only within a test.
  beforeEach(async () => {
    if (expected) return;
    await simulated(run, example, '--out', '.', ...sets({ ...shortRun, 'model.name': name }));
    expected = oracle(name, run);
  });

  test('trains an adapter that PEFT loads', async () => {
    expect(Object.keys((await pretrained(run)).tensors).length).toBeGreaterThan(0);
  });

  // On a software driver the larger model takes minutes. In CI, a small Llama stands for it there.
  const backends = process.env.CI && name.includes('SmolLM2') ? ['cpu'] : fastBackends;

  test.each(backends)('with that adapter, has the logits, gradients and greedy text of PEFT on %s', async (backend) => {
    const greedyTokens = backend === 'cpu' ? 12 : 3;
    const gap = await withLoaded(backend, await pretrained(run), (loaded) =>
      expectLikeTransformers(loaded, expected, { greedyTokens }),
    );
    console.log(`${name} on ${backend}: logits within ${gap.toExponential(1)}`);
  });
});

test('the LoRA example learns to route a ticket about something new', async () => {
  const run = scratch();
  const { done } = await simulated(run, example, '--out', '.');
  expect(done.metrics.accuracy).toBeGreaterThan(0.9);
  const { stdout } = await covey(['predict', run, '--prompt', 'My heater broke after a week.\n', '--backend', 'cpu']);
  expect(stdout).toBe('desk: repair, item: heater\n');
});

test.runIf(hasWebGpu)(
  'distilgpt2, whose embeddings are over the binding limit, trains on WebGPU as on the CPU',
  async () => {
    const job = sets({ ...shortRun, 'data.partition': 'iid', 'clients.count': 1, 'train.batchSize': 1 });
    const metricsOn = async (backend) =>
      (await simulated(scratch(), example, ...job, '--backend', backend)).done.metrics;
    const cpu = await metricsOn('cpu');
    const gpu = await metricsOn('webgpu');
    expect(gpu.trainLoss).toBeCloseTo(cpu.trainLoss, 3);
    expect(gpu.loss).toBeCloseTo(cpu.loss, 2);
  },
);

test.each(['gpt', 'llama'])('a %s model that Covey trained from scratch loads in transformers', async (name) => {
  const run = scratch();
  await simulated(run, example, '--out', '.', ...sets({ ...shortRun, model: { name, layers: 2, width: 32 } }));
  await withLoaded('cpu', await pretrained(run, { lora: false }), (loaded) =>
    expectLikeTransformers(loaded, oracle(run)),
  );
});

test('MiniLM in ONNX Runtime has the vectors of transformers', async () => {
  const expected = join(scratch(), 'expected.json');
  const script = packagePath('test', 'fixtures', 'ranking_oracle.py');
  execFileSync(python, [script, 'sentence-transformers/all-MiniLM-L6-v2', expected], { stdio: 'pipe' });
  await expectLikeOracle(DEFAULT_ENCODER, expected);
});

test.each([true, false])('a reward model with lora: %s gives its scores in transformers', async (lora) => {
  const pairs = ['a', 'b'].map((prompt) => ({ prompt, chosen: 'yes', rejected: 'no' }));
  const run = scratch({ 'pairs.jsonl': toJsonLines(pairs) });
  const model = { name: 'pretrained', from: fixture('gpt2'), reward: true, lora };
  const train = { steps: 3, optimizer: { name: 'adam', lr: 0.01 } };
  await simulated(
    run,
    '--out',
    'out',
    ...sets({ rounds: 1, model, train, data: { path: 'pairs.jsonl' }, clients: { count: 1 } }),
  );
  const loaded = await pretrained(join(run, 'out'), lora ? {} : { lora });
  const sequence = tokenizeForReward(loaded, pairs[0], 'yes');
  const [{ reward }] = await withLoaded('cpu', loaded, (each) => scoreWithRewardModel(each, [sequence]));
  const tokens = JSON.stringify([...sequence.prompt, ...sequence.answer.slice(0, -1)]);
  const script = packagePath('test', 'slow', 'score_reward.py');
  const theirs = execFileSync(python, [script, tokens, ...(lora ? [model.from] : []), join(run, 'out')], {
    stdio: 'pipe',
  });
  expect(Math.abs(reward)).toBeGreaterThan(0.01);
  expect(Number(theirs)).toBeCloseTo(reward, 4);
});

test('SmolLM2 routes 10 questions, and each has a decision and a reason', async () => {
  const chat = await openChat('HuggingFaceTB/SmolLM2-135M-Instruct', () => engineOf('cpu'), openLanguageModel);
  const { records } = generateDocumentQa({ documents: 1 }, new SeededRandom(1));
  const options = preRouteSchema.parse({ name: 'pre-route', hide: ['snippet'] });
  const decisions = [];
  for (const inquiry of parseRoutingQueries(records, records))
    decisions.push(await askLlmRouter(chat, inquiry, options, 8));
  expect(decisions).toEqual(
    Array(10).fill({ route: expect.stringMatching(/^(rag|lc)$/), reason: expect.stringMatching(/\S/) }),
  );
});
