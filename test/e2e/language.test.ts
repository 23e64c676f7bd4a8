import { cpSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { toJsonLines } from '../../datasets/formats/json.js';
import { packagePath } from '../../shared/node/files.js';
import { covey, METHODS_URL, sets, simulated, start } from '../support/cli.js';
import { fastBackends } from '../support/engines.js';
import { scratch, snapshot } from '../support/files.js';
import { fixture } from '../support/language.js';
import { riddleJob, riddles, tinyModel } from '../support/riddles.js';

const example = packagePath('examples', 'hacpo.yaml');
const shortRun = { rounds: 1, 'train.warmStart': { steps: 2, batchSize: 4 }, 'method.prompts': 2, 'data.testRows': 4 };

test.each(fastBackends)('the HACPO example reports passAt1 on %s, and so does its baseline', async (backend) => {
  for (const method of ['hacpo', 'gspo']) {
    const { metrics } = (await simulated(scratch(), example, ...sets({ method, ...shortRun }), '--backend', backend))
      .done;
    expect(metrics.passAt1).toBeGreaterThan(0);
    expect(metrics.passAt1).toBe((metrics['passAt1.a'] + metrics['passAt1.b']) / 2);
  }
});

test("HACPO with every improvement and a verifier of the user's own ends the same with two workers, and after kill -9", async () => {
  const cwd = scratch({
    'riddles.jsonl': toJsonLines(riddles('x', 20)),
    'mine.mjs': `import { defineVerifier } from '${METHODS_URL}';\nexport default defineVerifier({ name: 'mine', verify: (text) => text.includes('x') });`,
  });
  const method = { name: 'hacpo', haDw: true, explore: true, scheduler: true, sage: { separator: 'y', close: '?' } };
  const job = [
    ...sets({ ...riddleJob(method, 2), rounds: 12, verifier: 'mine', 'data.path': 'riddles.jsonl' }),
    '--plugin',
    'mine.mjs',
  ];
  const victim = start(['simulate', ...job, '--out', 'killed', '--backend', 'cpu', '--json', '--workers', '2'], {
    cwd,
  });
  await victim.sees(/"round":2,/);
  victim.signalAll('SIGKILL');
  expect((await victim.exited).done).toBeUndefined();
  const resumed = await simulated(cwd, ...job, '--out', 'killed');
  const undisturbed = await simulated(cwd, ...job, '--out', 'undisturbed', '--workers', '1');
  expect(resumed.done.modelSha256).toBe(undisturbed.done.modelSha256);
  expect(Object.keys(undisturbed.done.metrics)).toEqual(
    expect.arrayContaining(['informationGain', 'searchCost', 'reused']),
  );
  const search = ['--prompt', 'xy?', '--sage', '{ separator: y }', '--backend', 'cpu', '--json'];
  expect((await covey(['predict', 'undisturbed/clients/client-1', ...search], { cwd })).events).toMatchObject([
    { finished: true },
  ]);
});

test('sites with no copy of a checkpoint get it from the server, train an adapter on chats, and can use it', async () => {
  const chat = (content) => ({
    messages: [
      { role: 'user', content },
      { role: 'assistant', content: '5' },
    ],
  });
  const cwd = scratch({
    'job.yaml': JSON.stringify({
      rounds: 3,
      model: { name: './base', lora: { rank: 8, targets: ['q_proj', 'v_proj', 'o_proj', 'up_proj', 'down_proj'] } },
      clients: { count: 2 },
      train: { steps: 40, batchSize: 4, clipNorm: 1, optimizer: { name: 'adam', lr: 0.01 } },
    }),
    'north.jsonl': toJsonLines([...'abcde'].map(chat)),
    'south.jsonl': toJsonLines([...'fghij'].map(chat)),
  });
  cpSync(fixture('llama'), join(cwd, 'base'), { recursive: true });
  const flags = ['--backend', 'cpu', '--json'];
  const server = start(['server', 'job.yaml', '--out', 'run', '--listen', '127.0.0.1:0', ...flags], { cwd });
  const [, address] = await server.sees(/Listening on (\S+)\. /);
  const [north, south] = ['north', 'south'].map((site) => {
    const home = scratch();
    const run = (...args) => covey([...args, ...flags], { cwd: home, env: { XDG_CACHE_HOME: home } });
    return {
      run,
      exited: run('client', address, '--data', join(cwd, `${site}.jsonl`), '--name', site, '--state', 'state'),
    };
  });
  expect((await server.exited).status).toBe(0);
  expect((await south.exited).status).toBe(0);
  const { events } = await north.run('predict', (await north.exited).done.modelPath, '--prompt', 'k');
  const { stdout: untrained } = await covey(['predict', 'base', '--prompt', 'k', '--backend', 'cpu'], { cwd });
  expect(events).toEqual([{ event: 'prediction', text: '5', finished: true }]);
  expect(untrained).not.toBe('5\n');
});

test('an unsupported architecture and a prompt past the context exit with 2, and leave the run as it was', async () => {
  const cwd = scratch({
    'good.jsonl': toJsonLines(riddles('x')),
    'long.jsonl': toJsonLines([...riddles('x'), ...riddles('x'.repeat(30))]),
  });
  cpSync(fixture('gpt2'), join(cwd, 'other'), { recursive: true });
  const config = join(cwd, 'other', 'config.json');
  writeFileSync(config, readFileSync(config, 'utf8').replace('"gpt2"', '"t5"'));
  const job = (change) => [
    '--out',
    'run',
    ...sets({ ...riddleJob('gspo', 1), model: tinyModel, 'data.path': 'good.jsonl', ...change }),
  ];
  await simulated(cwd, ...job());
  const before = snapshot(join(cwd, 'run'));
  for (const [change, message] of [
    [{ model: './other' }, /other.*"t5"/],
    [{ public: 'long.jsonl' }, /long.jsonl, line 7: .* its prompt has 32 tokens/],
  ])
    expect(await covey(['simulate', ...job(change)], { cwd })).toMatchObject({
      status: 2,
      stderr: expect.stringMatching(message),
    });
  expect(snapshot(join(cwd, 'run'))).toEqual(before);
});

test('while the server trains its own model, it keeps its clients and lets others join', async () => {
  const job = {
    ...riddleJob({ name: 'lada', host: { epochs: 1000, batchSize: 1 } }, 1),
    server: { model: { ...tinyModel, layers: 8, width: 128 } },
  };
  const cwd = scratch({ 'job.yaml': JSON.stringify(job), 'own.jsonl': toJsonLines(riddles('x')) });
  const flags = ['--backend', 'cpu', '--json'];
  const server = start(['server', 'job.yaml', '--out', 'run', '--listen', '127.0.0.1:0', ...flags], { cwd });
  const [, address] = await server.sees(/Listening on (\S+)\. /);
  const client = (name) =>
    start(['client', address, '--data', 'own.jsonl', '--name', name, '--state', name, ...flags], { cwd });
  await client('first').sees(/"task":"train","event":"accepted"/);
  client('second');
  await server.sees(/second joined; 2 here/);
  server.signalAll('SIGKILL');
  expect((await server.exited).events).toEqual([]);
});

test.each([
  ['lada', 'serverPassAt1'],
  ['wdl-opd', 'divergenceMixture'],
  ['ha-dw', 'passAt1'],
  ['rollout-scheduler', 'reused'],
  ['sage', 'searchCost'],
  ['r2m', 'reward'],
  ['epistemic-exploration', 'passAt1'],
])('the %s example runs, and leaves models that predict', async (name, metric) => {
  const cwd = scratch({
    'job.yaml': readFileSync(packagePath('examples', `${name}.yaml`), 'utf8')
      .replace(/steps: \d+/g, 'steps: 1')
      .replace(/epochs: \d+/g, 'epochs: 1'),
  });
  const small = { rounds: 1, 'sampling.maxTokens': 4, ...(name === 'lada' && { 'public.generate.rows': 12 }) };
  const { done } = await simulated(cwd, 'job.yaml', '--out', 'run', ...sets(small));
  expect(done.metrics).toHaveProperty(metric);
  const { events } = await covey(['predict', name === 'lada' ? 'run/server' : 'run', '--prompt', '1=', '--json'], {
    cwd,
  });
  expect(events).toMatchObject([{ event: 'prediction', text: expect.any(String) }]);
});
