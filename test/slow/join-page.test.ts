import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { parse } from 'csv-parse/sync';
import { strFromU8, unzipSync } from 'fflate';
import { readXlsx, writeXlsx } from 'hucre/xlsx';
import { InferenceSession } from 'onnxruntime-node';
import sharp from 'sharp';
import { expect, onTestFinished, test } from 'vitest';
import { toJsonLines } from '../../datasets/formats/json.js';
import { decodeClassifier } from '../../domains/classification/model-file.js';
import { decodeRanker } from '../../domains/ranking/model-file.js';
import { callAdmin } from '../../server/access/admin-client.js';
import { serveQueue } from '../../server/index.js';
import { range } from '../../shared/math.js';
import { packagePath } from '../../shared/node/files.js';
import { chooseFile, joinWith, launch, seeConsent, seeFinish } from '../support/browser.js';
import { serve } from '../support/federation.js';
import { fruitCsv, scratch } from '../support/files.js';
import { greyPng } from '../support/images.js';
import { checkPage, tabTo } from '../support/pages.js';
import { papers, rankingJob } from '../support/rankings.js';
import { riddles } from '../support/riddles.js';

const outsideCi = test.skipIf(process.env.CI);

const invite = async ({ out }, terms) =>
  (await callAdmin(out, 'Invite', { uses: 1, validSeconds: 3600, forBrowser: true, ...terms })).invitation;
const small = { model: { name: 'mlp', hidden: [16] }, train: { batchSize: 16, optimizer: { lr: 0.05 } } };

const MARKUP = '<img src=x onerror="window.ran=true">';
const FORMULA = '=1+1';
const LONG = 'Weight_in_grams_as_measured_on_arrival_at_the_regional_distribution_centre';
const about = {
  title: `Sorting the harvest of the Upper Valley Growers' Cooperative ${MARKUP}`,
  purpose: 'We want to sort fruit by weight and acidity, without any farm having to hand over its records.',
  contact: 'harvest.coordination.and.quality.assurance@upper-valley-growers.example',
};

const button = (page, name) => page.getByRole('button', { name });
const seeStep = (page, name) => page.getByRole('heading', { name }).waitFor();
const getFocusedId = (page) => page.evaluate('document.activeElement.id');

async function pressButton(page, name) {
  await tabTo(page, button(page, name));
  await page.keyboard.press('Enter');
}

async function download(page, name) {
  const [file] = await Promise.all([page.waitForEvent('download'), pressButton(page, name)]);
  return readFileSync(await file.path());
}

/** The keys of all that the page's origin has in IndexedDB. */
const listStoredKeys = (page) =>
  page.evaluate(async () => {
    const settle = (request) =>
      new Promise((resolve) => request.addEventListener('success', () => resolve(request.result)));
    const keys = [];
    for (const { name } of await indexedDB.databases()) {
      const database = await settle(indexedDB.open(name));
      for (const store of database.objectStoreNames)
        keys.push(...(await settle(database.transaction(store).objectStore(store).getAllKeys())));
      database.close();
    }
    return keys;
  });

/** Two kinds of fruit that their weight mostly tells apart, under names that must stay text. */
const harvest = (count) =>
  range(count).map((i) => ({
    [LONG]: i % 2 && i % 5 ? 170 + (i % 7) : 60 + (i % 5),
    [FORMULA]: i % 3 ? 'north' : MARKUP,
    fruit: i % 2 ? FORMULA : MARKUP,
  }));

