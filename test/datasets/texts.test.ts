import { describe, expect, test } from 'vitest';
import { inMemoryFile } from '../../datasets/data-file.js';
import { loadTexts } from '../../datasets/node/load-texts.js';
import { cipherSchema, generateCipher } from '../../datasets/synthetic/cipher.js';
import { parseTexts, readTexts } from '../../datasets/text-records.js';
import { evaluateArithmetic } from '../../datasets/verifiers/evaluate-expression.js';
import { builtInVerifiers } from '../../datasets/verifiers/verifiers.js';
import { mean } from '../../shared/math.js';
import { SeededRandom } from '../../shared/random/seeded.js';
import { scratch } from '../support/files.js';

const read = (text) => parseTexts({ name: 'a.jsonl', text }).records;
const verify = (name, response, reference) =>
  builtInVerifiers.find((each) => each.name === name).verify(response, { reference });
const user = { role: 'user', content: 'Hi' };
const assistant = { role: 'assistant', content: 'Ho' };

describe('records', () => {
  test.each([
    [{ text: 'Once' }, { answer: 'Once' }],
    [
      { prompt: '1+1=', completion: 2 },
      { prompt: '1+1=', answer: '2', reference: '2' },
    ],
    [
      { instruction: 'Add', input: '1, 1', output: '2' },
      { prompt: 'Add\n1, 1\n', answer: '2' },
    ],
    [{ messages: [user, assistant] }, { prompt: [user], answer: 'Ho' }],
    [
      { prompt: [user], completion: [assistant] },
      { prompt: [user], answer: 'Ho' },
    ],
    [
      { question: 'How many?', answer: '3*4=<<3*4=12>>12\n#### 12' },
      { prompt: 'How many?\n', reference: expect.stringContaining('#### 12') },
    ],
    [
      { Body: 'Ann has 9.', Question: 'And then?', Equation: '( ( 9.0 - 2.0 ) * 3.0 )', Answer: 21 },
      { prompt: 'Ann has 9. And then?\n', answer: '(9-2)*3 = 21', reference: '21' },
    ],
    [
      { sQuestion: ' How many? ', lEquations: ['X=(1.05+2.0)*(3.0+10.0)'], lSolutions: [39.65] },
      { prompt: 'How many?\n', answer: '(1.05+2)*(3+10) = 39.65', reference: '39.65' },
    ],
  ])('%j', (written, record) => {
    for (const json of [JSON.stringify(written), JSON.stringify([written], undefined, 2)])
      expect(read(json)).toMatchObject([record]);
  });

  test('a byte-order mark, UTF-16, Latin-1, CRLF and blank lines change nothing', async () => {
    const saved = '\ufeff{"text":"é"}\r\n\r\n{"text":"b"}\r\n';
    const expected = [
      { answer: 'é', where: 'a.jsonl, line 1' },
      { answer: 'b', where: 'a.jsonl, line 3' },
    ];
    for (const bytes of [Buffer.from(saved), Buffer.from(saved, 'utf16le'), Buffer.from(saved.slice(1), 'latin1')])
      expect((await readTexts(inMemoryFile({ name: 'a.jsonl', bytes }))).records).toMatchObject(expected);
  });

  test.each([
    ['{"text":"a"}\n{"text":', 'a.jsonl, line 2: this is not valid JSON'],
    ['{"title":"a"}', 'line 1: a record needs "text", "prompt" and "answer", or "messages", and this one has title'],
    ['{"prompt":{}}', '"prompt" must be text'],
    ['{"messages":[{"role":"user"}]}', '"messages" must be a list'],
    ['{"Body":null,"Question":"Why?","Answer":1}', 'its text is missing'],
    ['[3]', 'a.jsonl, record 1: a record must be a JSON object'],
    ['\n', 'a.jsonl has no records'],
  ])('%s is refused', (text, message) => expect(() => read(text)).toThrow(message));
});

test.each([
  ['exact', ' AB\n', 'AB', true],
  ['exact', 'ab', 'AB', false],
  ['number', 'So she pays $1,250.00.', 'Step <<2*625=1250>>\n#### 1,250', true],
  ['number', '#### 7 apples in 2 bags', '7', true],
  ['number', 'It is 9-4', '-4', false],
  ['number', 'It falls to -4', '-4', true],
  ['number', 'No idea', '0', false],
  ['expression', ' (9 - 2) * 3 = 20', '21', true],
  ['expression', '9 - 2 * 3 = 21', '21', false],
  ['pattern', 'AC', '(A|B)C', true],
  ['pattern', 'AB', 'A|C', false],
])('the verifier %s judges %j against %j', (name, response, reference, right) =>
  expect(verify(name, response, reference)).toBe(right),
);

test('arithmetic follows precedence, and anything else is NaN', () => {
  expect(evaluateArithmetic('8-3-2')).toBe(3);
  expect(evaluateArithmetic('8/4/2')).toBe(1);
  expect(evaluateArithmetic('2+3*4')).toBe(14);
  expect(evaluateArithmetic('-(1.5+.5)*-2')).toBe(4);
  for (const text of ['', '1+', '(1', '1)', '1 2', '2**3', 'process.exit()', `${'('.repeat(9999)}1`])
    expect(evaluateArithmetic(text)).toBeNaN();
});

test("the cipher's written answers are as reliable as asked, letter by letter", () => {
  const options = cipherSchema.parse({ name: 'cipher', sets: [1], reliability: [0.9, 0.2, 1], rows: 2000 });
  const letters = generateCipher(options, new SeededRandom(1)).train.records.flatMap(({ prompt, answer, reference }) =>
    [...answer].map((symbol, i) => ({ common: /[a-p]/.test(prompt[i]), right: Number(symbol === reference[i]) })),
  );
  const fractionRight = (wanted) => mean(letters.filter(({ common }) => common === wanted).map(({ right }) => right));
  expect(fractionRight(true)).toEqual(expect.closeTo(0.9, 1.5));
  expect(fractionRight(false)).toEqual(expect.closeTo(0.2, 1.4));
  expect(letters.filter(({ common }) => !common)).toHaveLength(4000);
});

test('a folder that holds more than its two splits is read by their names', async () => {
  const folder = scratch({ 'train.jsonl': '{"text":"a"}', 'notes.jsonl': '{}', 'test.jsonl': '{"text":"b"}' });
  expect(await loadTexts({ path: folder })).toMatchObject({
    train: { records: [{ answer: 'a' }] },
    test: { records: [{ answer: 'b' }] },
  });
});
