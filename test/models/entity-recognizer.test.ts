// The fixture is a tiny model that entity_recognizer_oracle.py trained, with what transformers makes of it.
import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { createAnonymizer } from '../../applications/anonymizer/create-anonymizer.js';
import { importEntityRecognizer } from '../../models/pretrained/node/import.js';
import { packagePath } from '../../shared/node/files.js';
import { engineOf, fastBackends } from '../support/engines.js';

const folder = packagePath('test', 'fixtures', 'entity-recognizer');
const expected = JSON.parse(readFileSync(`${folder}/expected.json`));

async function findEntities(texts, backend = 'cpu') {
  const recognizer = await importEntityRecognizer(folder);
  return (await engineOf(backend)).scope(async (compute) => (await recognizer.load(compute))(texts));
}

test.each(fastBackends)(
  'on %s, a padded batch has the entities that transformers finds in each text',
  async (backend) => {
    const found = await findEntities(
      expected.map(({ text }) => text),
      backend,
    );
    expect(found).toMatchObject(expected.map(({ entities }) => entities));
    expect(found.slice(2, 4).map(([{ type }]) => type)).toEqual(['PER', 'LOC']);
    // "Jordan" is the third word, after [CLS], and B-PER and I-PER are the second and third labels.
    const [, begins, continues] = expected[2].probabilities[3];
    expect(found[2][0].probability).toBeCloseTo(begins + continues, 5);
  },
);

test('a name in lower case is read with its capital, and an empty text has no entities', async () => {
  expect(await findEntities(['we met anna in Tulsa', ''])).toMatchObject([expected[0].entities, []]);
});

test('a text that is longer than the model has positions for is read to its end', async () => {
  const text = 'we met Anna . '.repeat(40);
  const [entities] = await findEntities([text]);
  const starts = entities.filter(({ start, end }) => text.slice(start, end).includes('Anna')).map(({ start }) => start);
  expect(Math.max(...starts)).toBeGreaterThan(text.length - 100);
});

test("a name that is recognised in one of an author's texts goes from the others too", async () => {
  const models = { engine: () => engineOf('cpu'), entities: await importEntityRecognizer(folder) };
  const rewriteSecond = async (settings) =>
    (await createAnonymizer(models, settings)(['we met Jordan', 'we met in Jordan .']))[1].text;
  expect(await rewriteSecond({})).toBe('we met in a certain place .');
  expect(await rewriteSecond({ sameAuthor: true })).toBe('we met in [removed] .');
});
