import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { toJsonLines } from '../../datasets/formats/json.js';
import { range } from '../../shared/math.js';
import { packagePath } from '../../shared/node/files.js';
import { covey, sets, simulated } from '../support/cli.js';
import { scratch } from '../support/files.js';
import { riddles, tinyModel } from '../support/riddles.js';

const SOURCE = 'db://user:secret@host';
const PLUGIN = ['--plugin', 'db.mjs'];

/** A folder with the same records as a file and as the data source `db`. */
const createFolder = (records) =>
  scratch({
    'records.jsonl': toJsonLines(records),
    'db.mjs': `export default { name: 'db', read: (location) => (location === 'user:secret@host' ? ${JSON.stringify(records)} : []) };`,
  });

async function expectSamePredictions(cwd, count, ...flags) {
  const predict = (data) =>
    covey(['predict', 'run', '--data', data, '--backend', 'cpu', '--json', ...PLUGIN, ...flags], { cwd });
  const fromSource = await predict(SOURCE);
  expect(fromSource.events, fromSource.stderr).toHaveLength(count);
  expect(fromSource.events).toEqual((await predict('records.jsonl')).events);
}

test('init, simulate and predict read a data source, and print none of its location', async () => {
  const cwd = createFolder(range(40).map((i) => ({ x: (i % 10) - 4.5, side: i % 10 < 5 ? 'left' : 'right' })));
  const init = await covey(['init', SOURCE, ...PLUGIN], { cwd });
  expect(init.stdout, init.stderr).toContain('covey simulate job.yaml --plugin db.mjs');
  expect(init.stdout + init.stderr).not.toContain('secret');
  expect(readFileSync(join(cwd, 'job.yaml'), 'utf8')).toContain(`path: ${SOURCE}`);

  await simulated(cwd, 'job.yaml', '--set', 'rounds=1', '--out', 'run', ...PLUGIN);
  await expectSamePredictions(cwd, 40);

  for (const [command, message] of [
    [['predict', 'run', '--data'], 'No plugin reads "db://" data.'],
    [['init', '--out', 'other.yaml'], 'No plugin reads "db://" data.'],
    [['anonymize', '--data'], 'covey anonymize reads no data source.'],
  ]) {
    const { status, stdout, stderr } = await covey([...command, SOURCE], { cwd });
    expect(status).toBe(2);
    expect(stderr).toContain(message);
    expect(stdout + stderr).not.toContain('secret');
  }
});

const clicks = range(10).map((i) => ({ user: `user${i}`, history: [`item${i % 5}`], clicked: [`item${(i + 1) % 5}`] }));

test.each([
  ['a language model', tinyModel, riddles('x', 10), ['--max-tokens', '2']],
  ['a ranking model', 'next-item', clicks, ['--context', SOURCE]],
])('predict gives %s the records of a data source', async (_, model, records, flags) => {
  const cwd = createFolder(records);
  const ranker = ['--plugin', packagePath('examples', 'own-ranker.ts')];
  await simulated(
    cwd,
    ...sets({ model, rounds: 1, 'clients.count': 1, 'data.path': 'records.jsonl' }),
    '--out',
    'run',
    ...ranker,
  );
  await expectSamePredictions(cwd, 10, ...flags, ...ranker);
});
