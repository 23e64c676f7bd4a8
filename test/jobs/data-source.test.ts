import { join } from 'node:path';
import { expect, test } from 'vitest';
import { defineDataSource } from '../../datasets/data-source.js';
import { loadLocalData } from '../../jobs/node/inputs.js';
import { resolvePaths } from '../../jobs/node/job-file.js';
import { resolveJob } from '../../jobs/resolve.js';
import { range } from '../../shared/math.js';
import { simulated } from '../support/cli.js';
import { scratch } from '../support/files.js';

const toJsonLines = (records) => records.map((record) => JSON.stringify(record)).join('\n');
const points = range(40).map((i) => ({ x: (i % 10) - 4.5, side: i % 10 < 5 ? 'left' : 'right' }));

async function load(read, job = {}) {
  const resolved = await resolveJob(job, [defineDataSource({ name: 'db', read })]);
  return loadLocalData(resolved, { path: 'db://user:secret@host/table' });
}

test('a simulation on a data source trains the same bits as on a file of the same records', async () => {
  const folder = scratch({
    'points.jsonl': toJsonLines(points),
    'source.ts': `
      import { defineDataSource } from 'covey-fl/methods';
      const points = ${JSON.stringify(points)};
      export default defineDataSource({ name: 'db', read: (location) => (location === 'secret/points' ? points : []) });`,
    'job.yaml': 'rounds: 2\nclients: { count: 2 }\ndata: { path: "db://secret/points" }',
  });
  const fromSource = await simulated(folder, join(folder, 'job.yaml'), '--plugin', 'source.ts');
  const fromFile = await simulated(folder, 'job.yaml', '--set', 'data.path=points.jsonl');
  expect(fromSource.done.modelSha256).toBe(fromFile.done.modelSha256);
});

test.each([
  ['gpt', { prompt: '1+1=', answer: '2' }],
  ['elstar', { user: 'ann', history: ['a', 'b'], clicked: ['c'] }],
])('a data source gives records to the model %s', async (model, record) => {
  const { train } = await load(
    async function* () {
      yield record;
    },
    { model },
  );
  expect(train.records).toHaveLength(1);
});

test('a big integer, as database drivers give them, is read as a number', async () => {
  const { train } = await load(() => [{ count: 7n, label: 'a' }]);
  expect(train.columns[0].numberAt(0)).toBe(7);
});

test("a job's folder is not put in front of a data source", () => {
  const job = { data: { path: 'db://a' }, server: { data: 'db://b' } };
  expect(resolvePaths(job, 'jobs')).toEqual(job);
});

test("errors name the source, and leave out its location's password", async () => {
  const fail = () => Promise.reject(new Error('no such table'));
  await expect(load(fail)).rejects.toThrow(/^The data source "db" failed: no such table$/);
  await expect(load(() => [])).rejects.toThrow(/^The data source "db" gave no records\.$/);
  await expect(loadLocalData(await resolveJob({}), { path: 'db://secret' })).rejects.toThrow(
    /^No plugin reads "db:\/\/" data\. Give a file or a folder, or a --plugin that does\.$/,
  );
});