test('a newcomer learns what is wanted, trains by keyboard, and uses the model with the server gone', async () => {
  const features = [
    { name: LONG, type: 'number' },
    { name: FORMULA, type: 'category' },
  ];
  const data = { label: 'fruit', features, labels: [FORMULA, MARKUP] };
  const server = await serve({ ...small, about, data, rounds: 5, clients: { count: 1 } });
  const page = await (await launch()).open(await invite(server, { name: 'farm' }));
  await seeStep(page, 'Choose your data');
  expect(await page.textContent('h1')).toBe(about.title);
  expect(await page.getByLabel('Columns').innerText()).toContain(LONG);
  await checkPage(page, 'join-choose');
  const template = await download(page, 'Download a template');
  expect((await readXlsx(template)).sheets[0].rows).toEqual([[LONG, FORMULA, 'fruit']]);
  expect(strFromU8(unzipSync(template)['xl/worksheets/sheet1.xml'])).not.toContain('<f>');

  const [chooser] = await Promise.all([page.waitForEvent('filechooser'), pressButton(page, 'Choose a file')]);
  const buffer = Buffer.from(JSON.stringify(harvest(100)));
  await chooser.setFiles({ name: `${LONG}_2026.json`, mimeType: 'application/json', buffer });
  const consent = await seeConsent(page);
  expect(await getFocusedId(page)).toBe('step');
  expect(consent).toContain(`the column to predict, fruit, and how often it occurs:`);
  expect(consent).toContain(`These values of =1+1, and how often they occur: north ${MARKUP}`);
  expect(consent).toContain('A copy of your data');
  expect(consent).not.toMatch(/macroF1|withMacro/i);
  expect(server.matching({ event: 'joined' })).toEqual([]);
  await checkPage(page, 'join-consent');
  await pressButton(page, 'Agree and start');
  await seeFinish(page);
  expect(await getFocusedId(page)).toBe('step');

  // The one site's test rows are all that the server's accuracy is of.
  const { last, modelPath } = await server.finished;
  expect(await page.locator('.figure').first().innerText()).toMatch(`${(100 * last.metrics.accuracy).toFixed(1)}%`);
  expect(await page.locator('.figure').first().innerText()).toContain('After round 5');
  expect(await listStoredKeys(page)).not.toContain('data');
  await server.close();
  await page.reload();
  await seeFinish(page);

  await tabTo(page, page.getByLabel(LONG));
  await page.keyboard.type('172');
  await page.keyboard.press('Enter');
  expect(await page.textContent('#prediction .answer')).toBe(FORMULA);
  const sheet = [
    [LONG, FORMULA],
    [171, 'north'],
    [61, 'north'],
  ];
  await chooseFile(page, 'new.xlsx', await writeXlsx({ sheets: [{ name: 'New', rows: sheet }] }), '#new-data');
  const predictions = parse(await download(page, 'Download 2 predictions'), { bom: true, columns: true });
  expect(predictions.map(({ label }) => label)).toEqual(["'=1+1", MARKUP]);
  await checkPage(page, 'join-finished');
  expect(decodeClassifier(await download(page, 'Download the model'), 'it').weights).toEqual(
    decodeClassifier(readFileSync(modelPath), 'the run').weights,
  );
  const onnx = await InferenceSession.create(await download(page, 'Download it as ONNX'));
  expect(onnx.inputNames).toHaveLength(2);

  await pressButton(page, 'Delete all of it');
  await checkPage(page, 'join-deleting');
  await pressButton(page, 'Yes, delete');
  await seeStep(page, 'Everything that this page stored is deleted');
  await checkPage(page, 'join-deleted');
  expect(await listStoredKeys(page)).toEqual([]);
  expect(await page.evaluate('caches.keys()')).toEqual([]);
  expect(await page.evaluate('window.ran')).toBeUndefined();
  expect(page.errors).toEqual([]);
});

