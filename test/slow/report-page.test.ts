import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { parse } from 'csv-parse/sync';
import { expect, test } from 'vitest';
import { holdOut } from '../../datasets/rows.js';
import { JobCancelledError } from '../../server/jobs/job-status.js';
import { addBaselineToReport } from '../../server/report/baseline.js';
import { range } from '../../shared/math.js';
import { packagePath } from '../../shared/node/files.js';
import { SeededRandom } from '../../shared/random/seeded.js';
import { copyFixture } from '../compatibility/release-fixtures.js';
import { launch } from '../support/browser.js';
import { covey, simulated } from '../support/cli.js';
import { runExternalSite } from '../support/external-site.js';
import { failing, serveInMemory, tableOf, tally } from '../support/federation.js';
import { fruitCsv, scratch } from '../support/files.js';
import { finish } from '../support/methods.js';
import { checkPage, tabTo } from '../support/pages.js';
import { splitByHospital } from '../support/patients.js';
import { runOnRankings } from '../support/rankings.js';
import { riddleJob, riddlesOf } from '../support/riddles.js';

const LONG_NAME = 'St-Bartholomews-University-Hospital-Department-of-Oncology';

/** Opens reports with no network, in one tab. */
async function launchReader() {
  const page = await (await launch()).open('about:blank', { offline: true });
  const requests = [];
  page.on('request', (request) => requests.push(request.url()));
  const open = async (folder) => {
    const url = pathToFileURL(join(folder, 'report.html')).href;
    requests.length = 0;
    await page.goto(url);
    expect(page.errors).toEqual([]);
    expect(requests).toEqual([url]);
  };
  const card = (name) => page.locator('.card', { has: page.getByRole('heading', { level: 2, name, exact: true }) });
  const listTitles = () => page.getByRole('heading', { level: 2 }).allTextContents();
  const readFigures = () => page.locator('.figure').allInnerTexts();
  return { page, open, card, listTitles, readFigures };
}

async function downloadByKeyboard(page, fileName) {
  await tabTo(page, page.getByRole('button', { name: `download ${fileName}` }));
  const [download] = await Promise.all([page.waitForEvent('download'), page.keyboard.press('Enter')]);
  return parse(readFileSync(await download.path()));
}

/** axe-core takes seconds for each page, so CI checks only the pages of the first two tests with it. */
const checkPageOutsideCi = (page, state) => (process.env.CI ? undefined : checkPage(page, state));

const readLastRound = (folder) =>
  JSON.parse(readFileSync(join(folder, 'metrics.jsonl'), 'utf8').trim().split('\n').at(-1));
const toPercent = (fraction) => `${(100 * fraction).toFixed(1)}%`;

test('a simulation with a baseline says whether federating helped, for whom, and with which settings', async () => {
  const patients = readFileSync(packagePath('examples', 'patients.csv'), 'utf8');
  const job = {
    rounds: 4,
    model: 'linear',
    data: {
      path: 'patients.csv',
      label: 'relapsed',
      ignore: ['visits', 'months', 'died'],
      partition: { name: 'column', column: 'hospital' },
    },
    train: { batchSize: 16, optimizer: { lr: 0.1 } },
    evaluate: { on: 'own' },
  };
  const cwd = scratch({
    'patients.csv': patients.replace(/^(north|south)/gm, `${LONG_NAME}-$1`),
    'job.json': JSON.stringify(job),
  });
  await simulated(cwd, 'job.json', '--out', LONG_NAME, '--baseline', 'local', '--workers', '1');
  const folder = join(cwd, LONG_NAME);
  const together = readLastRound(folder);
  const alone = readLastRound(join(folder, 'baselines', 'local'));
  const { page, open, card, listTitles } = await launchReader();
  await open(folder);

  expect(await card('Did federating help?').innerText()).toContain(
    `${toPercent(together.metrics.accuracyMean)} with fedavg, and ${toPercent(alone.metrics.accuracyMean)} with each site alone`,
  );
  const [head, ...rows] = await downloadByKeyboard(page, 'sites.csv');
  expect(head.slice(0, 4)).toEqual(['Site', 'Change', 'Alone', 'With fedavg']);
  expect(rows).toHaveLength(4);
  for (const [site, change, before, after] of rows) {
    expect(Number(before)).toBe(alone.clientMetrics[site].accuracy);
    expect(Number(after)).toBe(together.clientMetrics[site].accuracy);
    expect(Number(change)).toBe(after - before);
  }
  const helped = rows.filter(([, change]) => change > 0).length;
  const summary = rows.every(([, change]) => change < 0)
    ? 'worse with fedavg than alone for all 4'
    : `for ${helped} of 4`;
  expect(await card('For whom?').innerText()).toContain(summary);

  const settings = card('With which settings?');
  expect(await settings.innerText()).toMatch(/train\.optimizer\.lr\s+0\.1/);
  await tabTo(page, settings.locator('summary'));
  await page.keyboard.press('Enter');
  expect(await settings.innerText()).toMatch(/evaluate\.on\s+own/);

  const curve = page.getByRole('slider', { name: 'ROC AUC' });
  await tabTo(page, curve);
  await page.keyboard.press('ArrowLeft');
  expect(await curve.getAttribute('aria-valuetext')).toMatch(/^round 3, test 0\.\d+/);

  const [, ...confusion] = await downloadByKeyboard(page, 'confusion.csv');
  expect(confusion.map(([, ...counts]) => counts.map(Number))).toEqual(together.tables.confusion.counts);
  expect(await listTitles()).toEqual(expect.arrayContaining(['ROC curve', 'Calibration', 'Privacy']));
  expect(await card('Data').innerText()).toContain('480 training rows at 4 sites');
  expect(readFileSync(join(folder, 'report.html'), 'utf8')).not.toContain(cwd);
  await checkPage(page, 'report-baseline');
});

