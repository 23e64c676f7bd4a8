import { expect, test } from 'vitest';
import { toJsonLines } from '../../datasets/formats/json.js';
import { range } from '../../shared/math.js';
import { packagePath } from '../../shared/node/files.js';
import { covey, simulated } from '../support/cli.js';
import { scratch } from '../support/files.js';

const PLUGIN = ['--plugin', packagePath('examples', 'own-ranker.ts')];

const JOB = `
rounds: 2
method: fedavg
model: { name: next-item, width: 4 }
data: { path: clicks.jsonl }
clients: { count: 2 }
train: { steps: 20 }
`;

/** Item i is always followed by item i + 1, in a cycle of 5. */
const clicks = range(60).map((i) => ({
  user: `user${i}`,
  history: [`item${i % 5}`],
  clicked: [`item${(i + 1) % 5}`],
  split: i < 50 ? 'train' : 'test',
}));

test("a plugin's ranker trains through a job, and its saved model predicts only with the plugin", async () => {
  const cwd = scratch({ 'job.yaml': JOB, 'clicks.jsonl': toJsonLines(clicks) });
  const { done } = await simulated(cwd, 'job.yaml', ...PLUGIN, '--out', 'run');
  expect(done.metrics.ndcg10).toBe(1);

  const predict = ['predict', 'run', '--backend', 'cpu', '--query', '{ history: [item2] }', '--top', '1', '--json'];
  const withPlugin = await covey([...predict, ...PLUGIN], { cwd });
  expect(withPlugin.events, withPlugin.stderr).toMatchObject([{ event: 'prediction', items: [{ id: 'item3' }] }]);

  const withoutPlugin = await covey(predict, { cwd });
  expect(withoutPlugin.status).toBe(2);
  expect(withoutPlugin.stdout + withoutPlugin.stderr).toContain('which needs its --plugin');
});
