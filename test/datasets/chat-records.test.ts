import { describe, expect, test } from 'vitest';
import { toJsonLines } from '../../datasets/formats/json.js';
import { parseTexts } from '../../datasets/text-records.js';
import { languageAdapter } from '../../domains/language/adapter.js';
import { decodePublicPool, encodePublicPool } from '../../domains/language/public-pool.js';
import { tokenizePairs, tokenizeRecord } from '../../domains/language/tokenization.js';
import {
  modelWithTokenizer,
  readRecords,
  STORED_EXPECTATIONS,
  testTokensLikeTransformers,
} from '../support/fine-tuning.js';

const read = (records, options) => parseTexts({ name: 'a.jsonl', text: toJsonLines(records) }, options);
const say = (role, content, more) => ({ role, content, ...more });
const [system, user, assistant] = [say('system', 'Be brief'), say('user', 'Hi'), say('assistant', 'Ho')];
const call = { type: 'function', function: { name: 'find', arguments: { id: 7 } } };
const tools = [{ type: 'function', function: { name: 'find' } }];

testTokensLikeTransformers(STORED_EXPECTATIONS);

describe('records', () => {
  test.each([
    [
      'Dolly',
      { instruction: 'Sum up', context: 'A text', response: 'ok' },
      { prompt: 'Sum up\nA text\n', answer: 'ok' },
    ],
    ['Dolly with no context', { instruction: 'Hi', context: '', response: 'Ho' }, { prompt: 'Hi\n', answer: 'Ho' }],
    ['an input and an output', { input: 'Hi', output: 'Ho' }, { prompt: 'Hi\n', answer: 'Ho' }],
    ['a system prompt', { system: 'Be brief', prompt: 'Hi', response: 'Ho' }, { prompt: [system, user], answer: 'Ho' }],
    ['a chat with an answer beside it', { prompt: [user], answer: '42' }, { prompt: [user], answer: '42' }],
    [
      'a last turn of weight 0',
      { messages: [user, assistant, user, say('assistant', 'Bad', { weight: 0 })] },
      { prompt: [user], answer: 'Ho' },
    ],
    [
      "LLaMA-Factory's tool calls",
      {
        conversations: [
          { from: 'human', value: 'Hi' },
          { from: 'function_call', value: '{"name": "find", "arguments": {"id": 7}}' },
        ],
        tools: '[{"name": "find"}]',
      },
      { prompt: [{ ...user, tools }], answer: '', answerDetails: { tool_calls: [call] }, reference: undefined },
    ],
  ])('%s', (_, written, expected) => {
    const { records, warnings } = read([written]);
    expect(records).toEqual([{ where: 'a.jsonl, line 1', reference: expected.answer, ...expected }]);
    expect(warnings).toBeUndefined();
  });

  const worse = say('assistant', 'No');
  test.each([
    { prompt: [user], chosen: [assistant], rejected: [worse] },
    { prompt: [user], chosen: 'Ho', rejected: 'No' },
    { prompt: 'Hi', chosen: [assistant], rejected: [worse] },
    { chosen: [user, assistant], rejected: [user, worse] },
    { prompt: 'Hi', chosen: [user, assistant], rejected: [user, worse], messages: [user, assistant] },
    { conversations: [{ from: 'human', value: 'Hi' }], chosen: { from: 'gpt', value: 'Ho' }, rejected: worse },
  ])('the preference %j', (written) =>
    expect(readRecords([written])).toMatchObject([{ prompt: [user], answer: 'Ho', rejected: 'No' }]),
  );

  test.each([
    [{ messages: [say('user', [{ type: 'image_url' }])] }, 'a part of the type "image_url"'],
    [{ conversations: [{ from: 'narrator', value: 'Hi' }] }, 'a message is from "narrator"'],
    [{ messages: [user, say('assistant', null)] }, '"messages" must be a list of'],
    [{ messages: [user, say('assistant', null, { tool_calls: [{}] })] }, 'a tool call must name its function'],
    [
      { messages: [user, say('assistant', '', { tool_calls: [{ name: 'find', arguments: '{id' }] })] },
      'line 1: the arguments of the tool call "find" must be JSON',
    ],
    [{ messages: [user], tools: { name: 'find' } }, '"tools" must be a list'],
    [{ prompt: 'Hi', completion: 'No', label: false }, 'every record is labelled false'],
  ])('%j is refused', (written, message) => expect(() => read([written])).toThrow(message));

  test('a field that is not used gets a warning, unless it is empty or a simulation splits by it', () => {
    const records = [
      { prompt: 'a', answer: 'b', output: 'c', shop: 'x', note: null },
      { messages: [user, say('assistant', 'Ho', { mood: 'glad' })], shop: 'y', tags: [] },
    ];
    expect(read(records, { groupBy: 'shop' }).warnings).toEqual([
      'a.jsonl: these fields are not used: "output", "messages[].mood".',
    ]);
  });

  describe('an answer that is labelled false', () => {
    const labelled = [true, false, false].map((label) => ({ prompt: 'Greet:', completion: `${label}`, label }));

    test('is left out of a file, with a warning', () => {
      const { records, labels, warnings } = read(labelled);
      expect(records.map(({ answer }) => answer)).toEqual(['true']);
      expect(labels).toHaveLength(1);
      expect(warnings).toEqual([expect.stringContaining('left out 2 records labelled false')]);
    });

    test("is left out of an app's examples", () => {
      const buffer = languageAdapter.bufferExamples(labelled, 'The examples');
      buffer.add([0, 1, 2]);
      expect(buffer.snapshot().records.map(({ answer }) => answer)).toEqual(['true']);
    });

    test('still has a prompt to predict for', () =>
      expect(read(labelled, { promptsOnly: true }).records).toHaveLength(3));
  });
});

