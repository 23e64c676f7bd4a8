// Sites upgrade later than their server, so the release's clients must finish runs on today's server.
import { execFile, execFileSync } from 'node:child_process';
import { existsSync, readdirSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { serve, serveQueue } from 'covey-fl/server';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { buildRelease, findCli } from '../../scripts/release.mjs';
import { covey, sets, start } from '../support/cli.js';
import { fruitCsv, scratch } from '../support/files.js';
import { copyFixtures, editJson, fixture } from '../support/language.js';

const release = buildRelease();
const ROUNDS = 2;

/** Returns a Python that has the released client and its dependencies, and none of today's code. */
function installReleasedPython() {
  const folder = join(release, 'python-environment');
  const python = join(folder, 'bin', 'python');
  const stamp = join(folder, 'installed');
  if (!existsSync(stamp)) {
    execFileSync('python3', ['-m', 'venv', folder]);
    execFileSync(python, ['-m', 'pip', 'install', '--quiet', join(release, 'python')]);
    writeFileSync(stamp, '');
  }
  return python;
}

/** Its training adds 1 to every weight. It prints whether it got the final model. */
const PYTHON_CLIENT = `
import sys
from covey_client import Data, Score, Trained, join
data = Data.table(["grams", "acid", "noise"], [[180, 0.004, 0], [60, 0.05, 1]] * 5, ["apple", "lime"] * 5)
train = lambda task: Trained({name: values + 1 for name, values in task.weights.items()}, rows=10, loss=0)
evaluate = lambda task: Score(accuracy=0.25, loss=1, rows=10)
print(join(sys.argv[1], data=data, train=train, evaluate=evaluate, state="state") is not None)`;

async function startServer(job) {
  const rounds = [];
  const warnings = [];
  const server = await serve(
    { rounds: ROUNDS, ...job },
    {
      out: join(scratch(), 'run'),
      listen: '127.0.0.1:0',
      inviteOnly: true,
      backend: 'cpu',
      onEvent(event) {
        if (event.event === 'round') rounds.push(event);
        if (event.event === 'warning') warnings.push(event.message);
      },
    },
  );
  onTestFinished(() => server.close());
  return { server, rounds, warnings };
}

/** With `isReleased` false, the client is today's. */
async function runNodeClient(server, fileName, content, { name = 'node', isReleased = true, env } = {}) {
  const invitation = await server.invite({ name });
  const args = ['client', invitation, '--data', fileName, '--state', 'state', '--backend', 'cpu'];
  const { status, stderr } = await start(args, {
    main: isReleased ? findCli(release) : undefined,
    cwd: scratch({ [fileName]: content }),
    env,
  }).exited;
  expect(status, stderr).toBe(0);
}

async function runPythonClient(server, python) {
  const invitation = await server.invite({ name: 'python' });
  const running = promisify(execFile)(python, ['-I', '-c', PYTHON_CLIENT, invitation], { cwd: scratch() });
  onTestFinished(() => void running.child.kill('SIGKILL'));
  return (await running).stdout.trim();
}

const toJsonLines = (records) => records.map((record) => `${JSON.stringify(record)}\n`).join('');

test("the released Node and Python clients finish one run together with today's", async () => {
  const python = installReleasedPython();
  const { server, rounds } = await startServer({
    model: { name: 'mlp', hidden: [8] },
    clients: { count: 3, quorum: 3 },
  });
  const [result, gotFinalModel] = await Promise.all([
    server.finished,
    runPythonClient(server, python),
    runNodeClient(server, 'fruit.csv', fruitCsv(60, 1)),
    runNodeClient(server, 'fruit.csv', fruitCsv(60, 2), { name: 'new', isReleased: false }),
  ]);
  expect(result.rounds).toBe(ROUNDS);
  expect(rounds.map(({ clients }) => clients)).toEqual([3, 3]);
  expect(rounds.at(-1).clientMetrics.python.accuracy).toBe(0.25);
  expect(rounds.at(-1).clientMetrics.node.loss).toBeGreaterThan(0);
  expect(gotFinalModel).toBe('True');
  const { metrics, clientMetrics } = rounds.at(-1);
  const correctRows = 2.5 + 12 * clientMetrics.node.accuracy + 12 * clientMetrics.new.accuracy;
  expect(metrics.accuracy).toBeCloseTo(correctRows / 34, 12);
  expect(metrics.omittedRows).toBe(22);
});

test("the released Node client shares secure sums with today's, which then have only means over clients", async () => {
  const { server, rounds } = await startServer({
    model: 'linear',
    clients: { count: 3, quorum: 3 },
    privacy: { secureAggregation: true },
  });
  await Promise.all([
    server.finished,
    ...['old', 'new-1', 'new-2'].map((name, seed) =>
      runNodeClient(server, 'fruit.csv', fruitCsv(60, seed), { name, isReleased: name === 'old' }),
    ),
  ]);
  expect(rounds.map(({ clients }) => clients)).toEqual([3, 3]);
  expect(rounds.at(-1).metrics.accuracyMean).toBeGreaterThan(0);
  expect(rounds.at(-1).metrics).not.toHaveProperty('accuracy');
});

const prompts = ['x', 'y', 'xx', 'xy', 'yx', 'yy', 'xxx', 'xxy', 'xyx', 'xyy'];

test.each([
  {
    kind: 'language-model',
    job: {
      method: 'grpo',
      model: { name: 'gpt', layers: 1, width: 8, heads: 2, context: 24, tokenizer: { alphabet: 'xy?' } },
      verifier: 'pattern',
      sampling: { maxTokens: 5 },
    },
    records: prompts.map((prompt) => ({ prompt: `${prompt}?`, answer: 'xy', reference: '.*x.*' })),
  },
  {
    kind: 'ranking',
    job: { method: 'unifar', model: { encoder: 'hashed' } },
    records: prompts.flatMap((word, i) => [
      { id: word, title: `On ${word}`, text: `We study ${word}. We use tool${i % 4}. It works.` },
      { question: `is ${word} tool${i % 4}`, relevant: word, split: i < 8 ? 'train' : 'test' },
    ]),
  },
])('the released Node client finishes a $kind run', async ({ job, records }) => {
  const { server, rounds } = await startServer({ ...job, clients: { count: 1 } });
  const [result] = await Promise.all([server.finished, runNodeClient(server, 'own.jsonl', toJsonLines(records))]);
  expect(result.rounds).toBe(ROUNDS);
  expect(rounds.map(({ clients }) => clients)).toEqual([1, 1]);
});

describe('a method whose defaults have been revised', () => {
  const job = {
    method: 'hacpo',
    model: { name: 'gpt', layers: 1, width: 8, heads: 2, context: 24, tokenizer: { alphabet: 'xy?' } },
    verifier: 'pattern',
    sampling: { maxTokens: 5 },
    clients: { count: 2, quorum: 2 },
  };
  const records = toJsonLines(prompts.map((prompt) => ({ prompt: `${prompt}?`, answer: 'xy', reference: '.*x.*' })));
  const writePool = () => join(scratch({ 'pool.jsonl': records }), 'pool.jsonl');

  test("a run falls back to the first defaults for a released client, though one of today's joined first", async () => {
    const { server, rounds, warnings } = await startServer({ ...job, public: writePool() });
    const today = runNodeClient(server, 'own.jsonl', records, { name: 'new', isReleased: false });
    await vi.waitUntil(async () => (await server.sites()).some(({ present }) => present), {
      timeout: 120_000,
      interval: 200,
    });

    await Promise.all([server.finished, today, runNodeClient(server, 'own.jsonl', records)]);

    expect(rounds.map(({ clients }) => clients)).toEqual([2, 2]);
    expect(warnings).toContainEqual(expect.stringContaining('A site runs release 0.1.0'));
  });

  test('the run takes the revised defaults again if the released client cannot run it after all', async () => {
    const method = { name: 'hacpo', bandNats: 5 };
    const { server, rounds, warnings } = await startServer({ ...job, method, public: writePool() });
    await expect(runNodeClient(server, 'own.jsonl', records)).rejects.toThrow('It may need an upgrade');

    const today = ['north', 'south'].map((name) =>
      runNodeClient(server, 'own.jsonl', records, { name, isReleased: false }),
    );
    await Promise.all([server.finished, ...today]);

    expect(rounds).toHaveLength(ROUNDS);
    expect(warnings).toContainEqual(expect.stringContaining('takes the revised defaults again'));
  });

  test('a job in a queue falls back too, and can then be submitted again for more rounds', async () => {
    const server = await serveQueue({ out: join(scratch(), 'server'), listen: '127.0.0.1:0', backend: 'cpu' });
    onTestFinished(() => server.close());
    for (const name of ['north', 'south']) {
      const args = [
        'client',
        await server.invite({ name }),
        '--data',
        'own.jsonl',
        '--state',
        'state',
        '--backend',
        'cpu',
      ];
      start(args, { main: findCli(release), cwd: scratch({ 'own.jsonl': records }) });
    }

    expect((await server.run('study', { ...job, public: writePool(), rounds: 1 })).rounds).toBe(1);
    expect((await server.run('study', { ...job, public: writePool(), rounds: 2 })).rounds).toBe(2);
  });

  test("the same command finds a run that the release began, and resumes it to the release's weights", async () => {
    const settings = sets({ ...job, data: { path: 'own.jsonl' }, public: 'own.jsonl' });
    const simulate = async (cwd, rounds, main) => {
      const flags = ['--backend', 'cpu', '--workers', '1', '--json', ...sets({ rounds })];
      const { status, stderr, done, events } = await covey(['simulate', ...settings, ...flags], { cwd, main });
      expect(status, stderr).toBe(0);
      return { digest: done.modelSha256, rounds: events.filter(({ event }) => event === 'round').length };
    };
    const [whole, resumed] = [scratch({ 'own.jsonl': records }), scratch({ 'own.jsonl': records })];
    const { digest } = await simulate(whole, 2, findCli(release));
    await simulate(resumed, 1, findCli(release));

    expect(await simulate(resumed, 2)).toEqual({ digest, rounds: 1 });
  });
});

const answers = toJsonLines(prompts.map((prompt) => ({ prompt, answer: 'xy' })));

test("on a 16-bit checkpoint, the released client fetches float32 and computes what today's does from 16 bits", async () => {
  const adapter = { base_model_name_or_path: fixture('llama'), lora_dropout: 0 };
  const model = { name: editJson(copyFixtures('llama-lora'), 'adapter_config.json', adapter) };
  const runWith = async (isReleased) => {
    const { server } = await startServer({ model, clients: { count: 1 } });
    const cache = scratch();
    const client = runNodeClient(server, 'own.jsonl', answers, { isReleased, env: { XDG_CACHE_HOME: cache } });
    const [{ modelSha256 }] = await Promise.all([server.finished, client]);
    const assets = join(cache, 'covey', 'assets');
    return {
      modelSha256,
      largestAsset: Math.max(...readdirSync(assets).map((name) => statSync(join(assets, name)).size)),
    };
  };
  const released = await runWith(true);
  const today = await runWith(false);
  expect(today.modelSha256).toMatch(/^[0-9a-f]{64}$/);
  expect(today.modelSha256).toBe(released.modelSha256);
  expect(today.largestAsset).toBeLessThan(0.6 * released.largestAsset);
});

test("a run that the release began on a 16-bit checkpoint resumes to the release's weights", async () => {
  const checkpoint = editJson(copyFixtures('llama'), 'config.json', { a_key_that_the_release_skipped: 1 });
  const folder = scratch({ 'own.jsonl': answers });
  const options = { cwd: folder, env: { XDG_CACHE_HOME: scratch() } };
  const job = sets({ model: { name: checkpoint }, data: { path: 'own.jsonl' }, clients: { count: 2 } });
  const simulate = async (out, rounds, main) => {
    const flags = ['--out', out, '--backend', 'cpu', '--workers', '1', '--json', ...sets({ rounds })];
    const { status, stderr, done, events } = await covey(['simulate', ...job, ...flags], { ...options, main });
    expect(status, stderr).toBe(0);
    return { digest: done.modelSha256, rounds: events.filter(({ event }) => event === 'round').length };
  };
  const whole = await simulate('whole', 2, findCli(release));
  await simulate('resumed', 1, findCli(release));
  expect(await simulate('resumed', 2)).toEqual({ digest: whole.digest, rounds: 1 });

  const predictWith = async (main) => {
    const { status, stdout, stderr } = await covey(['predict', 'whole', '--prompt', 'xy', '--backend', 'cpu'], {
      ...options,
      main,
    });
    expect(status, stderr).toBe(0);
    return stdout;
  };
  expect(await predictWith(), "the release's adapter").toBe(await predictWith(findCli(release)));
});
