// One LoRA step on one long record: a real client's peak memory and time, beside PEFT's with gradient checkpointing.
import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { readdirSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { tokenizeRecord } from '../../domains/language/tokenization.js';
import { buildLanguageModel } from '../../models/language/model.js';
import { importCheckpoint } from '../../models/language/node/import.js';
import { callAdmin } from '../../server/access/admin-client.js';
import { CoveyError } from '../../shared/errors.js';
import { range, total } from '../../shared/math.js';
import { SeededRandom } from '../../shared/random/seeded.js';
import type { QuantizedType } from '../../shared/tensor/compact.js';
import { assertClose, baselineScriptPath, COVEY_CLI, withTempFolder } from '../framework-runs.js';
import { findDescendant, readMegabytes } from '../procfs.js';
import { ensureTorchPython, quietEnvironment } from '../python.js';
import type { Measurement } from '../report.js';
import { type RoundLine, startServerProcess } from '../server-process.js';

export interface LoraStepSetup {
  /** Of SmolLM2. */
  readonly size: string;
  readonly tokens: number;
  readonly quantize?: QuantizedType;
  /** What PEFT holds the weights in. */
  readonly peftType: 'float32' | 'bfloat16';
}

/** Of a process that takes two steps. The time is the second's, and the loss is the first's. */
interface StepResult {
  readonly seconds: number;
  readonly peakBytes: number;
  readonly loss: number;
}

/** Each is one token, after a space. */
const WORDS = 'the of and to in is that it was for on are with as they be at one have this from by'.split(' ');

const LR = 1e-4;

const countFolderBytes = (folder: string) =>
  total(readdirSync(folder, { recursive: true, encoding: 'utf8' }).map((name) => statSync(join(folder, name)).size));

/** `covey client` with an empty cache, in a job whose rounds are one step each. A round's time includes the messages. */
async function runClient(
  folder: string,
  model: object,
  record: object,
  threads: number,
): Promise<StepResult & { downloadedBytes: number }> {
  const job = {
    model,
    method: 'fedavg',
    rounds: 10,
    clients: { count: 1 },
    data: { testFraction: 0 },
    train: { batchSize: 1, optimizer: { name: 'adamw', lr: LR } },
    evaluate: { every: 10 },
  };
  const data = join(folder, 'record.jsonl');
  const home = join(folder, 'client');
  writeFileSync(data, JSON.stringify(record));
  const rounds: (RoundLine & { metrics?: Record<string, number> })[] = [];
  let onSecondRound = () => {};
  const server = await startServerProcess(folder, job, {
    onRound(line) {
      if ('metrics' in line && rounds.push(line as RoundLine) === 2) onSecondRound();
    },
    onLog() {},
  });
  const { invitation } = await callAdmin(server.out, 'Invite', { uses: 1, validSeconds: 3600 });
  const flags = ['--data', data, '--state', join(home, 'state'), '--backend', 'cpu', '--threads', String(threads)];
  const client = spawn(process.execPath, [COVEY_CLI, 'client', invitation, ...flags], {
    env: { ...process.env, XDG_CACHE_HOME: join(home, 'cache') },
    stdio: ['ignore', 'ignore', 'pipe'],
  });
  let log = '';
  client.stderr.on('data', (text) => (log += text));
  const exited = once(client, 'exit');
  try {
    await Promise.race([new Promise<void>((resolve) => (onSecondRound = resolve)), exited]);
    if (rounds.length < 2) throw new CoveyError('failed', `The client has ended:\n${log}`);
    return {
      seconds: rounds[1].seconds,
      peakBytes: 1e6 * readMegabytes(findDescendant(`${COVEY_CLI} client`), 'VmHWM'),
      loss: rounds[0].metrics?.trainLoss ?? Number.NaN,
      downloadedBytes: countFolderBytes(home),
    };
  } finally {
    client.kill('SIGKILL');
    await Promise.all([exited, server.stop()]);
  }
}

function runPeft(request: object): StepResult & { name: string } {
  const python = ensureTorchPython(['transformers', 'peft']);
  const output = execFileSync(python, ['-B', baselineScriptPath('torch_lora_step.py')], {
    input: JSON.stringify(request),
    env: quietEnvironment(),
    encoding: 'utf8',
  });
  return JSON.parse(output);
}

export async function* benchLoraStep(
  { size, tokens, quantize, peftType }: LoraStepSetup,
  threads: number,
): AsyncGenerator<Measurement> {
  const from = `HuggingFaceTB/SmolLM2-${size}-Instruct`;
  const options = { name: 'pretrained', from, chat: false, quantize } as const;
  const model = buildLanguageModel(options, await importCheckpoint(options, from));
  const random = new SeededRandom('words');
  const [prompt, ...answer] = range(tokens).map(() => ` ${WORDS[random.below(WORDS.length)]}`);
  const record = { prompt, answer: answer.join('') };
  const [sequence] = tokenizeRecord(model, { ...record, where: 'The record' });
  const ids = [...sequence.prompt, ...sequence.answer];
  // The last token ends the text, and is only predicted.
  assertClose('the lengths', Math.abs(ids.length - 1 - tokens), 0);

  const ours = await withTempFolder((folder) => runClient(folder, options, record, threads));
  const theirs = runPeft({ model: from, dtype: peftType, threads, lr: LR, ids });
  assertClose('the losses', Math.abs(ours.loss / theirs.loss - 1), quantize ? 0.1 : 1e-3);

  const labels = {
    setup: `a client with ${threads} thread${threads > 1 ? 's' : ''}, ${tokens} tokens, ${quantize ?? 'bfloat16'} weights,`,
    baselineName: `${theirs.name} with checkpointing, in ${peftType},`,
  };
  const note = `The client downloaded ${(ours.downloadedBytes / 1e9).toFixed(2)} GB.`;
  yield {
    row: `${size} step memory`,
    ours: ours.peakBytes / 1e9,
    theirs: theirs.peakBytes / 1e9,
    unit: 'GB',
    ...labels,
    note,
  };
  yield { row: `${size} step time`, ours: ours.seconds, theirs: theirs.seconds, unit: 's', ...labels };
}
