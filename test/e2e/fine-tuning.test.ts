import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { toJsonLines } from '../../datasets/formats/json.js';
import { range } from '../../shared/math.js';
import { packagePath } from '../../shared/node/files.js';
import { covey, sets, simulated } from '../support/cli.js';
import { scratch } from '../support/files.js';
import { fixture } from '../support/language.js';
import { riddles, tinyModel } from '../support/riddles.js';

const five = (toRecord) => range(5).map(toRecord);
const shareGpt = (i) => ({
  id: i,
  conversations: [
    { from: 'human', value: `Item ${i}?` },
    { from: 'gpt', value: 'Here' },
  ],
});

test.each([
  ['sharegpt.jsonl', 'fedavg', toJsonLines(five(shareGpt))],
  [
    'alpaca.json',
    'fedavg',
    JSON.stringify(
      five((i) => ({ instruction: 'Add', input: `${i}, 1`, output: `${i + 1}` })),
      null,
      2,
    ),
  ],
  ['chats.parquet', 'fedavg', readFileSync(packagePath('test', 'fixtures', 'fine-tuning', 'chats.parquet'))],
  ['dolly.csv', 'fedavg', `instruction,context,response\n${five((i) => `Add one,${i},${i + 1}\n`).join('')}`],
  ['pairs.jsonl', 'dpo', toJsonLines(five((i) => ({ prompt: `Item ${i}?`, chosen: 'Here', rejected: 'No' })))],
])('for %s, init writes a LoRA job of %s that trains', async (name, method, content) => {
  const cwd = scratch({ [name]: content });
  const { status, stderr } = await covey(['init', name, ...sets({ 'model.name': fixture('llama') })], { cwd });
  expect(status, stderr).toBe(0);
  expect(parse(readFileSync(join(cwd, 'job.yaml'), 'utf8'))).toMatchObject({ method, model: { lora: { rank: 8 } } });
  const { events } = await simulated(cwd, 'job.yaml', '--out', 'run', '--workers', '1');
  const losses = events.filter(({ event }) => event === 'round').map(({ metrics }) => metrics.trainLoss);
  expect(losses.at(-1)).toBeLessThan(losses[0]);
});

test('init still writes a classifier for texts with a label', async () => {
  const records = range(40).map((i) => ({
    prompt: `word${i % 3} a b`,
    response: 'c d',
    label: i % 2 ? 'safe' : 'rude',
  }));
  const { stdout } = await covey(['init', 'a.jsonl'], { cwd: scratch({ 'a.jsonl': toJsonLines(records) }) });
  expect(parse(stdout).data).toMatchObject({ label: 'label', task: 'classification' });
});

test('explain --data accepts and refuses what training does, with the same warnings', async () => {
  const cwd = scratch({
    'job.yaml': JSON.stringify({ model: { name: 'gpt', layers: 1, width: 8 } }),
    'chats.jsonl': toJsonLines(five(shareGpt)),
    'prompts.jsonl': toJsonLines([{ prompt: 'Hi' }]),
  });
  const explain = (data) => covey(['explain', 'job.yaml', '--data', data, '--json'], { cwd });
  expect((await explain('chats.jsonl')).events[0].data).toEqual({
    rows: 5,
    warnings: ['chats.jsonl: these fields are not used: "id".'],
  });
  const refused = await explain('prompts.jsonl');
  expect(refused.status).toBe(2);
  expect(refused.stderr).toContain('prompts.jsonl, line 1: this method needs every record to have an answer.');
});

test('a verifier beside a job needs no node_modules, and its prompts need no answers', async () => {
  const prompts = toJsonLines(riddles('x', 10).map(({ prompt }) => ({ prompt })));
  const cwd = scratch({
    'prompts.jsonl': prompts,
    'pool.jsonl': prompts.replaceAll('"x', '"y'),
    'helper.mjs': "export { defineVerifier } from 'covey-fl/methods';",
    'mine.mjs': `import { defineVerifier } from './helper.mjs';
      export default defineVerifier({ name: 'mine', verify: (text) => text.includes('x') });`,
  });
  const job = { rounds: 1, method: 'grpo', model: tinyModel, 'clients.count': 2, 'sampling.maxTokens': 5 };
  const flags = [...sets({ ...job, 'data.path': 'prompts.jsonl', public: 'pool.jsonl' }), '--plugin', 'mine.mjs'];
  const { done } = await simulated(cwd, ...flags, '--set', 'verifier=mine', '--out', 'run');
  expect(done.metrics.reward).toBeGreaterThan(0);
  expect(done.metrics.passAt1).toBeGreaterThan(0);
  const { stderr } = await covey(['simulate', ...flags, '--set', 'verifier=exact', '--out', 'other'], { cwd });
  expect(stderr).toContain('this method needs every record to have an answer');
});

test('predict streams the text that it would print, and --json stays JSON Lines', async () => {
  const predict = (...flags) =>
    covey(['predict', fixture('gpt2'), '--prompt', 'Paris', '--temperature', '1', '--backend', 'cpu', ...flags]);
  const { events } = await predict('--json', '--stream');
  const { event, text } = events.pop();
  expect(event).toBe('prediction');
  expect(events.length).toBeGreaterThan(1);
  expect(events.map((piece) => piece.text).join('')).toBe(text);
  expect((await predict()).stdout).toBe(`${text}\n`);
});
