import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { Participant } from '../../client/runtime/participant.js';
import { SiteReporter } from '../../client/runtime/site-reporter.js';
import { computeStatistics } from '../../datasets/statistics.js';
import { isKeptInHistory } from '../../federation/history.js';
import { FOREVER } from '../../federation/schedule.js';
import { resolveJob } from '../../jobs/resolve.js';
import { readReportFile } from '../../server/report/report-file.js';
import { range } from '../../shared/math.js';
import { createMemoryClientStorage } from '../../simulations/memory-server.js';
import { fruitData, serve, serveInMemory, tally } from '../support/federation.js';
import { fruitCsv, scratch } from '../support/files.js';

test('"forever" is a number to clients, and they are not sent the schedule', async () => {
  const server = await serveInMemory({ rounds: 'forever', schedule: { intervalSeconds: 5 } });
  const { jobJson } = await server.connect('k'.repeat(32)).getJob({ protocolVersion: 1 });
  expect(JSON.parse(jobJson).rounds).toBe(FOREVER);
  expect(JSON.parse(jobJson)).not.toHaveProperty('schedule');
});

test.each([
  [{ rounds: 'forever', privacy: { dp: { epsilon: 8 } } }, 'a private run cannot go on for ever'],
  [{ schedule: { overSelection: 1.3 }, privacy: { dp: true } }, 'schedule.overSelection'],
  [{ schedule: { newDataOnly: true }, privacy: { dp: true } }, 'schedule.newDataOnly'],
  [{ schedule: { overSelection: 0.5 } }, 'schedule.overSelection'],
])('%j is refused', async (job, why) => {
  await expect(resolveJob(job)).rejects.toThrow(why);
});

test.each([
  [{ rounds: 'forever', method: 'fedpdm' }, 'follows a schedule over the whole run'],
  [{ method: 'fedbuff', schedule: { overSelection: 2 } }, 'keeps its own clients at work'],
])('%j is refused before round 1', async (job, why) => {
  const server = await serveInMemory({ ...job, clients: { count: 1 } });
  server.client('a');
  await expect(server.finished).rejects.toThrow(why);
});

test('with newDataOnly, a round draws only the clients whose data has changed since they contributed', async () => {
  const job = { rounds: 'forever', clients: { count: 2, quorum: 1 }, schedule: { newDataOnly: true } };
  const server = await serveInMemory(job, { method: tally(), heartbeatMs: 200 });
  const versions = { a: 1, b: 1 };
  for (const id of 'ab') {
    const data = fruitData(id);
    const reporter = new SiteReporter({ getVersion: () => String(versions[id]) }, id, () => {});
    const participant = new Participant(id, () => data, createMemoryClientStorage(id).openStore(), { reporter });
    const description = computeStatistics(data, server.run.job.data);
    server.client(id, { prepare: async () => ({ participants: [participant], description }) });
  }
  expect((await server.sees({ event: 'waiting', round: 2 })).next).toBe(
    'It opens when 1 can be drawn. With no new data: a, b.',
  );
  versions.b++;
  await server.sees({ event: 'waiting', round: 3 });
  expect(server.matching({ event: 'round' }).map(({ clients }) => clients)).toEqual([2, 1]);
  expect(server.run.roster.getStateId('a')).toMatch(/^1-/);
  expect(server.run.roster.getStateId('b')).toMatch(/^2-/);
});

test('a long history keeps at most 500 rounds, and never takes one back', () => {
  const keptAt = (last) =>
    range(last)
      .map((i) => i + 1)
      .filter((round) => isKeptInHistory(round, last));
  expect(keptAt(500)).toHaveLength(500);
  for (const last of [501, 1000, 1001, 4321, 100_000]) {
    expect(keptAt(last).length).toBeLessThanOrEqual(500);
    expect(keptAt(last).slice(-250)).toEqual(range(250).map((i) => last - 249 + i));
    expect(keptAt(last + 1).filter((round) => round <= last && !isKeptInHistory(round, last))).toEqual([]);
  }
});

test('an endless run thins its history, forgets a stateless client that has long gone, and ends when given a last round', async () => {
  const stateless = tally();
  const create = () => {
    const method = stateless.create();
    const { run } = method.tasks[0];
    method.tasks[0].run = async (...args) => ({ ...(await run(...args)), state: undefined });
    return method;
  };
  const method = { ...stateless, create };
  const job = { rounds: 'forever', clients: { count: 2, perRound: 1, deadlineSeconds: 0.5 } };
  const server = await serveInMemory(job, { method });
  server.client('a');
  const b = server.client('b');
  await server.sees({ event: 'round' });
  b.kill();
  await server.sees({ event: 'round', round: 601 });
  await server.close();
  const { store } = server.memoryStorage;
  const history = await store.history();
  expect(history.filter(({ round }) => round <= 350).map(({ round }) => round)).toEqual(
    range(87).map((i) => 4 * i + 4),
  );
  expect((await store.members()).map(({ id }) => id)).toEqual(['a']);
  expect(readFileSync(join(server.out, 'metrics.jsonl'), 'utf8').trim().split('\n')).toHaveLength(history.length);

  const rounds = history.at(-1).round;
  const ended = await serveInMemory({ ...job, rounds }, { method, out: server.out });
  expect((await ended.finished).last.round).toBe(rounds);
  expect(ended.run.totals.bytesUp).toBe(rounds * history[0].bytesUp);
});

test('the folder has the model of the last committed round, while the run goes on and after it is stopped', async () => {
  const job = { model: 'linear', clients: { count: 1 } };
  const readModel = ({ out }) => readFileSync(join(out, 'model.safetensors'));
  const short = await serveInMemory({ ...job, rounds: 1 });
  short.client('a');
  await short.finished;

  const endless = await serveInMemory({ ...job, rounds: 'forever', schedule: { intervalSeconds: 3600 } });
  endless.client('a');
  await endless.sees({ event: 'round' });
  await endless.close();
  expect(readModel(endless)).toEqual(readModel(short));
});

test('the report of a run with secret cohorts shows nothing that gives away their sizes', async () => {
  const data = join(scratch({ 'public.csv': fruitCsv(30, 9) }), 'public.csv');
  const readReport = async (perRound) => {
    const job = { rounds: 3, model: 'linear', compression: 'int8', clients: { count: 3, perRound }, server: { data } };
    const server = await serve({ ...job, privacy: { dp: true } });
    for (const id of 'abc') server.client(id);
    await server.finished;
    return JSON.stringify(await readReportFile(server.out));
  };
  const sizes = /"(bytesUp|bytesDown|seconds|clients|contributions|contributorCount)":\d|"lanes"/;
  expect(await readReport(2)).not.toMatch(sizes);
  expect(await readReport(3)).toMatch(sizes);
});
