import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { writeXlsx } from 'hucre/xlsx';
import { expect, test } from 'vitest';
import { toJsonLines } from '../../datasets/formats/json.js';
import { decodeClassifier } from '../../domains/classification/model-file.js';
import { callAdmin, getDashboardLinks } from '../../server/access/admin-client.js';
import { packagePath } from '../../shared/node/files.js';
import { joinWith, launch, SERVER_NAME, seeFinish, testAuthority } from '../support/browser.js';
import { start } from '../support/cli.js';
import { serve, tally } from '../support/federation.js';
import { fruitCsv, scratch } from '../support/files.js';
import { brief } from '../support/methods.js';
import { checkPage } from '../support/pages.js';
import { petNotes, writeCheckpoint } from '../support/pretrained.js';
import { papers, rankingJob } from '../support/rankings.js';
import { riddleJob, riddles, riddlesOf } from '../support/riddles.js';
import { csvOf } from '../support/tables.js';

const invite = async ({ out }, terms) =>
  (await callAdmin(out, 'Invite', { uses: 1, validSeconds: 600, forBrowser: true, ...terms })).invitation;
const small = { model: { name: 'mlp', hidden: [16] }, train: { batchSize: 16, optimizer: { lr: 0.05 } } };

test.each(['plain text on loopback', 'TLS under a test authority'])(
  'a WebGPU tab, a CPU-only tab and a Node client finish a securely aggregated run, over %s',
  async (how) => {
    const tls = how.startsWith('TLS') ? await testAuthority() : undefined;
    const server = await serve(
      { ...small, rounds: 5, clients: { count: 3 }, privacy: { secureAggregation: true } },
      { tls, inviteOnly: true },
    );
    const address = tls && server.address.replace('127.0.0.1', SERVER_NAME);
    // Names seed the sites' random streams, and by default come from their keys.
    const [link, second] = await Promise.all(['north', 'south'].map((name) => invite(server, { name, address })));
    expect(link).toMatch(tls ? /^https:\/\/covey\.test:/ : /^http:\/\/127/);

    const fast = await (await launch({ gpu: true, ...tls })).open(link);
    const plain = await (await launch(tls)).open(second);
    await joinWith(fast, 'north.csv', fruitCsv(80, 1), 'webgpu');
    await joinWith(plain, 'south.csv', fruitCsv(80, 2));
    expect(await fast.textContent('#device')).toContain('GPU');
    expect(await plain.textContent('#device')).toContain('WebAssembly');
    const invitation = await invite(server, { name: 'west', forBrowser: false, byAuthority: Boolean(tls) });
    const node = start(['client', invitation, '--data', 'west.csv', '--state', 'state', '--backend', 'cpu'], {
      cwd: scratch({ 'west.csv': fruitCsv(80, 3) }),
      env: { NODE_EXTRA_CA_CERTS: tls?.ca },
    });

    await Promise.all([fast, plain].map(seeFinish));
    expect((await node.exited).status).toBe(0);
    expect(fast.errors).toEqual([]);
    expect(plain.errors).toEqual([]);
    expect(server.matching({ event: 'round', clients: 3 })).toHaveLength(5);
    expect((await server.finished).last.metrics.accuracy).toBeGreaterThan(0.85);
    if (tls) await expect((await launch()).open(link)).rejects.toThrow('ERR_CERT_AUTHORITY_INVALID');
  },
);

test('tabs read a workbook and a Latin-1 file, and agree on their labels', async () => {
  const server = await serve({ ...small, rounds: 1, clients: { count: 2 } });
  const rows = [['x', 'town'], ...Array.from({ length: 40 }, (_, i) => [i % 7, i % 2 ? 'Köln' : 'Århus'])];
  const files = {
    'a.xlsx': await writeXlsx({ sheets: [{ name: 'Towns', rows }] }),
    'b.csv': Buffer.from(rows.join('\n'), 'latin1'),
  };
  const browser = await launch();
  const pages = [];
  for (const [name, content] of Object.entries(files)) {
    const page = await browser.open(await invite(server, { name: `tab${pages.length}` }));
    await joinWith(page, name, content);
    pages.push(page);
  }
  await Promise.all(pages.map(seeFinish));
  await server.finished;
  const { schema } = decodeClassifier(readFileSync(join(server.out, 'model.safetensors')), 'model');
  expect(schema.classes.toSorted()).toEqual(['Köln', 'Århus']);
});

