import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { anonymize, anonymizeAuthor, detectCues, getBudget } from '../../applications/anonymizer/anonymize.js';
import { createAnonymizer } from '../../applications/anonymizer/create-anonymizer.js';
import { createLlmStages } from '../../applications/anonymizer/llm-stages.js';
import { EXPOSURE_LEVELS, INTENTS, PERSONAL_ATTRIBUTES } from '../../datasets/ranking/attribute-and-intent-labels.js';
import { rougeL } from '../../experiments/src/attribute-inference.js';
import { computeBudgets, exceedsLevel } from '../../models/ranking/intent-anony/exposure-budgets.js';
import { SeededRandom } from '../../shared/random/seeded.js';
import { scripted } from '../support/chat.js';
import { engineOf } from '../support/engines.js';
import { rankerOf, recordsOf } from '../support/rankings.js';

const everywhere = (level) => ({
  scene: Object.fromEntries(
    INTENTS.map((intent) => [intent, Object.fromEntries(PERSONAL_ATTRIBUTES.map((each) => [each, level]))]),
  ),
});

describe('budgets', () => {
  test('are the strictest of the active intents', () => {
    expect(computeBudgets({ professional: 0.6, disclosure: 0.4 })).toMatchObject({ occupation: 'L0', location: 'BAN' });
    expect(computeBudgets({ professional: 0.9, disclosure: 0.1 }).occupation).toBe('L2');
    expect(computeBudgets({ professional: 0.1 }).occupation).toBe('L2');
  });

  test('never loosen with one more intent', () => {
    const loosened = (some, more) => {
      const [before, after] = [some, [...some, more]].map((active) =>
        computeBudgets(Object.fromEntries(active.map((intent) => [intent, 0.2]))),
      );
      return PERSONAL_ATTRIBUTES.some((attribute) => exceedsLevel(after[attribute], before[attribute]));
    };
    fc.assert(
      fc.property(
        fc.subarray([...INTENTS], { minLength: 1 }),
        fc.constantFrom(...INTENTS),
        (some, more) => !loosened(some, more),
      ),
      { seed: 1 },
    );
  });

  test("follow a scene, which cannot loosen the site's own limits", () => {
    expect(computeBudgets({ social: 1 }, { ...everywhere('L3'), limits: { age: 'L0' } })).toMatchObject({
      age: 'L0',
      income: 'L3',
    });
  });
});

test('a place climbs its ladder, and nothing around it changes', async () => {
  const texts = await Promise.all(
    EXPOSURE_LEVELS.map(
      async (level) => (await anonymize('🎉 Café in Graz 👩‍👩‍👧, naïve!', {}, everywhere(level))).text,
    ),
  );
  expect(texts).toEqual(
    ['[removed]', 'a certain place', 'Europe', 'Austria', 'Graz'].map((place) => `🎉 Café in ${place} 👩‍👩‍👧, naïve!`),
  );
});

test.each([
  ['Mail a.b@x.org or +43 660 1234567, IBAN AT61 1904 3002 3457 3201.', 'Mail [removed] or [removed], IBAN [removed].'],
  ['My name is Anna Berg. Ask Dr. Huber or @anna_b.', 'My name is [removed]. Ask Dr. [removed] or [removed].'],
  ['私は anna@x.org です', '私は [removed] です'],
])('an identifier goes whatever the budget: %s', async (text, expected) => {
  expect((await anonymize(text, {}, everywhere('L3'))).text).toBe(expected);
});

test.each([
  '',
  '  \n',
  'The 3 cats slept from 2019-2020, or on 2024-03-01.',
  'Ich wohne dort und bin Krankenpfleger.',
  '猫が好きです。🎉',
])('%j has no evidence, and comes back as it is', async (text) => {
  expect(await anonymize(text)).toMatchObject({ text, edits: [] });
});

test('a very long text is done to its end', async () => {
  const { text, edits } = await anonymize(
    `${'1 '.repeat(3)}${'x'.repeat(50_000)} ${'I like Graz. '.repeat(5000)}`,
    {},
    everywhere('L2'),
  );
  expect(edits.length).toBe(5000);
  expect(text.endsWith('I like Austria. ')).toBe(true);
});

test('nothing that is detected in the result is over its budget, and a second run changes nothing', async () => {
  const phrase = fc.constantFrom(
    ...[
      "I'm 34",
      'a 61-year-old',
      'in my late 20s',
      'PhD in data science',
      'as a single mother',
      'software engineer',
      'my wife',
      'I am engaged',
      'born in Lima',
      'I live in Kleinstadt',
      'Swiss',
      'I earn $52,000',
      'six figures',
      'as the only female partner at',
      'I am a retired Swiss nurse',
      'my PhD at McGill',
      '9 Elm Road, Leeds',
      'a@b.co',
      '🎉',
      'and',
      '.',
    ],
  );
  const settings = fc.record({
    intents: fc.constantFrom(...INTENTS).map((intent) => ({ [intent]: 1 })),
    limits: fc.dictionary(fc.constantFrom(...PERSONAL_ATTRIBUTES), fc.constantFrom(...EXPOSURE_LEVELS)),
  });
  await fc.assert(
    fc.asyncProperty(fc.array(phrase), settings, async (phrases, given) => {
      const { text, budgets } = await anonymize(phrases.join(' '), {}, given);
      expect((await detectCues(text, {})).filter((cue) => exceedsLevel(cue.level, getBudget(cue, budgets)))).toEqual(
        [],
      );
      expect(await anonymize(text, {}, given)).toMatchObject({ text, edits: [] });
    }),
    { seed: 1 },
  );
});

