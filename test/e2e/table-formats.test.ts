import { writeXlsx } from 'hucre/xlsx';
import { expect, test } from 'vitest';
import { covey, simulated } from '../support/cli.js';
import { scratch } from '../support/files.js';
import { loans } from '../support/tables.js';

const header = ['x1', 'x2', 'label'];
const rows = loans(60, 1).map(({ weight, town, repaid }) => [
  weight,
  town === 'Köln' ? 0 : 1.5,
  Number(repaid === 'yes'),
]);
const lines = (table, delimiter) => table.map((row) => `${row.join(delimiter)}\n`).join('');

async function trainWithSuggestedJob(name, content) {
  const cwd = scratch({ [name]: content });
  const init = await covey(['init', name], { cwd });
  expect(init.status, init.stderr).toBe(0);
  return (await simulated(cwd, 'job.yaml', '--set', 'rounds=2', '--workers', '1', '--out', 'run')).done.modelSha256;
}

test('the job that init writes gives the same model from every format', async () => {
  const wanted = await trainWithSuggestedJob('a.csv', lines([header, ...rows], ','));
  expect(wanted).toMatch(/^[0-9a-f]{64}$/);
  const attributes = '@attribute x1 real\n@attribute x2 real\n@attribute label {0,1}\n';
  const files = {
    'a.xlsx': await writeXlsx({ sheets: [{ name: 'Loans', rows: [['Loans in May'], [], header, ...rows] }] }),
    'from-r.txt': lines([header, ...rows.map((row, i) => [`"${i + 1}"`, ...row])], ' '),
    'a.arff': `@relation loans\n${attributes}@data\n${lines(rows, ',')}`,
    'a.svm': rows.map(([x1, x2, label]) => `${label} 1:${x1}${x2 ? ` 2:${x2}` : ''}\n`).join(''),
  };
  for (const [name, content] of Object.entries(files))
    expect(await trainWithSuggestedJob(name, content), name).toBe(wanted);
});