test('a tab stays responsive in an endless task, and stops at once when it is paused or left', async () => {
  const server = await serve({ ...small, clients: { count: 1 }, train: { steps: 2 ** 40 } });
  const page = await (await launch()).open(await invite(server));
  await joinWith(page, 'rows.csv', fruitCsv(80, 1));
  await page.getByText('this device is working').waitFor();
  // The task never ends, so the page could answer none of this if it ran there or had to be waited for.
  await expect.poll(() => page.workers().length, { timeout: 60_000 }).toBe(2);
  await page.click('#pause');
  await server.sees({ event: 'left' });
  await page.click('#pause');
  await server.sees({ event: 'joined' }, 2);
  await page.click('#leave');
  await server.sees({ event: 'left' }, 2);
  await expect.poll(() => page.workers().length, { timeout: 60_000 }).toBe(0);
  await page.getByRole('button', { name: 'Join again' }).waitFor();
});

test('a reload ends in a rejoin and a lost GPU in a new engine, and neither changes the result', async () => {
  const job = { ...small, method: 'scaffold', rounds: 40, clients: { count: 1 }, evaluate: { every: 40 } };
  const browser = await launch({ gpu: true });
  const runInTab = async (disturb) => {
    const server = await serve(job);
    const page = await browser.open(await invite(server, { name: 'tab' }));
    await joinWith(page, 'rows.csv', fruitCsv(60, 1), 'webgpu');
    await disturb(server, page);
    await seeFinish(page);
    expect(server.matching({ event: 'refused' })).toEqual([]);
    const { modelSha256 } = await server.finished;
    return { modelSha256, joins: server.matching({ event: 'joined', clients: 'tab' }) };
  };
  const undisturbed = await runInTab(async () => {});
  const disturbed = await runInTab(async (server, page) => {
    await server.sees({ event: 'round', round: 2 });
    await page.reload();
    await server.sees({ event: 'joined' }, 2);
    await server.sees({ event: 'round' }, server.matching({ event: 'round' }).length + 2);
    await (await browser.newBrowserCDPSession()).send('Browser.crashGpuProcess');
  });
  expect(disturbed.modelSha256).toBe(undisturbed.modelSha256);
  expect(disturbed.joins).toHaveLength(2);
});

test('FedPDM finishes with one client in a tab', async () => {
  const server = await serve({
    ...small,
    rounds: 2,
    method: { name: 'fedpdm', ...brief.fedpdm },
    clients: { count: 2 },
  });
  const page = await (await launch({ gpu: true })).open(await invite(server));
  server.client('a');
  await joinWith(page, 'rows.csv', fruitCsv(60, 1), 'webgpu');
  await seeFinish(page);
  expect(server.matching({ event: 'round', clients: 2 })).toHaveLength(2);
});

test('HACPO finishes with one client in a tab, on a checkpoint that the tab fetches', async () => {
  const from = packagePath('test', 'fixtures', 'language', 'gpt2');
  const server = await serve({ ...riddleJob('hacpo', 2), model: { name: 'pretrained', from } });
  const page = await (await launch()).open(await invite(server));
  server.client('a', { data: riddlesOf('x') });
  expect(await joinWith(page, 'riddles.jsonl', toJsonLines(riddles('y')))).toContain('Text that the model writes');
  await seeFinish(page);
  expect(server.matching({ event: 'round', clients: 2 })).toHaveLength(2);
});

test('a tab trains a head on a pretrained encoder that it fetches', async () => {
  const server = await serve({
    rounds: 3,
    model: { name: 'encoder', from: writeCheckpoint('sentence') },
    data: { label: 'kind', types: { note: 'text' } },
    clients: { count: 1 },
    train: { epochs: 10, batchSize: 16, optimizer: { name: 'adam', lr: 0.1 } },
  });
  const page = await (await launch()).open(await invite(server, { name: 'north' }));
  await joinWith(page, 'notes.csv', csvOf(petNotes(60, 1)));
  await seeFinish(page);
  expect((await server.finished).last.metrics.accuracy).toBeGreaterThan(0.8);
});