test('a dead link says so at once, and a wrong file is refused before any call of the protocol', async () => {
  const server = await serve({ ...small, clients: { count: 2 } });
  await server.client('a', { address: await invite(server, { forBrowser: false }) }).sees({ event: 'connected' });
  const link = await invite(server);
  const page = await (await launch()).open(link.replace(/#.*/, ''));
  await seeStep(page, 'This page needs an invitation link');
  await page.goto(link.slice(0, -5));
  await seeStep(page, 'This link is not whole');
  await page.goto(link.replace(/#.*/, `#${'0'.repeat(48)}`));
  await seeStep(page, 'This link does not work');
  await checkPage(page, 'join-dead-link');

  const calls = [];
  page.context().on('request', (request) => request.method() === 'GET' || calls.push(request.url()));
  await page.goto(link);
  expect(parse(await download(page, 'Download a template'), { bom: true })).toEqual([
    ['grams', 'acid', 'noise', 'fruit'],
  ]);
  await page.setViewportSize({ width: 320, height: 568 });
  await chooseFile(page, 'staff.csv', ['age,mail', ...range(15).map((i) => `${i},person${i}@example.org`)].join('\n'));
  const alert = page.getByRole('alert');
  expect(await alert.innerText()).toContain('"mail"');
  expect(await alert.innerText()).not.toContain('data.label');
  expect((await alert.boundingBox()).y).toBeLessThan(400);
  await checkPage(page, 'join-wrong-file');
  await chooseFile(page, 'cars.csv', ['doors,make', ...range(15).map((i) => `${i},make${i % 2}`)].join('\n'));
  await page.getByText('cars.csv does not fit the job').first().waitFor();
  expect(calls).toEqual([]);
  expect((await callAdmin(server.out, 'ListSites', {})).sites).toHaveLength(1);
});

outsideCi(
  'Pause outlasts a reload, a second tab waits, and a revoked browser joins again with a new link',
  async () => {
    const server = await serve({ ...small, about, clients: { count: 2 } });
    const link = await invite(server, { name: 'first' });
    const page = await (await launch()).open(link);
    await joinWith(page, 'rows.csv', fruitCsv(60, 1));
    await seeStep(page, 'You have joined, and are waiting');
    await checkPage(page, 'join-waiting');
    await pressButton(page, 'Pause');
    await server.sees({ event: 'left' });
    await page.reload();
    await seeStep(page, 'Paused');
    await checkPage(page, 'join-paused');

    const second = await page.context().newPage();
    second.setDefaultTimeout(180_000);
    await second.goto(link);
    await seeStep(second, 'This page is open in another tab');
    await checkPage(second, 'join-second-tab');
    expect(await listStoredKeys(second)).toContain('data');
    expect(server.matching({ event: 'joined' })).toHaveLength(1);
    await page.close();
    await pressButton(second, 'Resume');
    await server.sees({ event: 'joined' }, 2);

    await callAdmin(server.out, 'Revoke', { site: 'first' });
    await seeStep(second, 'The organiser has removed this device');
    await checkPage(second, 'join-revoked');
    expect(await listStoredKeys(second)).not.toContain('data');
    await second.goto(await invite(server, { name: 'again' }));
    await joinWith(second, 'rows.csv', fruitCsv(60, 1));
    await server.sees({ event: 'joined', clients: 'again' });
  },
);

outsideCi('a tab whose server is gone says so, and in the end deletes its copy of the file', async () => {
  const server = await serve({
    ...small,
    about,
    rounds: 2 ** 20,
    clients: { count: 1 },
    schedule: { intervalSeconds: 2 },
  });
  const page = await (await launch()).open('about:blank');
  await page.clock.install();
  await page.goto(await invite(server));
  await joinWith(page, 'rows.csv', fruitCsv(200, 1));
  await page.locator('.chart').waitFor();
  await checkPage(page, 'join-training');
  await server.close();
  await seeStep(page, 'The server does not answer');
  await checkPage(page, 'join-offline');
  expect(await listStoredKeys(page)).toContain('data');
  const getStepLater = () => page.clock.fastForward('11:00').then(() => page.textContent('#step'));
  await expect.poll(getStepLater, { timeout: 180_000, interval: 500 }).toBe('The run seems to be over');
  await checkPage(page, 'join-gave-up');
  expect(await listStoredKeys(page)).not.toContain('data');
  await pressButton(page, 'Predict');
  expect(await page.textContent('#prediction .answer')).toMatch(/apple|lime|plum/);
});

outsideCi(
  'on a queue, the page waits for a job, and a paused tab gets the model of a run that ends without it',
  async () => {
    const out = join(scratch(), 'server');
    const server = await serveQueue({ out, listen: '127.0.0.1:0', backend: 'cpu' });
    onTestFinished(() => server.close());
    const browser = await launch();
    const page = await browser.open(await invite({ out }));
    await seeStep(page, 'There is no job yet');
    await checkPage(page, 'join-no-job');
    const clients = { count: 2, quorum: 1, deadlineSeconds: 2 };
    const finished = server.run('first', { ...small, rounds: 3, clients, schedule: { intervalSeconds: 3 } });
    await joinWith(page, 'a.csv', fruitCsv(60, 1));
    const other = await browser.open(await invite({ out }));
    await joinWith(other, 'b.csv', fruitCsv(60, 2));
    await page.locator('#progress').waitFor();
    await page.click('#pause');
    const { modelPath } = await finished;
    server.run('second', { ...small, about, clients }).catch(() => {});
    await seeFinish(page);
    expect(decodeClassifier(await download(page, 'Download the model'), 'it').weights).toEqual(
      decodeClassifier(readFileSync(modelPath), 'the run').weights,
    );
    await pressButton(page, 'See the next job');
    expect(await joinWith(page, 'a.csv', fruitCsv(60, 1))).toContain('replaces the one from your earlier run');
    await seeStep(page, 'You have joined');
    await callAdmin(out, 'CancelJob', { name: 'second' });
    await seeStep(page, 'The organiser has cancelled the run');
    await checkPage(page, 'join-cancelled');
  },
);

outsideCi('a folder of images trains, with its other files counted, and new images get a label', async () => {
  const folder = join(scratch(), 'photos');
  const encodeJpeg = (shade) =>
    sharp(greyPng(shade, 12, 9))
      .jpeg()
      .toBuffer();
  const files = { 'notes.txt': 'no image' };
  for (const i of range(20)) {
    files[`dark/${i}.png`] = greyPng(10 + i, 8, 8);
    files[`light/${i}.jpg`] = await encodeJpeg(220 + i);
  }
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), content);
  }
  const data = { image: [1, 4, 4], labels: ['dark', 'light'] };
  const server = await serve({
    ...small,
    data,
    rounds: 4,
    clients: { count: 1 },
    train: { ...small.train, epochs: 10 },
  });
  const page = await (await launch()).open(await invite(server));
  expect(Object.keys(unzipSync(await download(page, 'Download a template')))).toEqual([
    'images/dark/',
    'images/light/',
  ]);
  await checkPage(page, 'join-choose-images');
  await page.setInputFiles('#folder', folder);
  expect(await seeConsent(page)).toContain('Skipped 1 file in photos: notes.txt');
  await page.click('#agree');
  await seeFinish(page);
  await page.setInputFiles('#new-data', [
    { name: '=a.jpg', mimeType: 'image/jpeg', buffer: await encodeJpeg(15) },
    { name: 'b.png', mimeType: 'image/png', buffer: Buffer.from(greyPng(230, 5, 5)) },
  ]);
  const predictions = parse(await download(page, 'Download 2 predictions'), { bom: true, columns: true });
  expect(predictions).toMatchObject([
    { file: "'=a.jpg", label: 'dark' },
    { file: 'b.png', label: 'light' },
  ]);
  await checkPage(page, 'join-finished-images');
});

outsideCi('a person chooses their group, and then tries and downloads a language model', async () => {
  const from = packagePath('test', 'fixtures', 'language', 'gpt2');
  const groups = ['north', 'south'].map((name) => ({ name }));
  const model = { name: 'pretrained', from, lora: { rank: 2 } };
  const server = await serve({ rounds: 1, method: 'local', model, clients: { groups } });
  const browser = await launch();
  const page = await browser.open(await invite(server));
  const invitedToGroup = await browser.open(await invite(server, { group: 'north' }));
  await button(page, 'Choose a file').click();
  expect(await getFocusedId(page)).toBe('group');
  await page.selectOption('#group', 'south');
  await checkPage(page, 'join-choose-group');
  await joinWith(page, 'riddles.jsonl', toJsonLines(riddles('x')));
  await joinWith(invitedToGroup, 'riddles.jsonl', toJsonLines(riddles('y')));
  await seeFinish(page);
  await page.getByLabel('A question').fill('xy?');
  await pressButton(page, 'Get an answer');
  await page.locator('#prediction pre').waitFor();
  await checkPage(page, 'join-finished-language');
  expect(Object.keys(unzipSync(await download(page, 'Download the model')))).toContain('adapter_config.json');
});

outsideCi('a ranking model is scored, tried and downloaded', async () => {
  const model = { name: 'unifar', encoder: packagePath('test', 'fixtures', 'encoder') };
  const server = await serve({ ...rankingJob('unifar', 1), method: 'unifar', model });
  const page = await (await launch()).open(await invite(server));
  await joinWith(page, 'papers.jsonl', toJsonLines(papers('a')));
  await seeFinish(page);
  const { ndcg10 } = (await server.finished).last.metrics;
  expect(Number(await page.locator('.figure .value').first().innerText())).toBeCloseTo(ndcg10, 2);
  const documents = ['p1', MARKUP].map((id) => ({ id, text: 'We study cats. We count them.' }));
  await chooseFile(page, 'papers.jsonl', toJsonLines(documents), '#new-data');
  await pressButton(page, 'Rank');
  await page.getByRole('rowheader', { name: MARKUP }).waitFor();
  await checkPage(page, 'join-finished-ranking');
  expect(decodeRanker(await download(page, 'Download the model'), 'it').weights).not.toEqual({});
});

outsideCi('a visit that release 0.1.0 stored goes on', async () => {
  const server = await serve({ ...small, rounds: 1, clients: { count: 1 } });
  const link = await invite(server);
  const page = await (await launch()).open(link.replace(/\/join.*/, '/nothing'));
  await page.evaluate(
    ([invitation, text]) =>
      new Promise((resolve) => {
        const opening = indexedDB.open('covey join page');
        const visit = { format: 1, invitation, file: new File([text], 'rows.csv'), backend: 'cpu' };
        opening.onupgradeneeded = () => opening.result.createObjectStore('visits').put(visit, 'visit');
        opening.onsuccess = () => resolve();
      }),
    [link, fruitCsv(60, 1)],
  );
  await page.goto(link);
  expect(await seeConsent(page)).toContain('rows.csv');
  await page.click('#agree');
  await seeFinish(page);
});