test("users' text stays text in every panel and download", async () => {
  const markup = '</script><img src=x onerror=window.ran=true>';
  const formula = '=1+1';
  const random = new SeededRandom('text');
  const pick = () => [markup, formula][random.below(2)];
  const createData = (id) => {
    const lines = range(60).map(() => [random.normal(), pick(), pick()].join());
    return holdOut(
      { train: tableOf([`${formula},${markup},$&label`, ...lines].join('\n')) },
      0.2,
      new SeededRandom(id),
    );
  };
  const refusing = (transport) => ({
    ...transport,
    submit: ({ clientId, assignmentId }) => transport.submit({ clientId, assignmentId, failure: formula + markup }),
  });
  const run = async (name, job, wrap) => {
    const server = await serveInMemory({ clients: { count: 3, quorum: 2 }, ...job }, { out: join(scratch(), name) });
    server.run.warn(markup);
    for (const id of 'abc') server.client(id, { data: createData(id), wrap: id === 'c' ? wrap : undefined });
    await server.finished;
    return server.out;
  };
  const folder = await run('<i>run', { method: 'glm', data: { minCount: 2 } }, refusing);
  await addBaselineToReport(folder, await run('=baseline<i>', { method: { name: 'glm', l2: 1 } }));
  const { page, open, card } = await launchReader();
  await open(folder);

  expect(await page.getByRole('heading', { level: 1 }).textContent()).toBe('<i>run');
  for (const title of ['Warnings', 'Coefficients', 'Confusion matrix', 'Data', 'Refused replies'])
    expect(await card(title).textContent()).toContain(markup);
  expect(await page.locator('main img, main script, main i:not(.legend i)').count()).toBe(0);
  expect(await page.evaluate('window.ran')).toBeUndefined();
  const cells = [];
  for (const label of await page.getByRole('button').evaluateAll((buttons) => buttons.map((each) => each.ariaLabel)))
    cells.push(...(await downloadByKeyboard(page, label.split(' ').at(-1))).flat());
  expect(cells).toEqual(expect.arrayContaining([`'${formula}`, "'=baseline<i>"]));
  expect(cells.filter((cell) => cell.startsWith('='))).toEqual([]);
  await checkPage(page, 'report-markup');
});

async function runOnPatients(job, columns) {
  const server = await serveInMemory({ clients: { count: 4 }, ...job });
  for (const [id, patients] of Object.entries(splitByHospital(['age', 'stage', ...columns]))) {
    const text = [Object.keys(patients[0]), ...patients.map(Object.values)].join('\n');
    server.client(id, { data: holdOut({ train: tableOf(text, job.data) }, 0.2, new SeededRandom(id)) });
  }
  await server.finished;
  return server;
}

async function runOnRiddles(method) {
  const server = await serveInMemory(riddleJob(method, 2));
  await finish(server, { a: { data: riddlesOf('x') }, b: { data: riddlesOf('y') } });
  return server;
}

async function runExternal() {
  const server = await serveInMemory({
    rounds: 2,
    model: { name: 'external', config: { lr: 0.1 } },
    clients: { count: 2 },
  });
  const score = (mean) => ({ metrics: { loss: { mean: 1 - mean, rows: 10 }, 'val/f1': { mean, rows: 10 } } });
  await Promise.all([runExternalSite(server, 'a', score(0.5)), runExternalSite(server, 'b', score(0.7))]);
  await server.finished;
  return server;
}

