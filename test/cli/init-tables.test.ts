import { join } from 'node:path';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { listSampleValues } from '../../cli/column-suggestion.js';
import { formatColumnDisclosures, listColumnDisclosures } from '../../cli/data-disclosure.js';
import { formatCommentedJob, suggestJob } from '../../cli/job-suggestion.js';
import { createReadOptions } from '../../datasets/read-options.js';
import { buildSchema } from '../../datasets/schema.js';
import { getReadOptions } from '../../federation/job.js';
import { resolveJob } from '../../jobs/resolve.js';
import { range } from '../../shared/math.js';
import { SeededRandom } from '../../shared/random/seeded.js';
import { computePopulationStatistics, loadPopulation } from '../../simulations/client-datasets.js';
import { scratch } from '../support/files.js';
import { csvOf, read, visits } from '../support/tables.js';

/** The job's `data` as it is written, and the schema that a simulation of the unedited job gets. */
async function init(records, data = {}) {
  const path = join(scratch({ 'a.csv': csvOf(records) }), 'a.csv');
  const { keys, notes } = await suggestJob((await resolveJob({ data: { path, ...data } })).job, path);
  const written = parse(formatCommentedJob(keys, 'A job.', {}));
  const { job } = await resolveJob(written);
  const schema = buildSchema(computePopulationStatistics(job, await loadPopulation(job)), getReadOptions(job));
  return { data: written.data, notes: notes.join('\n'), schema };
}

function generate(count, createRecord) {
  const random = new SeededRandom('records');
  return range(count).map((i) => createRecord(i, random));
}

test('the job declares the columns, types, labels and entity, and leaves identifiers out', async () => {
  const { data, notes } = await init(visits(0, 20).map((visit, i) => ({ ward: 'AB'[i % 2], ...visit })));
  expect(data).toMatchObject({ label: 'sepsis', labels: [0, 1], entity: 'mrn', ignore: ['patient', 'dob'] });
  expect(data.features).toEqual([
    { name: 'ward', type: 'category' },
    { name: 'sbp', type: 'number' },
    { name: 'lactate', type: 'number' },
  ]);
  expect(notes).toContain('"dob" is left out, since it looks like dates');
});

test('counts are a regression, without the row number', async () => {
  const counts = generate(300, (i, random) => ({ line: i + 1, x: random.normal(), level: random.below(i + 1) }));
  const { data, schema } = await init(counts);
  expect(data).toMatchObject({ task: 'regression', ignore: ['line'] });
  expect(schema.shape).toEqual([1]);
});

test('many classes that are numbered without gaps stay classes', async () => {
  const { data } = await init(generate(300, (i, random) => ({ x: random.normal(), kind: i % 50 })));
  expect(data.labels).toEqual(range(50));
});

test('outliers get a note, and do not set the scale', async () => {
  const records = generate(300, (i, random) => ({ x: i < 4 ? 999_999 : random.normal(), y: i % 2 }));
  const { notes, schema } = await init(records);
  expect(notes).toContain('The column "x" has 4 values far from all its others');
  expect(schema.columns[0].deviation).toBeLessThan(1.5);
});

test('columns of both numbers and words give a working job, with notes', async () => {
  const { data, notes } = await init(
    generate(120, (i, random) => ({
      ticket: i % 4 ? random.below(1e5) : `PC ${random.below(1e3)}`,
      dose: i % 9 ? random.below(50) : 'unknown',
      label: i % 2,
    })),
  );
  expect(data).toMatchObject({ ignore: ['ticket'], features: [{ name: 'dose', type: 'number' }] });
  expect(data.missingValues).toContain('unknown');
  expect(notes).toContain('"ticket" holds both numbers and words');
  expect(notes).toContain('"dose" holds numbers and "unknown"');
});

test.each([
  ['<0.5', 'holds censored values'],
  ['V58', 'holds both numbers and words'],
])('%s is not taken for a gap', async (word, note) => {
  const { data, notes, schema } = await init(generate(120, (i) => ({ x: i % 9 ? i % 5 : word, label: i % 2 })));
  expect(data.missingValues).toBeUndefined();
  expect(schema.columns[0].values).toContain(word);
  expect(notes).toContain(note);
});

test('the entity is the id with the most values, and other recurring ids are pointed out', async () => {
  const { data, notes } = await init(
    generate(120, (i) => ({ mrn: i % 20, pt_id: i % 40, store_id: i % 3, x: i % 7, label: i % 2 })),
  );
  expect(data.entity).toBe('pt_id');
  expect(notes).toContain('Ids recur in the columns "mrn", "store_id"');
  expect(notes).toContain('If such a column identifies nobody, move it from ignore to features');
});

test('a category has sample values beside it', async () => {
  const { data, schema } = await init(generate(40, (i) => ({ ward: 'AB'[i % 2], label: i % 2 })));
  expect(formatCommentedJob({ data }, '', { samples: listSampleValues(schema) })).toContain(
    'category} # such as "A", "B"',
  );
});

test('a date that is asked for is declared as one', async () => {
  const { data } = await init(visits(0, 20), { types: { dob: 'date' } });
  expect(data.features).toContainEqual({ name: 'dob', type: 'date' });
});

test('with no label named, an error says which column was taken for it', async () => {
  const records = generate(30, (i) => ({ x: i % 7, y: i % 2, country: 'France' }));
  await expect(init(records)).rejects.toThrow(
    'The column "country" was taken for the label. Name another with --label.',
  );
});

test("explain lists every column of a site's file, and every value that would leave", async () => {
  const options = { entity: 'mrn', label: 'sepsis' };
  const records = visits(0, 10).map((visit, i) => ({ ...visit, ward: i < 10 ? 'Isolation' : 'AB'[i % 2] }));
  const data = { train: await read(csvOf(records), options) };
  const lines = (shares) =>
    formatColumnDisclosures(listColumnDisclosures(data, createReadOptions(options), shares))
      .split('\n')
      .slice(2)
      .map((line) => line.trim().split(/ {2,}/));
  expect(lines(true)).toEqual([
    ['mrn', 'entity', 'its name'],
    ['patient', 'left out', "its name; that it looks like people's names"],
    ['dob', 'left out', 'its name; that it looks like dates'],
    ['sbp', 'feature', expect.stringMatching(/^its name; 100 numbers with mean 1\d\d/)],
    ['lactate', 'feature', expect.stringContaining('100 numbers')],
    ['sepsis', 'label', expect.stringContaining('"1" (')],
    ['ward', 'feature', 'its name; 100 cells with 100 words; "A" (45), "B" (45)'],
  ]);
  expect(new Set(lines(false).map((cells) => cells[2]))).toEqual(new Set(['nothing']));
});
