import { join } from 'node:path';
import { describe, expect, onTestFinished, test } from 'vitest';
import { createClient } from '../../dist/client/node/index.js';
import { copyFixture, expectNear, readJson, runCommand } from './release-fixtures.js';

/** Repeats the `covey predict` command whose output the fixture holds. */
async function predictWith(fixture: string) {
  const folder = copyFixture(fixture);
  const { flags, predictions: expected } = readJson(folder, 'expected.json');
  const actual = await runCommand(folder, 'predict', 'model', ...flags, '--backend', 'cpu');
  expect(actual).toHaveLength(expected.length);
  return { actual, expected };
}

function expectSameClasses(actual, expected): void {
  for (const [row, { label, probability }] of expected.entries()) {
    expect(actual[row].label).toBe(label);
    expectNear(actual[row].probability, probability, `The probability of row ${row}`);
  }
}

describe('a model that release 0.1.0 wrote', () => {
  test('a classifier gives the same labels and probabilities', async () => {
    const { actual, expected } = await predictWith('model-classifier');
    expectSameClasses(actual, expected);
  });

  test('a regression model gives the same values', async () => {
    const { actual, expected } = await predictWith('model-regression');
    for (const [row, { value }] of expected.entries()) expectNear(actual[row].value, value, `The value of row ${row}`);
  });

  test('a ranker gives the same items and scores', async () => {
    const { actual, expected } = await predictWith('model-ranker');
    const { items } = actual[0];
    expect(items).toHaveLength(expected[0].items.length);
    for (const [place, { id, score }] of expected[0].items.entries()) {
      expect(items[place].id).toBe(id);
      expectNear(items[place].score, score, `The score of ${id}`);
    }
  });

  test.each([
    ['a Hugging Face folder', 'model-hugging-face'],
    ['a PEFT adapter', 'model-peft-adapter'],
  ])('%s samples the same answers from the same seed', async (_kind, fixture) => {
    const { actual, expected } = await predictWith(fixture);
    expect(actual).toMatchObject(expected);
  });

  test("the model in an SDK client's state folder gives the same labels and probabilities", async () => {
    const folder = copyFixture('model-sdk');
    const { examples, predictions: expected } = readJson(folder, 'expected.json');
    const client = createClient({ state: join(folder, 'state'), backend: 'cpu' });
    onTestFinished(() => client.close());

    const actual = await client.predict(examples);

    expect(actual).toHaveLength(expected.length);
    expectSameClasses(actual, expected);
  });
});