test('cues that overlap become one edit, under the stricter budget', async () => {
  const cues = [
    { start: 0, end: 7, attribute: 'occupation' },
    { start: 4, end: 13, attribute: 'sex' },
  ].map((cue) => ({ ...cue, level: 'L3' }));
  const detectors = [async (text) => (text.startsWith('one') ? cues : [])];
  expect(await anonymize('one two three four', { detectors }, { intents: { information: 1 } })).toMatchObject({
    text: '[removed] four',
    edits: [{ attribute: 'sex' }],
  });
});

describe('with a language model', () => {
  const secret = 'I ride tram 7 to the ward.';
  const evidence = (...quotes) =>
    JSON.stringify(quotes.map((quote) => ({ attribute: 'location', quote, level: 'L3', reason: 'a local line' })));

  test('every stage is its own, a quotation that is not in the text is dropped, and junk is asked for again', async () => {
    const chat = scripted(
      'Sure!',
      '```json\n{"social": 1}\n```',
      evidence('tram 7', 'Main Street'),
      '["the tram"]',
      '[]',
    );
    expect(await anonymize(secret, createLlmStages(chat))).toMatchObject({
      text: 'I ride the tram to the ward.',
      intents: { social: 1 },
      edits: [{ original: 'tram 7', reason: 'a local line' }],
    });
    expect(chat.asked).toHaveLength(5);
  });

  test("it reads an author's texts together, and a quotation is edited in the one that has it", async () => {
    const chat = scripted(evidence('tram 7'), '[]', '[]', '["the tram"]', '[]');
    const results = await anonymizeAuthor(['It is late.', '', secret], createLlmStages(chat), {
      intents: { social: 1 },
    });
    expect(results.map(({ text }) => text)).toEqual(['It is late.', '', 'I ride the tram to the ward.']);
    expect(JSON.stringify(chat.asked[0])).toContain(`It is late.\\n\\n${secret}`);
  });

  test.each([
    ['junk three times', [secret, '{"social": 7}', '{}'], 'no usable intents'],
    ['an error that quotes the text', [new Error(secret)], 'a stage failed'],
    [
      'rewording that hides nothing',
      ['{"social": 1}', ...[1, 2, 3].flatMap(() => [evidence('tram 7'), '["tram 7"]']), evidence('tram 7')],
      'after 3 passes',
    ],
  ])('%s withholds the text, and says nothing of it', async (_, replies, reason) => {
    const result = await anonymize(secret, createLlmStages(scripted(...replies)));
    expect(result).toEqual({ text: null, withheld: expect.stringContaining(reason) });
    expect(result.withheld).not.toContain('tram');
  });
});

test('the small models learn an intent, and cues from spans and from a profile, with no large model', async () => {
  const { model, weights, data, settings, within } = await rankerOf('intent-anony', {
    likeness: 0.99,
    scenes: { open: everywhere('L3').scene },
  });
  const fitOptions = { weights, settings: { ...settings, steps: 150 }, random: new SeededRandom(1) };
  const trained = {
    model,
    weights: (await within((compute) => model.fit(compute, { ...data, train: data.all }, fitOptions))).weights,
  };
  const localModels = { engine: () => engineOf('cpu'), trained };
  const results = await createAnonymizer(localModels, { limits: { occupation: 'L0' } })([
    'My secret is triage in Graz.',
    'My secret is plating',
  ]);
  expect(results).toHaveLength(2);
  expect(results[0].text).toMatch(/^My secret is \[\.\.\.\] in (Europe|a certain place)/);
  expect(results[1].text).toBe('My secret is [...]');
  expect(results[0].intents.social).toBeGreaterThan(0.3);
  expect(await createAnonymizer(localModels, { scene: 'open' })(['triage in Graz'])).toMatchObject([{ edits: [] }]);
  expect(() => createAnonymizer(localModels, { scene: 'opne' })).toThrow('open');
});

test('a cue must lie within its post', () => {
  expect(() => recordsOf([{ post: 'Hi', cues: [{ start: 1, end: 3, attribute: 'age' }] }])).toThrow(
    'line 1: cues: each must be a span',
  );
});

test("ROUGE-L is that of Lin's example", () => {
  expect(rougeL('police killed the gunman', 'police kill the gunman')).toBe(0.75);
  expect(rougeL('police killed the gunman', 'the gunman kill police')).toBe(0.5);
});
