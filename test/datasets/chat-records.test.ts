import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { inMemoryFile } from '../../datasets/data-file.js';
import { toJsonLines } from '../../datasets/formats/json.js';
import { openFile } from '../../datasets/node/files.js';
import { parseTexts, readTexts } from '../../datasets/text-records.js';
import { languageAdapter } from '../../domains/language/adapter.js';
import { tokenizePreference, tokenizeRewardPairs } from '../../domains/language/preference-tokenization.js';
import { decodePublicPool, encodePublicPool } from '../../domains/language/public-pool.js';
import { tokenizeRecord } from '../../domains/language/tokenization.js';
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

test("a template's strip takes only the characters that it names, as in Python", () => {
  const template =
    "{% set c = messages[0].content %}{{ [c.lstrip('\\n'), c.rstrip('\\n'), c.strip('\\n'), c.strip()] | join('|') }}";
  expect(modelWithTokenizer({ template }).tokenizer.formatChat([say('user', '\n a \n')])).toBe(' a \n|\n a | a |a');
});

describe('records', () => {
  test.each([
    [
      'Dolly',
      { instruction: 'Sum up', context: 'A text', response: 'ok' },
      { prompt: 'Sum up\nA text\n', answer: 'ok' },
    ],
    ['Dolly with no context', { instruction: 'Hi', context: '', response: 'Ho' }, { prompt: 'Hi\n', answer: 'Ho' }],
    ['an input and an output', { input: 'Hi', output: 'Ho' }, { prompt: 'Hi\n', answer: 'Ho' }],
    [
      'blank fields before filled ones',
      { prompt: '', instruction: 'Hi', response: '', output: 'Ho' },
      { prompt: 'Hi\n', answer: 'Ho' },
    ],
    [
      'a chat in a set that also has pairs',
      { messages: [user, assistant], chosen: null, rejected: null },
      { prompt: [user], answer: 'Ho' },
    ],
    [
      'other names for the roles',
      { messages: [say('developer', 'Be brief'), say('human', 'Hi'), say('function', '1'), say('Assistant', 'Ho')] },
      { prompt: [system, user, say('tool', '1')], answer: 'Ho' },
    ],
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
    { input: { messages: [user] }, preferred_output: [assistant], non_preferred_output: [worse] },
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

  test.each([
    [{ messages: [say('usr', 'Hi'), assistant] }, /the role "usr" in 2 records .* Did you mean "user"/],
    [{ instruction: 'Hi', output: '' }, /answer is empty in 2 records \(the first is a.jsonl, line 2\)/],
    [{ prompt: 'Hi', chosen: 'Ho', rejected: 'Ho' }, /are the same in 2 records/],
    [{ messages: [user, assistant, user] }, /does not end with the assistant in 2 records/],
  ])('%j gets a warning', (written, warning) =>
    expect(read([{ prompt: 'a', answer: 'b' }, written, written]).warnings).toEqual([expect.stringMatching(warning)]),
  );

  test("a CSV file keeps its cells' spaces, and its labels", async () => {
    const bytes = new TextEncoder().encode('prompt,completion,label\n"Hi,\nyou"," Ho",True\nHi, No,False\n');
    expect((await readTexts(inMemoryFile({ name: 'a.csv', bytes }))).records).toMatchObject([
      { prompt: 'Hi,\nyou', answer: ' Ho' },
    ]);
  });

  test('a Parquet file gives the records of its JSON Lines', async () => {
    const { records, warnings } = await readTexts(await openFile(join(STORED_EXPECTATIONS, 'chats.parquet')));
    expect(records).toMatchObject([
      { prompt: [user], answer: 'Ho', reference: '7' },
      { prompt: [system, user], answer: 'Ho', reference: '8' },
    ]);
    expect(warnings).toBeUndefined();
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
    expect(toText(tokenizeRewardPairs(model, pair)[0])).toBe(`${firstTurn}</s>`);
  });

  test('a public pool keeps the calls', () => {
    const [record] = decodePublicPool(encodePublicPool(readRecords([{ messages: [user, calling], tools }])));
    expect(tokenizeRecord(model, record).map(toText)).toEqual([firstTurn]);
  });

  test('an earlier turn of weight 0 is not trained on', () => {
    const [record] = readRecords([{ messages: [user, say('assistant', 'Bad', { weight: 0 }), user, assistant] }]);
    expect(tokenizeRecord(model, record).map(({ answer }) => model.tokenizer.decode(answer))).toEqual(['Ho</s>']);
  });

  test('a chat that ends with the user teaches its earlier turns', () => {
    const unfinished = readRecords([{ messages: [user, assistant, user] }]);
    languageAdapter.checkData({ records: unfinished }, model);
    expect(tokenizeRecord(model, unfinished[0]).map(toText)).toEqual(['user: Hi</s>assistant: Ho</s>']);
    expect(() => languageAdapter.checkData({ records: readRecords([{ messages: [user] }]) }, model)).toThrow(
      'an answer',
    );
  });

  test('a pair of texts with no prompt does not go through the template', () => {
    const [pair] = readRecords([{ chosen: 'It is here.', rejected: 'It is gone.' }]);
    expect(tokenizePreference(model, pair).map((sequence) => toText(sequence).replace('<s>', ''))).toEqual([
      'It is here.</s>',
      'It is gone.</s>',
    ]);
  });

  test('an answer that the context cuts gets a warning', () => {
    const long = readRecords([3000, 5000].map((length) => ({ prompt: 'Hi', answer: '~'.repeat(length) })));
    expect(languageAdapter.listDataWarnings({ records: long }, model)).toEqual([
      'tiny has a context of 4096 tokens, which cuts the answer in 1 record (a.jsonl, line 2).',
    ]);
  });

  test('an answer that quotes the end token is learned whole', () => {
    const [record] = readRecords([{ prompt: 'Hi', answer: 'a</s>b' }]);
    expect(tokenizeRecord(model, record).map(toText)).toEqual(['user: Hi</s>assistant: a</s>b</s>']);
  });
});