test('a tab and a Node client train SmolLM2-135M in one run', async () => {
  const lr = 0.001;
  const server = await serve({
    rounds: 1,
    model: { name: 'HuggingFaceTB/SmolLM2-135M-Instruct', quantize: 'int4', lora: { rank: 4 } },
    clients: { count: 2, quorum: 2 },
    data: { testFraction: 0 },
    train: { steps: 1, batchSize: 1, optimizer: { name: 'adam', lr } },
  });
  const records = toJsonLines([{ prompt: 'Where is the depot?', answer: 'The depot is in Oslo.' }]);
  const page = await (await launch()).open(await invite(server, { name: 'tab' }));
  await joinWith(page, 'tab.jsonl', records);
  expect(await page.textContent('#device')).toContain('WebAssembly');
  const node = start(['client', server.address, '--data', 'node.jsonl', '--state', 'state', '--backend', 'cpu'], {
    cwd: scratch({ 'node.jsonl': records }),
  });
  await seeFinish(page);
  expect(page.errors).toEqual([]);
  expect((await node.exited).status).toBe(0);
  const { last, model } = await server.finished;
  expect(last.clients).toBe(2);
  // LoRA's second factors start at zero, and Adam's first step moves each value by the learning rate. Both clients have the
  // same record, so their mean keeps that size wherever their gradients agree in sign.
  const values = Object.entries(model).flatMap(([name, { data }]) => (name.includes('lora_B') ? [...data] : []));
  const agreed = values.filter((value) => Math.abs(value) > 0.75 * lr);
  expect(agreed.length / values.length).toBeGreaterThan(0.95);
});

test('UniFAR finishes in a tab, which runs the text encoder that it fetches', async () => {
  const model = { name: 'unifar', encoder: packagePath('test', 'fixtures', 'encoder') };
  const server = await serve({ ...rankingJob('unifar', 1), method: 'unifar', model });
  const page = await (await launch()).open(await invite(server));
  await joinWith(page, 'papers.jsonl', toJsonLines(papers('a')));
  await seeFinish(page);
  expect((await server.finished).last.metrics.ndcg10).toBeGreaterThan(0);
});

test("a client's name or words stay text on the dashboard and in its exports", async () => {
  const markup = '</script><script>window.ran = true</script><img src=x onerror="window.ran = true">';
  const formula = '=1+1';
  const saying = (failure) => (transport) => ({
    ...transport,
    submit: ({ clientId, assignmentId }) => transport.submit({ clientId, assignmentId, failure }),
  });
  const honest = tally();
  // No such name can enrol, so the method reports on clients that have them.
  const create = () => {
    const method = honest.create();
    const evaluate = async (_, federation) => {
      for (const name of ['<script>', formula])
        federation.report({ capability: 0.5, [name]: 1 }, name === formula ? 'a' : name);
    };
    return { ...method, evaluate };
  };
  const server = await serve({ rounds: 1, clients: { count: 3, quorum: 1 } }, { method: { ...honest, create } });
  for (const name of ['<script>', formula])
    await expect(server.client(name, { address: await invite(server) }).done).rejects.toThrow('A name has');
  server.client('a');
  server.client('b', { wrap: saying(markup) });
  server.client('c', { wrap: saying(formula) });
  await server.finished;

  const browser = await launch();
  const page = await browser.open((await getDashboardLinks(server.out)).url);
  await page.getByRole('cell', { name: markup }).waitFor();
  await checkPage(page, 'dashboard-markup');
  expect(await page.locator('.legend').first().textContent()).toContain('<script>');
  const exported = [];
  for (const button of await page.getByRole('button', { name: 'CSV' }).all()) {
    const [download] = await Promise.all([page.waitForEvent('download'), button.click()]);
    exported.push(readFileSync(await download.path(), 'utf8'));
  }
  expect(exported).toEqual([expect.stringContaining("capability,'=1+1\n"), expect.stringContaining("c,count,'=1+1\n")]);
  expect(await page.evaluate('window.ran')).toBeUndefined();
  expect(page.errors).toEqual([]);
});
