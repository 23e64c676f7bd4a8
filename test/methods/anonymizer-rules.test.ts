import { expect, test } from 'vitest';
import { anonymize, anonymizeAuthor } from '../../applications/anonymizer/anonymize.js';
import { INTENTS, PERSONAL_ATTRIBUTES } from '../../datasets/ranking/attribute-and-intent-labels.js';
import { listSurvivors, readLabelledSentences } from '../../experiments/src/labelled-sentences.js';
import { packagePath } from '../../shared/node/files.js';

async function rewriteAt(level, text) {
  const limits = Object.fromEntries(PERSONAL_ATTRIBUTES.map((attribute) => [attribute, level]));
  return (await anonymize(text, {}, { scene: Object.fromEntries(INTENTS.map((intent) => [intent, limits])) })).text;
}

test.each([
  ['I live at 14 Example Road, Bristol BS0 0ZZ.', 'I live at [removed], a certain place [removed].'],
  [
    "I'm a 41-year-old firefighter in Tulsa, and my wife just had twins.",
    "I'm a middle-aged working professional in a certain place, and my partner just had twins.",
  ],
  [
    'Born on 3 March 1988 in Lagos, I moved to Toronto for my PhD at McGill.',
    'Born on [removed] in a certain place, I moved to a certain place for my degree at a certain school.',
  ],
  [
    'As the only female partner at my firm in Warsaw, I earn about $400k.',
    'As a working professional at my firm in a certain place, I earn a certain amount.',
  ],
  [
    'Our server is 3 years old, and the driver crashes whenever the manager process restarts.',
    'Our server is 3 years old, and the driver crashes whenever the manager process restarts.',
  ],
])('an ordinary sentence loses its details and stays readable: %s', async (text, expected) => {
  expect((await anonymize(text)).text).toBe(expected);
});

test.each([
  ['L2', "I'm an 81-year-old engineer.", "I'm an 80-something engineering worker."],
  ['L1', "I'm a 67-year-old architect.", "I'm an older working professional."],
  ['L0', "I'm an 18-year-old female engineer.", "I'm a worker."],
  ['L0', 'As a 34-year-old, I agree.', 'As a person, I agree.'],
  ['L0', "I'm 34 and my husband is 36.", "I'm of a certain age and my loved one is of a certain age."],
  ['L1', 'I have an MBA.', 'I have a degree.'],
  ['L1', 'Paediatric nurse here.', 'Working professional here.'],
  ['L1', 'Even us coders agree.', 'Even us working professionals agree.'],
  ['L1', 'I work as a dog groomer in town.', 'I work as a working professional in town.'],
  ['L2', 'I sold a Graz flat.', 'I sold an Austrian flat.'],
  ['L0', 'I take the Tokyo metro.', 'I take the local metro.'],
  ['L1', 'I live in the UK now.', 'I live in Europe now.'],
  ['L0', 'Graz is where I work.', 'A certain place is where I work.'],
])('at %s, a replacement fits its sentence: %s', async (level, text, expected) => {
  expect(await rewriteAt(level, text)).toBe(expected);
});

test('each edit quotes exactly what it replaces, with an article that had to change', async () => {
  const { edits } = await anonymize('I have an MBA.');
  expect(edits).toMatchObject([{ start: 7, end: 13, original: 'an MBA', replacement: 'a degree' }]);
});

test('neighbouring words that have no vaguer wording become one elision', async () => {
  const cues = [4, 8, 14].map((start, i) => ({ start, end: start + [3, 5, 4][i], attribute: 'age', level: 'L3' }));
  expect((await anonymize('one two three four five', { authorDetectors: [async () => [cues]] })).text).toBe(
    'one [...] five',
  );
});

test("a place is only a topic, until another of its author's texts is about them", async () => {
  const topic = 'Zurich rents are high.';
  expect((await anonymize(topic)).text).toBe(topic);
  expect((await anonymizeAuthor([topic, 'I pay too much.']))[0].text).not.toContain('Zurich');
});

test('of the tuning sentences, the rules remove every identifier but names, and change no harmless one', async () => {
  for (const sentence of await readLabelledSentences(packagePath('experiments', 'sentences', 'tuning.txt'))) {
    const { text } = await anonymize(sentence.text);
    if (sentence.identifiers.length === 0) expect(text).toBe(sentence.text);
    expect(listSurvivors(sentence, text).filter(({ kind }) => kind !== 'name')).toEqual([]);
  }
});

test('an identifier survives if any part of it does', () => {
  const sentence = { identifiers: [{ kind: 'address', words: '9 Elm Road' }], rest: 'Take the Road to  .' };
  expect(listSurvivors(sentence, 'Take the Road to [removed].')).toEqual([]);
  expect(listSurvivors(sentence, 'Take the Road to [removed] Road.')).toHaveLength(1);
});