describe('under a template that knows no tools', () => {
  const model = modelWithTokenizer({
    template:
      '{% for m in messages %}{{ m.role }}: {{ m.content }}</s>{% endfor %}{% if add_generation_prompt %}assistant: {% endif %}',
  });
  const toText = ({ prompt, answer }) => model.tokenizer.decode([...prompt, ...answer]);
  const calling = say('assistant', null, { tool_calls: [call] });
  const records = readRecords([{ messages: [user, calling, say('tool', '1'), say('tool', '2'), assistant], tools }]);
  const firstTurn = [
    'user: <tools>\n{"type": "function", "function": {"name": "find"}}\n</tools>\nHi</s>',
    'assistant: <tool_call>\n{"name": "find", "arguments": {"id": 7}}\n</tool_call></s>',
  ].join('');

  test('tools, calls and results are written into the text', () =>
    expect(tokenizeRecord(model, records[0]).map(toText)).toEqual([
      firstTurn,
      `${firstTurn}user: <tool_response>\n1\n</tool_response>\n<tool_response>\n2\n</tool_response></s>assistant: Ho</s>`,
    ]));

  test('a warning says so', () =>
    expect(languageAdapter.listDataWarnings({ records }, model)).toEqual([
      expect.stringContaining('no chat template that writes "tools"'),
      expect.stringContaining('no chat template that writes "tool_calls"'),
    ]));

  test('a reward model reads the calls too', () => {
    const pair = readRecords([{ prompt: [user], chosen: [calling], rejected: [assistant], tools }]);
    expect(toText(tokenizePairs(model, pair)[0])).toBe(`${firstTurn}</s>`);
  });

  test('a public pool keeps the calls', () => {
    const [record] = decodePublicPool(encodePublicPool(readRecords([{ messages: [user, calling], tools }])));
    expect(tokenizeRecord(model, record).map(toText)).toEqual([firstTurn]);
  });

  test('an earlier turn of weight 0 is not trained on', () => {
    const [record] = readRecords([{ messages: [user, say('assistant', 'Bad', { weight: 0 }), user, assistant] }]);
    expect(tokenizeRecord(model, record).map(({ answer }) => model.tokenizer.decode(answer))).toEqual(['Ho</s>']);
  });

  test('an answer that quotes the end token is learned whole', () => {
    const [record] = readRecords([{ prompt: 'Hi', answer: 'a</s>b' }]);
    expect(tokenizeRecord(model, record).map(toText)).toEqual(['user: Hi</s>assistant: a</s>b</s>']);
  });
});
