import { expect, test } from 'vitest';
import { toJsonLines } from '../../datasets/formats/json.js';
import { parseTexts } from '../../datasets/text-records.js';
import { toRewardSequence } from '../../models/language/reward-model.js';
import { range } from '../../shared/math.js';
import { serveInMemory } from '../support/federation.js';
import { finish } from '../support/methods.js';
import { riddlesOf, tinyModel } from '../support/riddles.js';

const read = (...records) => parseTexts({ name: 'pairs.jsonl', text: toJsonLines(records) });

test('a reward model refuses records that are no pairs', async () => {
  const server = await serveInMemory({ model: { ...tinyModel, reward: true }, clients: { count: 2 } });
  await expect(finish(server, { a: { data: riddlesOf('x') } })).rejects.toThrow(/line 1: .*"chosen" and "rejected"/);
});

test('a pair is read with a prompt, with a question, with neither, or as two chats', () => {
  const [asked, said] = ['user', 'assistant'].map((role) => (content) => ({ role, content }));
  const { records } = read(
    { prompt: 'p', chosen: 'a', rejected: 'b' },
    { question: 'p', chosen: 'a', rejected: 'b' },
    { chosen: 'a', rejected: 'b' },
    { prompt: [asked('p')], chosen: [said('a')], rejected: [said('b')] },
    { prompt: 'p', chosen: [asked('p'), said('a')], rejected: [asked('p'), said('b')] },
  );
  expect(records).toMatchObject(
    ['p', 'p\n', '', [asked('p')], [asked('p')]].map((prompt) => ({ prompt, answer: 'a', rejected: 'b' })),
  );
  expect(() => read({ chosen: [asked('p'), said('a')], rejected: [asked('q'), said('b')] })).toThrow(/same prompt/);
  expect(() => read({ prompt: 'p', chosen: 'a', rejected: null })).toThrow(/line 1: .*must each have an answer/);
});

test.each([
  [3, 2, 3, 2],
  [20, 2, 6, 2],
  [2, 20, 2, 6],
  [20, 20, 4, 4],
])('of a prompt of %i and a response of %i, a context of 9 keeps %i and %i', (asked, said, ofPrompt, ofResponse) => {
  const model = { tokenizer: { end: -1 }, decoder: { architecture: { context: 9 } } };
  expect(toRewardSequence(model, range(asked), range(said))).toEqual({
    prompt: range(asked).slice(-ofPrompt),
    answer: [...range(ofResponse), -1, -1],
  });
});
