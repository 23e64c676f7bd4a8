import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { callAdmin, getDashboardLinks } from '../../server/access/admin-client.js';
import { launch } from '../support/browser.js';
import { start } from '../support/cli.js';
import { frozenFrom, gate, serve, tally } from '../support/federation.js';
import { startFileSite } from '../support/file-site.js';
import { fruitCsv, scratch } from '../support/files.js';
import { checkPage, tabTo } from '../support/pages.js';
import { startTestQueue } from '../support/queue.js';
import { createVirtualClock } from '../support/virtual-clock.js';

/** As long as a name can be, and alike until their last letters. */
const [NORTH, SOUTH, WEST] = ['north', 'south', 'west'].map(
  (wing) => `university_hospital_of_saint_bartholomew_cardiology_unit_${wing}`,
);
const MARKUP = '<img src=x onerror="window.ran = true">';
const FORMULA = '=1+1';

const openDashboard = async ({ out }) => (await launch()).open((await getDashboardLinks(out)).url);
const sees = (scope, text) => scope.getByText(text).first().waitFor();
const tableOf = (page, name) => page.getByRole('region', { name, exact: true });
const rowOf = (page, table, name) => tableOf(page, table).getByRole('row').filter({ hasText: name });
const hasFocus = (locator) => locator.evaluate((element) => element === document.activeElement);

async function downloadByKeyboard(page, fileName) {
  await tabTo(page, page.getByRole('button', { name: fileName }));
  const [download] = await Promise.all([page.waitForEvent('download'), page.keyboard.press('Enter')]);
  return readFileSync(await download.path(), 'utf8');
}

test('a page follows a run through a stall to its end, and keeps its focus and scroll position', async () => {
  const clock = createVirtualClock();
  const job = {
    rounds: 12,
    model: 'linear',
    clients: { count: 3, quorum: 2, deadlineSeconds: 60 },
    evaluate: { every: 4 },
  };
  const server = await serve(job, { clock, heartbeatMs: 3_600_000 });
  const page = await openDashboard(server);
  await sees(page, 'Round 1 needs 3 more sites to open');
  server.client(NORTH);
  await sees(page, 'Round 1 needs 2 more sites to open');

  const [firstThaw, secondThaw] = [gate(), gate()];
  const wrap = (transport) => frozenFrom(6, firstThaw.opened)(frozenFrom(11, secondThaw.opened)(transport));
  for (const name of [SOUTH, WEST]) server.client(name, { wrap });
  await server.sees({ event: 'answered', round: 6 });
  clock.advance(15_000);
  const round = page.locator('.open-round');
  await sees(round, 'in 45 s');
  expect(await round.locator('dd').allTextContents()).toEqual(['train', '1 of 3', '2, needs 1 more', 'in 45 s']);
  expect(await round.getByRole('listitem').allTextContents()).toEqual([`${SOUTH} straggler`, `${WEST} straggler`]);
  // Round 5 was not scored.
  expect(await rowOf(page, 'Sites in this job', NORTH).textContent()).toContain('%');
  await checkPage(page, 'dashboard-stalled');

  clock.advance(45_000);
  await sees(round, 'Its deadline has passed, so it goes on when they answer, or is drawn again with 1 more client.');

  await page.setViewportSize({ width: 320, height: 600 });
  const sites = tableOf(page, 'Sites in this job');
  await tabTo(page, sites);
  await sites.evaluate((element) => element.scrollTo(60, 0));
  const readPosition = () => sites.evaluate((element) => [element.scrollLeft, element.getBoundingClientRect().top]);
  const [left, top] = await readPosition();
  expect(left).toBe(60);
  expect(await page.evaluate('scrollY')).toBeGreaterThan(0);
  firstThaw.open();
  await sees(page, '10 of 12 rounds');
  expect(await hasFocus(sites)).toBe(true);
  expect(await readPosition()).toEqual([left, expect.closeTo(top, -1)]);

  const chart = page.getByRole('slider').first();
  await tabTo(page, chart);
  await page.keyboard.press('Home');
  const { metrics } = await server.sees({ event: 'round', round: 4 });
  await expect
    .poll(() => chart.getAttribute('aria-valuetext'), { timeout: 60_000 })
    .toContain(`round 4, test ${Number((100 * metrics.accuracy).toFixed(1))}%`);

  secondThaw.open();
  await server.drain();
  await sees(page, 'The server shut down');
  await sees(page, 'Finished after 12 rounds');
  expect(await sites.locator('.pill').allTextContents()).toEqual(['took part', 'took part', 'took part']);
  expect(await page.getByRole('main').textContent()).not.toMatch(/running|working|cannot be reached/);
  await checkPage(page, 'dashboard-finished');
  expect(page.errors).toEqual([]);
});

test('a page notices a server that hangs, recovers with it, and claims no end when it is killed', async () => {
  const cwd = scratch({ 'job.yaml': 'model: linear\nclients: { count: 2 }\n' });
  const server = start(['server', 'job.yaml', '--out', 'run', '--listen', '127.0.0.1:0', '--backend', 'cpu'], { cwd });
  await server.sees(/waiting for 2 more/i);
  const page = await openDashboard({ out: join(cwd, 'run') });
  await sees(page, 'Round 1 needs 2 more sites to open');

  server.signalAll('SIGSTOP');
  await sees(page, 'The server is not responding');
  await sees(page, 'last seen running');
  await checkPage(page, 'dashboard-hung');
  server.signalAll('SIGCONT');
  await page.getByText('The server is not responding').waitFor({ state: 'detached' });

  await page.evaluate("location.hash = 'wrong'");
  await sees(page, 'This link does not open the dashboard');
  await checkPage(page, 'dashboard-wrong-link');
  await page.goto((await getDashboardLinks(join(cwd, 'run'))).url);
  await sees(page, 'Round 1 needs 2 more sites to open');

  server.signalAll('SIGKILL');
  await sees(page, 'The server cannot be reached');
  await sees(page, 'last seen running');
  expect(await page.locator('.open-round').count()).toBe(0);
});

