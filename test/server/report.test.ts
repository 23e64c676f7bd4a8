import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { addBaselineToReport } from '../../server/report/baseline.js';
import { readReportFile } from '../../server/report/report-file.js';
import { WarningLog } from '../../server/run/warning-log.js';
import { range, total } from '../../shared/math.js';
import { fruitData, serveInMemory, tally } from '../support/federation.js';
import { fruitCsv, scratch } from '../support/files.js';

const LINEAR = { rounds: 1, model: 'linear', clients: { count: 3 } };

/** Runs a job to its end. Site `c` has 3 test rows, and the others 12. */
async function finish(job, options) {
  const server = await serveInMemory(job, options);
  const clients = [...'abc'].map((id) => server.client(id, { data: fruitData(id, id === 'c' ? 15 : 60) }));
  await server.finished;
  for (const client of clients) client.kill();
  await server.close();
  return { ...server, report: await readReportFile(server.out) };
}

test("has each site's rows and scores, but for a site with too few test rows", async () => {
  const { report, matching } = await finish(LINEAR);
  const [{ clientMetrics }] = matching({ event: 'round' });
  expect(report.sites).toEqual([
    { name: 'a', trainingRows: 48, contributions: 1, scores: { round: 1, metrics: clientMetrics.a } },
    { name: 'b', trainingRows: 48, contributions: 1, scores: { round: 1, metrics: clientMetrics.b } },
    { name: 'c', trainingRows: 12, contributions: 1, hasFewTestRows: true },
  ]);
  expect(Object.keys(report.history[0].clientMetrics)).toEqual(['a', 'b']);
  expect(report.history[0].metrics).not.toHaveProperty('accuracyWorst');
  expect(report.data.rows).toBe(108);
  expect(report.settings).toMatchObject({ 'method.name': 'fedavg', 'model.name': 'linear', 'clients.count': '3' });
});

test('counts only the sites that were drawn, also across a restart', async () => {
  const options = { method: tally(), out: join(scratch(), 'run'), homes: scratch() };
  const clients = { count: 3, perRound: 1 };
  const first = await finish({ rounds: 1, clients }, options);
  expect(first.report).toMatchObject({ siteCount: 3, contributorCount: 1 });

  const { report, finished } = await finish({ rounds: 4, clients }, options);
  // The digits of a tally say how often each site was counted.
  const counted = total(report.sites.map(({ contributions }, i) => contributions * 10 ** i));
  expect(counted).toBe((await finished).model.total.data[0]);
});

test('a stopped run has a report, and its warnings outlast the restart', async () => {
  const options = { method: tally(), out: join(scratch(), 'run'), homes: scratch() };
  const job = { rounds: 'forever', clients: { count: 3 }, schedule: { intervalSeconds: 3600 } };
  const server = await serveInMemory(job, options);
  server.run.warn('Mind the gap.');
  const clients = [...'abc'].map((id) => server.client(id, { data: fruitData(id, id === 'c' ? 15 : 60) }));
  await server.sees({ event: 'round' });
  await server.close();
  for (const client of clients) client.kill();
  expect(await readReportFile(server.out)).toMatchObject({ state: 'interrupted', round: 1 });

  const { report } = await finish({ rounds: 2, clients: job.clients }, options);
  expect(report.warnings.listed).toContainEqual({ round: 1, message: 'Mind the gap.' });
});

test('of very many warnings, the first and the latest are kept, and the rest are counted', () => {
  const log = new WarningLog();
  for (const round of [...range(130), 0]) log.add({ round, message: `Warning ${round}` });
  expect(log.snapshot.listed.map(({ round }) => round)).toEqual([...range(50), ...range(50).map((i) => 80 + i)]);
  expect(log.snapshot.droppedCount).toBe(30);
});

test('under differential privacy it has the epsilon, and nothing that epsilon does not cover', async () => {
  const folder = scratch({ 'public.csv': fruitCsv(30, 9) });
  const job = { ...LINEAR, server: { data: join(folder, 'public.csv') }, privacy: { dp: true } };
  const server = await serveInMemory(job);
  server.run.warn('b has come back with different data.');
  for (const id of 'abc') server.client(id);
  const { last } = await server.finished;
  const report = await readReportFile(server.out);
  expect(report.privacy.dp).toMatchObject({ unit: 'site', epsilon: last.metrics.epsilon });
  expect(report.sites).toEqual([{ name: 'a' }, { name: 'b' }, { name: 'c' }]);
  expect(JSON.stringify(report)).not.toContain('different data');
  expect(JSON.stringify(report)).not.toContain(folder);
});

describe('a baseline', () => {
  test('shows no more of a site than the run itself may', async () => {
    const alone = await finish({ ...LINEAR, method: 'local' });
    const masked = await finish({ ...LINEAR, privacy: { secureAggregation: true } });
    expect(alone.report.sites[0].scores).toBeDefined();
    expect(await addBaselineToReport(masked.out, alone.out)).toMatchObject({ mismatch: undefined });
    const { baseline, sites } = await readReportFile(masked.out);
    const withheld = [...'abc'].map((name) => ({ name, contributions: 1 }));
    expect(sites).toEqual(withheld);
    expect(baseline.sites).toEqual(withheld);
    expect(baseline.history[0].metrics.accuracy).toBe(alone.report.history[0].metrics.accuracy);
  });

  test('of one site gives no overall verdict, but that site can be compared', async () => {
    const together = await finish(LINEAR);
    const alone = await serveInMemory({ ...LINEAR, clients: { count: 1 } });
    alone.client('a');
    await alone.finished;
    await addBaselineToReport(together.out, alone.out);
    const { baseline } = await readReportFile(together.out);
    expect(baseline).toMatchObject({ mismatch: 'they were scored at different sites', areSitesComparable: true });
  });

  test('with other test rows is said to have them, and a wrong folder is refused with the report unchanged', async () => {
    const { out } = await finish({ rounds: 1, clients: { count: 3 } }, { method: tally() });
    const other = await finish({ rounds: 1, clients: { count: 3 }, seed: 2 }, { method: tally() });
    expect((await addBaselineToReport(out, other.out)).mismatch).toBe('they differ in seed');

    const html = readFileSync(join(out, 'report.html'), 'utf8');
    await expect(addBaselineToReport(out, out)).rejects.toThrow('its own baseline');
    await expect(addBaselineToReport(out, scratch())).rejects.toThrow('has no report.html');
    for (const [content, message] of [
      [html.slice(0, 100), 'is damaged'],
      [html.replace('{"format":1,', '{'), 'from an older Covey'],
      [html.replace('{"format":1,', '{"format":2,'), 'has format 2, from a newer Covey'],
    ]) {
      writeFileSync(join(other.out, 'report.html'), content);
      await expect(addBaselineToReport(out, other.out)).rejects.toThrow(message);
    }
    expect(readFileSync(join(out, 'report.html'), 'utf8')).toBe(html);
  });
});
