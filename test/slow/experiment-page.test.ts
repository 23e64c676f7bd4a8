import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { expect, test } from 'vitest';
import { launch } from '../support/browser.js';
import { covey } from '../support/cli.js';
import { fruitCsv, scratch } from '../support/files.js';
import { checkPage } from '../support/pages.js';

test("an experiment's report shows its tables, curves and failures, with no network", async () => {
  const cwd = scratch({
    'fruit.csv': fruitCsv(200, 1),
    'sweep.yaml': `
title: Learning rates </script>
seeds: [1, 2]
metrics: [accuracy, loss]
job: { data.path: fruit.csv, rounds: 6, model: linear, clients.count: 2, train.optimizer: sgd }
arms:
  fast: { train.optimizer.lr: 0.3 }
  slow: { train.optimizer.lr: 0.03 }
  wild: { train.optimizer: { lr: 1e6, weightDecay: 1 }, train.batchSize: 2 }`,
  });
  const { stdout } = await covey(['experiment', 'sweep.yaml', '--out', 'out'], { cwd });
  const [, printedDifference] = /fast − slow +(\S+ \[.*?\])/.exec(stdout);

  const url = pathToFileURL(join(cwd, 'out', 'sweep.html')).href;
  const page = await (await launch()).open('about:blank', { offline: true });
  const requests = [];
  page.on('request', (request) => requests.push(request.url()));
  await page.goto(url);
  expect(await page.textContent('h1')).toBe('Learning rates </script>');
  expect(await page.textContent('.notice.bad')).toContain('2 of 6 trials failed');
  expect(await page.textContent('.notice:has-text("wild, seed 2")')).toContain('Training has diverged');
  expect(await page.textContent('tr:has-text("fast − slow") td')).toBe(printedDifference);
  expect(await page.locator('.chart canvas').count()).toBe(2);

  const meanAccuracy = (await page.textContent('[aria-label=Results] tbody td')).split(' ')[0];
  expect(await page.locator('.legend').first().textContent()).toContain(`fast ${meanAccuracy}`);

  const [download] = await Promise.all([page.waitForEvent('download'), page.click('text=CSV')]);
  expect(readFileSync(await download.path(), 'utf8')).toBe(readFileSync(join(cwd, 'out', 'sweep.csv'), 'utf8'));
  await checkPage(page, 'experiment');
  expect(requests.filter((each) => !each.startsWith('blob:'))).toEqual([url]);
  expect(page.errors).toEqual([]);
});