test("a queue's jobs can be watched, opened and compared by keyboard, and users' text stays text", async () => {
  const started = gate();
  const queue = await startTestQueue(
    { rounds: 6, model: 'linear', clients: { count: 2 }, schedule: { graceSeconds: 0 } },
    { beforeStart: () => started.opened, heartbeatMs: 5000 },
  );
  for (const name of [NORTH, SOUTH]) {
    const csv = fruitCsv(120, name)
      .replace('fruit', FORMULA)
      .replaceAll('lime', FORMULA)
      .replaceAll('plum', `"${MARKUP.replaceAll('"', '""')}"`);
    startFileSite(await queue.invite(1, { name }), name, { csv });
  }
  await queue.invite(1, { name: WEST });
  const page = await openDashboard(queue);
  await sees(page, 'No jobs yet');
  for (const name of [NORTH, SOUTH]) await sees(rowOf(page, 'Sites of this server', name), 'waiting for a job');
  await checkPage(page, 'dashboard-idle');

  const [first, second] = ['fast', 'slow'].map(
    (pace) => `readmission_risk_after_discharge_for_all_cardiology_wards_${pace}`,
  );
  await queue.submit(first, { train: { optimizer: { lr: 0.1 } } });
  await queue.submit(second, { method: 'fedprox', train: { optimizer: { lr: 0.001 } } });
  await queue.submit('broken', { server: { data: `${MARKUP}.csv` } });
  await queue.submit('crowded', { clients: { count: 3 }, data: { label: FORMULA } });
  await queue.submit('unwanted');
  await queue.cancel('unwanted');
  await sees(page, "The server is reading the job's files");
  await checkPage(page, 'dashboard-starting');

  started.open();
  await sees(page, 'crowded is running');
  await sees(page, 'Finished after 6 rounds');
  expect(await page.textContent('h1')).toBe(first);
  const states = await tableOf(page, 'All jobs').locator('.pill').allTextContents();
  expect(states).toEqual(['cancelled', 'running', 'failed', 'finished', 'finished']);

  await tabTo(page, page.getByRole('button', { name: `Compare with ${second}` }));
  await page.keyboard.press('Enter');
  await sees(page, `Compared with ${second}`);
  expect(await hasFocus(page.locator('h1'))).toBe(true);
  expect(await rowOf(page, 'Settings that differ', 'optimizer.lr').getByRole('cell').allTextContents()).toEqual([
    '0.1',
    '0.001',
  ]);
  expect(await page.locator('.legend').first().textContent()).toContain(second);
  const losses = queue.matching({ event: 'finished' }).map(({ finished }) => finished.last.metrics.loss);
  expect(await downloadByKeyboard(page, 'comparison.csv')).toContain(`\nloss,${losses.join()}\n`);
  expect(await downloadByKeyboard(page, 'confusion.csv')).toContain(`'${FORMULA}`);
  await page.reload();
  await sees(page, `Compared with ${second}`);
  await sees(page, MARKUP);
  await checkPage(page, 'dashboard-compared');

  await tabTo(page, page.getByRole('button', { name: 'broken', exact: true }));
  await page.keyboard.press('Enter');
  await sees(page, 'Failed before it finished a round');
  await sees(page.locator('.notice.bad'), MARKUP);
  await page.selectOption('#compare', '');
  await page.getByText('Settings that differ').waitFor({ state: 'detached' });
  await checkPage(page, 'dashboard-failed');

  await tabTo(page, page.getByLabel('Job', { exact: true }));
  await page.keyboard.press('ArrowUp');
  await sees(page, 'Round 1 needs 1 more site to open');
  expect(await page.locator('.open-round li').allTextContents()).toEqual([`${WEST} invited`]);
  expect(await hasFocus(page.locator('#job'))).toBe(true);
  await checkPage(page, 'dashboard-opening');
  await queue.cancel('crowded');
  await sees(page, 'Run the same job again');
  await page.goBack();
  await sees(page, 'Failed before it finished a round');
  expect(await page.evaluate('window.ran')).toBeUndefined();
  expect(page.errors).toEqual([]);
});

test('warnings appear as text, and stay when the run is cancelled', async () => {
  const plain = tally();
  const create = () => ({ ...plain.create(), evaluate: async (_, federation) => federation.warn(MARKUP) });
  const server = await serve({ rounds: 3, clients: { count: 1 } }, { method: { ...plain, create } });
  const page = await openDashboard(server);
  const client = server.client('a', { wrap: frozenFrom(2) });
  await sees(page.locator('.notice.warn'), MARKUP);
  await callAdmin(server.out, 'CancelJob', {});
  await server.finished.catch(client.kill);
  await server.close();
  await sees(page, 'Cancelled after 1 round');
  await sees(page.locator('.notice.warn'), MARKUP);
  expect(await page.evaluate('window.ran')).toBeUndefined();
  await checkPage(page, 'dashboard-cancelled');
});
