import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { toJsonLines } from '../../datasets/formats/json.js';
import { createClient } from '../../dist/client/node/index.js';
import { packagePath } from '../../shared/node/files.js';
import { covey, sets, simulated } from '../support/cli.js';
import { recorder, serve } from '../support/federation.js';
import { scratch } from '../support/files.js';
import { facts, near, papers, rankingJob } from '../support/rankings.js';

test('the ELStar example learns, resumes to the same bits on other workers, and recommends', async () => {
  const cwd = scratch();
  const job = [packagePath('examples', 'elstar.yaml'), ...sets({ 'data.generate.users': 200 })];
  const { done } = await simulated(cwd, ...job, '--out', 'whole', ...sets({ rounds: 2 }), '--workers', '2');
  expect(done.metrics.auc).toBeGreaterThan(done.metrics.popularityAuc + 0.2);
  expect(done.metrics.breadthCorrelation).toBeGreaterThan(0.3);
  await simulated(cwd, ...job, '--out', 'halves', ...sets({ rounds: 1 }), '--workers', '1');
  const resumed = await simulated(cwd, ...job, '--out', 'halves', ...sets({ rounds: 2 }), '--workers', '1');
  expect(resumed.done.modelSha256).toBe(done.modelSha256);

  const predict = (...args) => covey(['predict', 'whole', '--backend', 'cpu', ...args], { cwd });
  const { stdout } = await predict('--query', '{ history: [music-1, music-5] }', '--top', '2');
  expect(stdout).toMatch(/^query,rank,id,score\n1,1,music-\d+,[\d.]+\n1,2,music-\d+,[\d.]+\n$/);
  expect(await predict('--prompt', 'music')).toMatchObject({
    status: 2,
    stderr: expect.stringContaining('needs a user\'s "history"'),
  });
});

function clientOf(options) {
  const client = createClient({ state: scratch(), backend: 'cpu', ...options });
  const log = recorder();
  client.on('warning', (details) => log.onEvent({ event: 'warning', ...details }));
  onTestFinished(() => client.close());
  return Object.assign(client, log);
}

test("an app searches its own papers through the server's encoder, as the command does", async () => {
  const model = { name: 'unifar', encoder: packagePath('test', 'fixtures', 'encoder') };
  const server = await serve({ ...rankingJob('unifar', 1), method: 'unifar', model });
  const state = scratch();
  const data = join(scratch({ 'own.jsonl': toJsonLines(papers('a')) }), 'own.jsonl');
  const first = clientOf({ data, state });
  await first.join(server.address);
  await first.close();
  const later = clientOf({ data, state });
  const [list] = await later.rank([{ question: 'the cat' }], { top: 3 });
  const { events } = await covey([
    'predict',
    server.out,
    '--prompt',
    'the cat',
    '--context',
    data,
    '--top',
    '3',
    '--json',
    '--backend',
    'cpu',
  ]);
  expect(list).toHaveLength(3);
  expect(events[0].items).toEqual(list.map(({ id, score }) => ({ id, score: near(score) })));
  await expect(later.complete(['the'])).rejects.toThrow('Use rank()');
});

test('an app forecasts from the facts that it has added, and a bad one is left out', async () => {
  const client = clientOf({ data: facts('a') });
  const fresh = { subject: 'item1', relation: 'pays', object: 'item2', time: 987009, split: 'test' };
  const onEvent = ({ event, round }) =>
    event === 'round' && round === 1 && client.add([fresh, { ...fresh, object: 'Mars' }]);
  const server = await serve({ ...rankingJob('t-mkr', 1), method: 't-mkr', rounds: 4 }, { onEvent });
  await client.join(server.address);
  expect(client.events.map(({ message }) => message)).toEqual([
    expect.stringMatching(/Example 22: its object "Mars".*left out/),
  ]);
  const query = [{ subject: 'item1', relation: 'meets' }];
  expect(await client.rank(query)).toEqual(await client.rank(query, { context: [...facts('a'), fresh] }));
  expect(await client.rank(query)).not.toEqual(await client.rank(query, { context: facts('a') }));
});
