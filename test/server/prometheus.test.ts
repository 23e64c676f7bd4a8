import { expect, test } from 'vitest';
import { createScraper } from '../../server/monitoring/prometheus.js';
import { total } from '../../shared/math.js';
import { serveInMemory, tally } from '../support/federation.js';

const jobs = { list: async () => ({ jobs: [{ state: 'running' }] }) };

/** The samples of a scrape, by name and labels. */
const parseSamples = ({ text }) =>
  Object.fromEntries([...text.matchAll(/^(covey_\S+) (\S+)$/gm)].map(([, name, value]) => [name, Number(value)]));

test('counters cover every round once, however the scrapes fall, and the released gauges stay', async () => {
  const server = await serveInMemory({ rounds: 3, clients: { count: 2 } }, { method: tally() });
  const router = { run: server.run };
  const scrape = createScraper(router, jobs);
  expect(parseSamples(await scrape())['covey_committed_rounds_total{run="run"}']).toBe(0);
  await Promise.all([server.client('a').done, server.client('b').done]);
  const history = await server.run.folder.store.history();

  const [, result] = await Promise.all([scrape(), scrape()]);

  const { bytesDown, bytesUp, seconds } = history.at(-1);
  expect(parseSamples(result)).toMatchObject({
    'covey_committed_rounds_total{run="run"}': 3,
    'covey_accepted_replies_total{run="run"}': 6,
    'covey_training_seconds_total{run="run"}': total(history.map((round) => round.seconds)),
    'covey_sent_bytes_total{run="run"}': total(history.map((round) => round.bytesDown)),
    'covey_received_bytes_total{run="run"}': total(history.map((round) => round.bytesUp)),
    'covey_round_sent_bytes{run="run"}': bytesDown,
    'covey_round_received_bytes{run="run"}': bytesUp,
    'covey_round{run="run"}': 3,
    'covey_rounds{run="run"}': 3,
    'covey_round_seconds{run="run"}': seconds,
    'covey_round_clients{run="run"}': 2,
    'covey_round_refusals{run="run"}': 0,
    'covey_round_bytes_down{run="run"}': bytesDown,
    'covey_round_bytes_up{run="run"}': bytesUp,
    'covey_jobs{state="running"}': 1,
    'covey_jobs{state="failed"}': 0,
  });
  for (const [, name, type] of result.text.matchAll(/^# TYPE (covey_\S+) (\S+)$/gm))
    expect(type, name).toBe(name.endsWith('_total') ? 'counter' : 'gauge');

  router.run = undefined;
  expect(Object.keys(parseSamples(await scrape())).filter((name) => name.includes('run="'))).toEqual([]);
});
