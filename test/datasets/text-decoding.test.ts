import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { readPolicyFile } from '../../client/node/policy-file.js';
import { readAllText } from '../../datasets/formats/text-stream.js';
import { loadDataset } from '../../datasets/node/load.js';
import { loadTexts } from '../../datasets/node/load-texts.js';
import { plainTextSchema } from '../../datasets/ranking/strip-html.js';
import { createReadOptions } from '../../datasets/read-options.js';
import { predictionReadOptions } from '../../datasets/schema.js';
import { readJobFile } from '../../jobs/node/job-file.js';
import { SeededRandom } from '../../shared/random/seeded.js';
import { scratch } from '../support/files.js';
import { chunkedFile, schemaOf } from '../support/tables.js';

const latin1 = (text) => Buffer.from(text, 'latin1');
const utf16 = (text) => Buffer.from(text, 'utf16le');
const concat = (...parts) => Buffer.concat(parts.map((part) => Buffer.from(part)));
const decode = (bytes, chunkBytes = 2 ** 20, encoding = undefined) =>
  readAllText({ ...chunkedFile(bytes, { chunkBytes }), encoding });
const asciiRows = '1.5,a\n'.repeat(50_000);

describe.each([
  ['UTF-8', (text) => Buffer.from(text)],
  ['UTF-8 with a byte-order mark', (text) => Buffer.from(`\ufeff${text}`)],
  ['Latin-1', latin1],
  ['UTF-16', (text) => utf16(`\ufeff${text}`)],
  ['big-endian UTF-16', (text) => utf16(`\ufeff${text}`).swap16()],
  ['UTF-16 with no mark', utf16],
  ['big-endian UTF-16 with no mark', (text) => utf16(text).swap16()],
])('%s is read', (_, encode) => {
  test.each([
    ['with one accent', 'x,y\n1,é\n'],
    ['with an accent as its last byte', 'x,y\n1,café'],
    ['with symbols', 'heat in °C,dose in µg,price in £\n1,2,3\n'],
    ['with French punctuation', 'x,y\n1,«\u00a0café\u00a0»\n'],
    ['with many accents', 'Genève,1\nZürich,2\n'.repeat(5000)],
    ['with its first accent late', `${asciiRows}2,é\n`],
  ])('%s', async (_, text) => {
    expect(await decode(encode(text))).toBe(text);
    expect(await decode(encode(text), text.length < 100 ? 3 : 65_537)).toBe(text);
  });
});

test("Windows-1252's own characters are read", async () => {
  expect(await decode(latin1('5 \x80,men\x92s\n'))).toBe('5 €,men’s\n');
});

test('UTF-16 with no Latin letters is read', async () => {
  expect(await decode(utf16('\ufeff東京大阪').swap16())).toBe('東京大阪');
});

test.each([
  ['after the accents', concat('town\nZürich\nGenève\n', latin1('L\x92Isle\n')), 4],
  ['before the only accent', concat('town\r\n', latin1('L\x92Isle\r\n'), 'Zürich\r\n'), 2],
  ['on the line of the only accent', concat('town\rZürich,', latin1('L\x92Isle\r')), 2],
  ['long after the accents', concat(`Zürich\n${asciiRows}`, latin1('\x92\n')), 50_002],
  ['long before the accents', concat(latin1('a\n\x92\n'), `${asciiRows}Zürich\n`), 2],
  ['that cuts a character short', concat('東京\n', Buffer.from('阪').subarray(0, 2), '\n大\n'), 2],
  ['after a byte-order mark', concat('\ufefftown\n', latin1('Köln\nÅrhus\n')), 2],
])('a stray byte in UTF-8 %s is an error with its line', async (_, bytes, line) => {
  const message = `a.csv, line ${line}: this is not valid UTF-8 text`;
  await expect(decode(bytes, 4099)).rejects.toThrow(message);
  if (bytes.length < 100) await expect(decode(bytes, 1)).rejects.toThrow(message);
});

test('half a character in UTF-16 is an error with its line', async () => {
  await expect(decode(utf16('\ufeffx,y\n1,\ud800,\n2,b\n'))).rejects.toThrow('line 2: this is not valid UTF-16');
});

describe('data.encoding', () => {
  const polish = latin1('\xa3\xf3d\x9f');
  const write = (name, bytes) => join(scratch({ [name]: bytes }), name);

  test('is used for a table, and for the rows that its model predicts', async () => {
    const path = write('a.csv', concat('x,town\n1,', polish, '\n2,Opole\n'));
    const { train } = await loadDataset(path, createReadOptions({ encoding: 'windows-1250' }));
    expect(train.labels).toEqual(['Łódź', 'Opole']);
    expect(predictionReadOptions(schemaOf([train], { encoding: 'windows-1250' })).encoding).toBe('windows-1250');
  });

  test("is used for a language model's records", async () => {
    const path = write('a.jsonl', concat('{"text":"', polish, '"}\n'));
    const { train } = await loadTexts({ path, encoding: 'windows-1250' }, new SeededRandom());
    expect(train.records[0].answer).toBe('Łódź');
  });

  test('is not second-guessed', async () => {
    await expect(decode(latin1('x\né\n'), 8, 'utf-8')).rejects.toThrow('line 2: this is not valid UTF-8 text');
    expect(await decode(Buffer.from('é'), 8, 'latin1')).toBe('Ã©');
  });

  test('must be known', async () => {
    await expect(decode(latin1('x'), 8, 'klingon')).rejects.toThrow('data.encoding: "klingon" is not a known encoding');
  });

  test('is not needed for a job or a policy that Windows saved', async () => {
    const job = await readJobFile(write('job.yaml', latin1('data: { label: Größe }\n')), [], 'deployment');
    expect(job.written.data.label).toBe('Größe');
    const policy = 'methods: [fedavg]\n';
    expect(await readPolicyFile(write('a.yaml', utf16(`\ufeff${policy}`)))).toEqual(
      await readPolicyFile(write('b.yaml', policy)),
    );
  });
});

test.each([
  ['Caf&eacute; men&#8217;s', 'Café men’s'],
  ['<b>5&#x20AC;</b>&nbsp;&frac12; &lt;i&gt;', '5€ ½ <i>'],
  ['R&D; salt&notes &amp;lt;', 'R&D; salt&notes &lt;'],
])('the markup %s is decoded', (html, text) => expect(plainTextSchema.parse(html)).toBe(text));
