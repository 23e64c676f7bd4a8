// Small random checkpoints that transformers saves, under adapters that Covey saves and PEFT loads.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { ensureTorchPython, quietEnvironment } from '../../bench/python.js';
import { toJsonLines } from '../../datasets/formats/json.js';
import { openLanguageModel } from '../../models/language/node/open.js';
import { packagePath } from '../../shared/node/files.js';
import { covey, sets, simulated } from '../support/cli.js';
import { fastBackends } from '../support/engines.js';
import { scratch } from '../support/files.js';
import { expectLikeTransformers, pretrained, saveRandomAdapter, withLoaded } from '../support/language.js';

const checkpoints = scratch();
const script = packagePath('test', 'slow', 'families_oracle.py');
const python = spawn(ensureTorchPython(['transformers', 'peft']), ['-B', script, checkpoints], {
  stdio: ['pipe', 'pipe', 'inherit'],
  env: { ...quietEnvironment(), TRANSFORMERS_VERBOSITY: 'error' },
});
const exited = once(python, 'exit');
const replies = createInterface({ input: python.stdout })[Symbol.asyncIterator]();

/** The libraries print lines of their own. */
async function awaitReply() {
  for (let line = await replies.next(); line.value !== 'done'; line = await replies.next())
    expect(line.done, 'Python has stopped').toBe(false);
}

beforeAll(awaitReply);
afterAll(async () => {
  python.stdin.end();
  await exited;
});

/** Returns a folder with what transformers and PEFT compute. */
async function askOracle(request) {
  const out = scratch();
  python.stdin.write(`${JSON.stringify({ ...request, out })}\n`);
  await awaitReply();
  return out;
}

const getQuantizedPath = ({ checkpoint: { assets, manifest } }) =>
  manifest.quantized && assets.filePath(manifest.quantized.weights);

describe.each([
  ['mistral', undefined, fastBackends],
  ['qwen2', undefined, fastBackends],
  ['qwen3', undefined, fastBackends],
  ['phi3', undefined, fastBackends],
  ['gemma3', undefined, fastBackends],
  ['phi3-switching', undefined, fastBackends],
  ['phi3-short', undefined, ['cpu']],
  ['qwen3-yarn', undefined, ['cpu']],
  ['llama-dynamic', undefined, ['cpu']],
  ['qwen3', 'int4', fastBackends],
  ['qwen3', 'int8', fastBackends],
  ['gpt2', 'int4', fastBackends],
  ['gemma3', 'int4', ['cpu']],
])('%s, quantised to %s', (name, quantize, backends) => {
  let adapter = '';
  let expected = '';

  beforeAll(async () => {
    const base = join(checkpoints, name);
    const lora = { rank: 2, alpha: 6, targets: ['all-linear'] };
    adapter = await saveRandomAdapter(await pretrained(base, { lora, quantize }));
    expected = await askOracle({ base, adapter, quantized: getQuantizedPath(await openLanguageModel(adapter)) });
  });

  test.each(backends)('has the logits, gradients and greedy text of PEFT on %s', async (backend) => {
    const gap = await withLoaded(backend, await openLanguageModel(adapter), (loaded) =>
      expectLikeTransformers(loaded, expected, { roundsActivations: quantize && backend === 'cpu' }),
    );
    console.log(`${name} ${quantize ?? ''} on ${backend}: logits within ${gap.toExponential(1)}`);
  });
});

test('a run over int4 weights with dropout learns, and transformers gives its answers once it is merged', async () => {
  const records = Array(10).fill({ prompt: 'Two apples', answer: ' five.' });
  const folder = scratch({ 'own.jsonl': toJsonLines(records) });
  const lora = { targets: 'all-linear', dropout: 0.1 };
  const job = {
    rounds: 3,
    model: { name: join(checkpoints, 'phi3'), quantize: 'int4', lora },
    data: { path: 'own.jsonl' },
    clients: { count: 2 },
    train: { steps: 8, optimizer: { name: 'adam', lr: 0.01 } },
  };
  const { done } = await simulated(folder, '--out', 'run', '--workers', '1', ...sets(job));
  expect(done.metrics.accuracy).toBe(1);

  const { status, stderr, events } = await covey(['export', 'run', '--merge', '--json'], { cwd: folder });
  expect(status, stderr).toBe(0);
  const merged = join(folder, events.at(-1).path);
  const expected = await askOracle({ base: merged });
  await withLoaded('cpu', await pretrained(merged, { lora: false }), (loaded) =>
    expectLikeTransformers(loaded, expected),
  );
  const { stdout } = await covey(['predict', merged, '--prompt', 'Two apples', '--backend', 'cpu']);
  expect(stdout).toBe(' five.\n');
});
