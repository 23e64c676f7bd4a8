import { expect, test } from 'vitest';
import { createWebTransport } from '../../client/browser/web-transport.js';
import { summarizeDescription } from '../../client/runtime/data-summary.js';
import { createReadOptions } from '../../datasets/read-options.js';
import { computeStatistics } from '../../datasets/statistics.js';
import { parseInvitation } from '../../federation/invitation.js';
import { callAdmin } from '../../server/access/admin-client.js';
import { range } from '../../shared/math.js';
import { checkData } from '../../web/join/file-check.js';
import { toPlainWords } from '../../web/join/plain-words.js';
import { serve, signInAs, tableOf, tally } from '../support/federation.js';
import { fruitCsv } from '../support/files.js';

const invite = async ({ out }) =>
  (await callAdmin(out, 'Invite', { uses: 1, validSeconds: 600, forBrowser: true })).invitation;

async function preview({ address }, bearer) {
  const response = await fetch(`http://${address}/invitation`, { headers: { authorization: `Bearer ${bearer}` } });
  return response.ok ? response.json() : response.status;
}

test('an open invitation or a ticket shows the job, and nothing else does', async () => {
  const server = await serve({ about: { title: 'Fruit' }, data: { label: 'fruit' } });
  const link = await invite(server);
  const { token } = parseInvitation(link);
  const { job } = await preview(server, token);
  expect(job).toMatchObject({
    about: { title: 'Fruit' },
    request: { form: 'table', labelColumns: [{ name: 'fruit' }] },
  });
  // A released client would refuse a job with this key.
  expect(JSON.parse(job.jobJson)).not.toHaveProperty('about');
  expect(await preview(server, 'f'.repeat(48))).toEqual({ state: 'unknown' });

  let ticket = '';
  const authorise = (bearer) => {
    ticket = bearer;
  };
  await signInAs('a', { ...createWebTransport(parseInvitation(link)), authorise }, link);
  expect(await preview(server, token)).toEqual({ state: 'used' });
  expect((await preview(server, ticket)).job.runId).toBe(server.runId);
  await callAdmin(server.out, 'Revoke', { site: 'a' });
  expect(await preview(server, ticket)).toBe(401);
});

test('a job that needs a plugin asks a browser for no data', async () => {
  const server = await serve({}, { method: tally() });
  expect((await preview(server, parseInvitation(await invite(server)).token)).job).not.toHaveProperty('request');
});

test("a file is held against the run's schema on the device, and the preview has no site's statistics", async () => {
  const server = await serve({ rounds: 1, clients: { count: 2 }, data: { label: 'fruit' } });
  const { token } = parseInvitation(await invite(server));
  await server.client('a').sees({ event: 'connected' });
  const { layout } = (await preview(server, token)).job;
  expect(layout).toEqual({ kind: 'table', columns: ['grams', 'acid', 'noise'], label: 'fruit', array: layout.array });
  await server.client('b').done;
  const { job } = await preview(server, token);
  const check = (text) => checkData(new File([text], 'mine.csv'), job);
  expect(await check(fruitCsv(30, 1))).toEqual([]);
  expect(await check(fruitCsv(30, 1).replaceAll('plum', 'pear'))).toEqual([
    expect.stringContaining('of "pear" will not'),
  ]);
  await expect(check(fruitCsv(30, 1).replaceAll('plum', 'ann@example.org'))).rejects.toThrow('in the column "fruit"');
  await expect(check(fruitCsv(30, 1, { columns: ['grams', 'fruit'] }))).rejects.toThrow('lacks the columns');
});

test('the summary for consent has every name and value that the description has', () => {
  const rows = range(20).map((i) => `${i % 7},${i < 18 ? 'Oslo' : 'Bodø'},p${i}@example.org,x,${i % 2 ? 'yes' : 'no'}`);
  const options = { ignore: ['extra'] };
  const train = tableOf(['age,town,mail,extra,ill', ...rows].join('\n'), options);
  const description = computeStatistics({ train }, createReadOptions(options));
  const summary = summarizeDescription(description);
  const listStrings = (tree) => (typeof tree === 'string' ? [tree] : Object.values(tree ?? {}).flatMap(listStrings));
  const fixedWords = ['table', 'contact'];
  expect(new Set([...listStrings(summary), ...fixedWords])).toEqual(new Set(listStrings(description)));
  expect(listStrings(summary)).not.toContain('Bodø');
});

test('the summary for consent does not list a column whose name stays on the device', () => {
  const options = { label: 'ill', features: [{ name: 'age', type: 'number' }] };
  const train = tableOf(['nurse,age,ill', ...range(20).map((i) => `n${i},${i},${i % 2}`)].join('\n'), options);
  const description = computeStatistics({ train }, createReadOptions(options));
  expect(description.header).toEqual(['Unnamed: 0', 'age', 'ill']);
  expect(summarizeDescription(description).otherColumns).toEqual([]);
});

test.each([
  ['It is not text. Save it as CSV in UTF-8, or set data.encoding.', 'It is not text. Save it as CSV in UTF-8.'],
  ['Correct it, add it to data.missingValues, or make the column a category in data.types.', 'Correct it.'],
  ['It has a gap. If it is 0, or if it is 9, add it to data.missingValues.', 'It has a gap.'],
  ['It has 2 sheets. Name one in data.sheet.', 'It has 2 sheets. Save a copy with only the one that holds your data.'],
  [
    'data.label.csv: column "data.task" has 15 different values, too many for classes. Set data.label to the column to predict.',
    'data.label.csv: column "data.task" has 15 different values, too many for classes.',
  ],
  ['"x" is not among data.labels, which are "a", "«0»".', `"x" is not among the job's labels, which are "a", "«0»".`],
  [
    'It takes "a" for its label, and the federation "b"; name the label in data.label.',
    'It takes "a" for its label, and the job "b".',
  ],
  [
    `Covey's worker could not be loaded. Bundle "covey-fl/client/worker", and give its URL as workerUrl.`,
    'A part of this page could not be loaded. Check your connection, and reload the page.',
  ],
])('a visitor is spared the job keys in: %s', (message, plain) => {
  expect(toPlainWords(message, 'data.label.csv')).toBe(plain);
});