const KINDS = {
  regression: {
    run: () => runOnPatients({ rounds: 2, model: 'linear', data: { label: 'albumin' } }, ['albumin']),
    headline: 'RMSE',
    titles: ['RMSE', 'R²', 'Sites'],
  },
  survival: {
    run: () => runOnPatients({ method: 'cox', data: { time: 'months', event: 'died' } }, ['months', 'died']),
    headline: 'Concordance',
    titles: ['Coefficients'],
  },
  trees: {
    run: () => runOnPatients({ method: { name: 'boosted-trees', maxDepth: 2 }, rounds: 2 }, ['relapsed']),
    headline: 'Accuracy',
    titles: ['Importance', 'ROC AUC', 'ROC curve'],
  },
  statistics: {
    run: () => runOnPatients({ method: { name: 'stats', quantiles: { columns: ['age'] } } }, ['relapsed']),
    headline: 'Sites that took part',
    titles: ['Quantiles', 'Data'],
  },
  language: { run: () => runOnRiddles('fedavg'), headline: 'Loss', titles: ['Loss'] },
  reinforcement: { run: () => runOnRiddles('grpo'), headline: 'Pass@1', titles: ['Pass@1', 'Reward'] },
  external: { run: runExternal, headline: 'val/f1', titles: ['val/f1', 'Loss', 'Sites'] },
  ranking: { run: () => runOnRankings({ name: 't-mkr' }), headline: 'MRR', titles: ['MRR', 'Hits@10'] },
};

test('each kind of model has its own headline, curves and tables', async () => {
  const { page, open, listTitles, readFigures } = await launchReader();
  for (const [kind, { run, headline, titles }] of Object.entries(KINDS)) {
    await open((await run()).out);
    expect((await readFigures())[0].split('\n')[0], kind).toBe(headline);
    expect(await listTitles(), kind).toEqual(expect.arrayContaining(titles));
    await checkPageOutsideCi(page, `report-${kind}`);
  }
});

test('says how the run ended, who took part, and what privacy it spent', async () => {
  const { page, open, card, readFigures } = await launchReader();
  const readEnding = async () => [
    await page.locator('.pill').first().innerText(),
    await page.locator('.notice strong').first().innerText(),
  ];
  const endless = { rounds: 'forever', model: 'linear', clients: { count: 1 }, schedule: { intervalSeconds: 3600 } };
  for (const [state, stop, sentence] of [
    ['cancelled', (server) => server.fail(new JobCancelledError()), 'The run was cancelled after round 1.'],
    ['interrupted', (server) => server.close(), 'The run was stopped after round 1.'],
  ]) {
    const server = await serveInMemory(endless);
    server.client(LONG_NAME.slice(0, 32));
    await server.sees({ event: 'round' });
    stop(server);
    await server.finished.catch(() => {});
    await open(server.out);
    expect(await readEnding()).toEqual([state, sentence]);
    await checkPageOutsideCi(page, `report-${state}`);
  }

  const failed = await serveInMemory({ rounds: 2, clients: { count: 1 } }, { method: tally() });
  failed.client('a', { wrap: failing });
  await expect(failed.finished).rejects.toThrow('it is gone');
  await open(failed.out);
  expect(await readEnding()).toEqual(['failed', 'The run failed before it finished a round.']);
  await checkPageOutsideCi(page, 'report-failed');

  const sampled = await serveInMemory({ rounds: 1, model: 'linear', clients: { count: 30, perRound: 6 } });
  for (const i of range(30)) sampled.client(`site-${i}`);
  await sampled.finished;
  await open(sampled.out);
  expect(await readFigures()).toContainEqual(expect.stringMatching(/^Sites that took part\s+6\s+of 30 that joined$/));
  await checkPageOutsideCi(page, 'report-sampled');

  const data = join(scratch({ 'public.csv': fruitCsv(30, 9) }), 'public.csv');
  const job = {
    rounds: 3,
    model: 'linear',
    clients: { count: 3, perRound: 2 },
    server: { data },
    privacy: { dp: true },
  };
  const secret = await serveInMemory(job);
  for (const id of 'abc') secret.client(id);
  const { epsilon } = (await secret.finished).last.metrics;
  await open(secret.out);
  expect(await card('Privacy').innerText()).toContain(`spent an epsilon of ${epsilon.toFixed(2)}`);
  expect((await readFigures()).join()).not.toMatch(/took part|Sent by|Time in/);
  await checkPageOutsideCi(page, 'report-private');
});

test('a run of release 0.1.0 gives a report, and `covey report` puts another beside it', async () => {
  const cwd = copyFixture('simulation-scaffold');
  await simulated(cwd, 'job.json', '--out', 'run', '--workers', '1');
  const other = await runOnPatients({ rounds: 1, model: 'linear' }, ['relapsed']);
  const { status, stderr } = await covey(['report', 'run', '--baseline', other.out], { cwd });
  expect(status, stderr).toBe(0);
  expect(stderr).toContain('may not have the same test rows');

  const { page, open, card, readFigures } = await launchReader();
  await open(join(cwd, 'run'));
  const [headline, sites] = await readFigures();
  expect(headline).toContain(toPercent(readLastRound(join(cwd, 'run')).metrics.accuracy));
  // The release did not count each site's rounds, so the report does not claim who took part.
  expect(sites).toMatch(/^Sites\s+\d+\s+joined$/);
  expect(await card('How does it compare with fedavg?').innerText()).toContain('may not be comparable');
  await checkPageOutsideCi(page, 'report-release');
});
