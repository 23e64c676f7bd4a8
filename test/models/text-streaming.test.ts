import { expect, test } from 'vitest';
import { completePrompts } from '../../domains/language/completion.js';
import { TextStreamer } from '../../domains/language/text-streaming.js';
import { engineOf } from '../support/engines.js';
import { modelWithTokenizer } from '../support/fine-tuning.js';
import { fixture, pretrained } from '../support/language.js';

test('a character that spans several tokens is emitted whole, as soon as it is complete', () => {
  const { tokenizer } = modelWithTokenizer();
  const tokens = tokenizer.encode('x日本🦀y');
  expect(tokens).toHaveLength(12);
  const pieces = [];
  const streamer = new TextStreamer(tokenizer, (text) => pieces.push(text));
  for (const token of tokens) streamer.push(token);
  expect(pieces).toEqual(['x', '日', '本', '🦀', 'y']);
});

const records = ['a', 'Paris', 'five'].map((prompt) => ({ where: 'A prompt', prompt }));
const complete = async (options) =>
  completePrompts(await engineOf('cpu'), { model: await pretrained(fixture('gpt2')) }, records, {
    maxTokens: 20,
    temperature: 1,
    seed: 1,
    ...options,
  });

test("each prompt's pieces join to the answer that it gets without streaming, invalid bytes included", async () => {
  const pieces = records.map(() => []);
  await complete({ onText: (text, index) => pieces[index].push(text) });
  const texts = (await complete()).map(({ text }) => text);
  expect(pieces.map((each) => each.join(''))).toEqual(texts);
  expect(texts.join('')).toContain('\ufffd');
  expect(pieces.flat().length).toBeGreaterThan(10);
});

test('a signal stops the model at its next token', async () => {
  const controller = new AbortController();
  let pieceCount = 0;
  const onText = () => {
    pieceCount++;
    controller.abort(new Error('enough'));
  };
  await expect(complete({ onText, signal: controller.signal })).rejects.toThrow('enough');
  expect(pieceCount).toBeLessThanOrEqual(records.length);
});
