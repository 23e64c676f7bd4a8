import { execFileSync } from 'node:child_process';
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as delay } from 'node:timers/promises';
import { describe, expect, test } from 'vitest';
import { SeededRandom } from '../../shared/random/seeded.js';
import { covey, sets, simulated, start } from '../support/cli.js';
import { fruitCsv, SEEDED_FRUIT_JOB as job, scratch } from '../support/files.js';

// SCAFFOLD has state on the server and on each client.
describe('under scaffold', () => {
  const method = 'scaffold';
  const folder = scratch({ 'job.yaml': job, 'fruit.csv': fruitCsv(400, 1) });
  const args = (out, ...more) => ['job.yaml', '--out', out, ...sets({ method }), ...more];
  const command = (...rest) => ['simulate', '--backend', 'cpu', '--json', ...args(...rest)];
  const hashOf = async (...rest) => (await simulated(folder, ...args(...rest))).done.modelSha256;

  test('kill -9 of the whole simulation, again and again, changes nothing', async () => {
    const long = ['--workers', '2', ...sets({ rounds: 30 })];
    const random = new SeededRandom(method);
    const printed = [];
    let kills = 0;
    for (; kills < 6; kills++) {
      const run = start(command('killed', ...long), { cwd: folder });
      // The delay picks the moment; any moment must do. Every other kill comes during start-up.
      if (kills % 2) await run.sees(/"event"/);
      await delay(random.below(kills % 2 ? 60 : 900));
      run.signalAll('SIGKILL');
      printed.push(...(await run.exited).events);
    }
    const { events, done } = await simulated(folder, ...args('killed', ...long));
    expect(done.modelSha256).toBe(await hashOf('long', ...long));
    const rounds = [...printed, ...events].flatMap(({ round }) => round ?? []);
    expect(rounds).toEqual([...new Set(rounds)]);
    expect(printed[0].round).toBeLessThan(30);
    expect(readdirSync(join(folder, 'killed', 'blobs'))).toHaveLength(1);
  });

  test('a worker that is killed is replaced', async () => {
    const run = start(command('worker', '--workers', '1', ...sets({ rounds: 30 })), { cwd: folder });
    await run.sees(/"round":2/);
    const [worker] = execFileSync('pgrep', ['-P', String(run.pid)], { encoding: 'utf8' }).split('\n');
    process.kill(Number(worker), 'SIGKILL');
    expect((await run.exited).done.modelSha256).toBe(await hashOf('long', ...sets({ rounds: 30 })));
  });
});

test('killing the server before or after each of its writes, and repeating the command, gives the same file', async () => {
  const folder = scratch({
    'job.yaml': 'rounds: 2\nmethod: central\nmodel: linear\ndata: { path: fruit.csv }',
    'fruit.csv': fruitCsv(100, 1),
  });
  const args = (out) => ['job.yaml', '--out', out];
  const modelIn = (out) => readFileSync(join(folder, out, 'model.safetensors'));
  const { done } = await simulated(folder, ...args('whole'));

  // Node's own flags reach neither workers nor threads, so only the server's process is harmed.
  const nodeFlags = ['--import', new URL('../support/die-at-write.mjs', import.meta.url).href];
  let moment = 1;
  for (; ; moment++) {
    const out = `died-${moment}`;
    const { signal } = await covey(['simulate', '--backend', 'cpu', ...args(out)], {
      cwd: folder,
      nodeFlags,
      env: { DIE_AT: moment },
    });
    if (signal !== 'SIGKILL') break;
    expect((await simulated(folder, ...args(out))).done.modelSha256, `moment ${moment}`).toBe(done.modelSha256);
    expect(modelIn(out)).toEqual(modelIn('whole'));
  }
  expect(moment).toBeGreaterThan(16);
});
