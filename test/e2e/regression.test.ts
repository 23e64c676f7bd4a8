import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { resolveJob } from '../../jobs/resolve.js';
import { packagePath } from '../../shared/node/files.js';
import { covey, simulated, start } from '../support/cli.js';
import { scratch } from '../support/files.js';
import { FEATURES, ORACLE, PATIENTS, splitByHospital, toRecords } from '../support/patients.js';
import { csvOf } from '../support/tables.js';

const findTable = ({ events }, name) =>
  toRecords(events.find((event) => event.event === 'table' && event.name === name));

test('four client processes fit a Cox model under secure aggregation, which then predicts, evaluates and exports', async () => {
  const sites = splitByHospital([...FEATURES, 'months', 'died']);
  // Each site tests on its training rows, so that the oracle's concordance applies.
  const siteFiles = Object.entries(sites).flatMap(([site, rows]) =>
    ['train', 'test'].map((split) => [`${site}/${split}.csv`, csvOf(rows)]),
  );
  const cwd = scratch({
    ...Object.fromEntries(siteFiles),
    'all.csv': csvOf(PATIENTS),
    'new.csv': csvOf(splitByHospital(FEATURES).north.slice(0, 12)),
    'job.yaml':
      'method: cox\ndata: { time: months, event: died }\nclients: { count: 4 }\nprivacy: { secureAggregation: true }',
  });
  const flags = ['--backend', 'cpu', '--json'];
  const server = start(['server', 'job.yaml', '--out', 'run', '--listen', '127.0.0.1:0', ...flags], { cwd });
  const [, address] = await server.sees(/Listening on (\S+)\. /);
  for (const site of Object.keys(sites))
    start(['client', address, '--name', site, '--data', site, '--state', `state-${site}`, ...flags], { cwd });
  const result = await server.exited;

  expect(result.status, result.stderr).toBe(0);
  for (const { term, coefficient, standardError } of findTable(result, 'coefficients'))
    expect([coefficient, standardError]).toEqual(ORACLE.cox.terms[term].slice(0, 2).map((x) => expect.closeTo(x, 5)));
  expect(readFileSync(join(cwd, 'run', 'coefficients.csv'), 'utf8')).toMatch(/^term,.*hazardRatio.*\nage,0\.0/);
  const { metrics } = result.events.find(({ event }) => event === 'round');
  expect(Math.abs(metrics.concordance - ORACLE.cox.concordance)).toBeLessThan(0.002);
  expect(Object.keys(metrics).filter((name) => name.startsWith('accuracy'))).toEqual([]);

  const evaluated = await covey(['evaluate', 'run', '--data', 'all.csv', ...flags], { cwd });
  expect(evaluated.events[0].metrics.concordance).toBeCloseTo(ORACLE.cox.concordance, 9);
  const predicted = await covey(['predict', 'run', '--data', 'new.csv', '--backend', 'cpu'], { cwd });
  const [header, ...risks] = predicted.stdout.trim().split('\n');
  expect(header).toBe('risk');
  expect(risks.map(Number)).toEqual(ORACLE.cox.predictions.map((risk) => expect.closeTo(risk, 4)));
  expect((await covey(['export', 'run'], { cwd })).stdout).toContain('risk');
});

test('the example of glm finds the effects that its data was drawn with', async () => {
  const result = await simulated(scratch(), packagePath('examples', 'glm.yaml'), '--out', 'run');
  const smoker = findTable(result, 'coefficients').find(({ term }) => term === 'smoker');
  expect(smoker.low).toBeLessThan(0.75);
  expect(smoker.high).toBeGreaterThan(0.75);
  expect(smoker.ratioLow).toBeGreaterThan(1);
});

test('covey explain says what the sums of a regression reveal', async () => {
  const { stdout } = await covey(['explain', packagePath('examples', 'cox.yaml')]);
  expect(stdout).toMatch(/its gradient and its Hessian\..* but no time\. The server sees only totals over sites/);
  expect(stdout).toContain('a dishonest server can choose ones that single out a row, even under secure aggregation');
  expect(stdout).toContain('counts of the test rows by time, event and predicted risk');
});

test.each([
  ['glm', ['--label', 'relapsed', '--set', 'method=glm']],
  ['cox', ['--set', 'data.time=months', '--set', 'data.event=died']],
])('covey init writes a job of %s under which no site leaves rows out', async (name, flags) => {
  const cwd = scratch({ 'few.csv': csvOf(PATIENTS.slice(0, 140)) });
  const { stdout } = await covey(['init', 'few.csv', ...flags], { cwd });
  const { job } = await resolveJob(parse(stdout));
  expect(job).toMatchObject({ method: { name }, data: { partition: { name: 'iid' } } });
  expect(job.privacy.secureAggregation).toBeDefined();
  expect(stdout).not.toContain('# privacy:');
});

test('covey stats shows histograms and survival curves of all the rows', async () => {
  const result = await covey(['stats', packagePath('examples', 'stats.yaml'), '--json']);
  expect(findTable(result, 'histograms').map(({ rows }) => rows)).toEqual(ORACLE.histogram);
  expect(findTable(result, 'kaplan-meier')[0]).toMatchObject({ group: 'stage = I', time: 6, atRisk: 168 });
});
