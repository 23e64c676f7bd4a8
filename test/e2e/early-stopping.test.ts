import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { covey, sets, simulated, start } from '../support/cli.js';
import { scratch } from '../support/files.js';
import { rareDisease } from '../support/rare-disease.js';
import { csvOf } from '../support/tables.js';

// A large network on few rows soon learns them by heart.
const job = `
rounds: 60
model: { name: mlp, hidden: [64] }
data: { path: patients.csv, validationFraction: 0.3 }
clients: { count: 2 }
train: { epochs: 4, classWeights: balanced, optimizer: { name: adam, lr: 0.01 }, earlyStopping: { patience: 4 } }
`;

describe.each(['fedavg', 'local'])('under %s', (method) => {
  const folder = scratch({ 'job.yaml': job, 'patients.csv': csvOf(rareDisease(1000, 1)) });
  const args = (out) => ['job.yaml', '--out', out, ...sets({ method })];

  test('a run that is killed ends with the same round and bits, and every output names that round', async () => {
    const { done, events, stderr } = await simulated(folder, ...args('whole'));
    const { round, metric, value } = done.best;
    const rounds = events.filter(({ event }) => event === 'round');
    expect(done.rounds).toBe(round + 4);
    expect(value).toBe(Math.max(...rounds.map(({ metrics }) => metrics[metric])));
    expect(done.metrics).toEqual(rounds[round - 1].metrics);
    expect(stderr).toContain(done.endedEarly);

    const command = ['simulate', '--backend', 'cpu', '--workers', '1', ...args('killed')];
    const killed = start(command, { cwd: folder });
    await killed.sees(new RegExp(`round ${round + 1}\\b.*best: round ${round}, validationAuc`));
    killed.signalAll('SIGKILL');
    await killed.exited;
    const { stdout } = await covey(command, { cwd: folder });
    const keptNote = `The run keeps round ${round}, which had the best validationAuc`;
    expect(stdout).toContain(done.modelSha256);
    expect(stdout).toContain(keptNote);

    const {
      events: [status],
    } = await covey(['status', 'killed', '--json'], { cwd: folder });
    expect(status).toMatchObject({
      state: 'finished',
      endedEarly: done.endedEarly,
      best: done.best,
      metrics: done.metrics,
    });
    expect(readFileSync(join(folder, 'killed', 'report.html'), 'utf8')).toContain(`${done.endedEarly} ${keptNote}`);
  });
});
