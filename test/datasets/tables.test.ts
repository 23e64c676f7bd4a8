import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { parseNumber } from '../../datasets/tables/cells.js';
import { range } from '../../shared/math.js';
import { cellsOf, csvOf, inputsOf, loans, read, schemaOf } from '../support/tables.js';

const records = loans(80, 1);
const clean = csvOf(records);
const header = clean.slice(0, clean.indexOf('\n') + 1);
const body = clean.slice(clean.indexOf('\n') + 1);
const lines = (rows) => rows.map((row) => `${JSON.stringify(row)}\n`).join('');

describe('a model gets the same inputs from a table', async () => {
  // The default number of buckets would make each comparison 16 times as long.
  const encode = (table) => inputsOf(table, schemaOf([table], { textBuckets: 1024 }));
  const wanted = encode(await read(clean));

  test.each([
    ['with semicolons and decimal commas', csvOf(records, { delimiter: ';', mark: ',' })],
    ['with quoted decimal commas', csvOf(records, { mark: ',' })],
    ['with tabs', csvOf(records, { delimiter: '\t' })],
    [
      'with tabs and no quoting',
      csvOf(records, { delimiter: '\t' }).replace(/"(A .*)"/g, (_, text) => text.replaceAll('""', '"')),
    ],
    ['with grouped thousands and a currency', clean.replace(/^(\d)(\d{3}\.\d+)/gm, '"$$$1,$2"')],
    ['with a byte-order mark and CRLF', `\ufeff${clean.replaceAll('\n', '\r\n')}`],
    ['with bare carriage returns', clean.replaceAll('\n', '\r')],
    ['in UTF-16', Buffer.from(`\ufeff${clean}`, 'utf16le')],
    ['in big-endian UTF-16', Buffer.from(`\ufeff${clean}`, 'utf16le').swap16()],
    ['in Latin-1', Buffer.from(clean, 'latin1')],
    ['with decomposed accents', clean.normalize('NFD')],
    ['under title rows', `Loans, by town\nThe "final" list\n\n${clean}`],
    ['under padded title rows', `Loans,,,,\nSaved,2024,,,\n,,,,\n${clean}`],
    ['with no header', body],
    ['with a title and no header', `Loans\n${body}`],
    ['with blank rows', clean.replaceAll('no\n', 'no\n\n,,,,\n')],
    ['with its header repeated', clean.replace('no\n', `no\n${header}`)],
    ['with quoted newlines', clean.replaceAll('; since', ';\r\nsince')],
    ['with other names', ` WEIGHT,Age , Town,NOTE,Repaid\n${body}`],
    ['in another order', csvOf(records, { names: ['note', 'town', 'age', 'weight', 'repaid'] })],
    ["with pandas' row numbers", clean.replace(/^(?=.)/gm, (_, at) => `${at || ''},`)],
    ['with ? for gaps', csvOf(records, { gap: '?' })],
    ['with NA for gaps', csvOf(records, { gap: 'NA' })],
    ['with full stops after its labels', clean.replace(/(yes|no)$/gm, '$1.')],
    ['as JSON Lines', lines(records)],
    ['as JSON Lines that leave gaps out', lines(records).replaceAll(/"\w+":null,/g, '')],
    ['as JSON Lines from Python', lines(records).replaceAll(':null', ':NaN')],
    ['as a JSON list', JSON.stringify(records, undefined, 2)],
    ['as a list within an object', JSON.stringify({ version: 1, tags: ['a'], rows: records })],
  ])('%s', async (_, content) => {
    expect(encode(await read(content))).toEqual(wanted);
  });

  test('and those tell the rows apart', () => {
    expect(new Set(wanted.x).size).toBeGreaterThan(80);
    expect(new Set(wanted.y)).toEqual(new Set([0, 1]));
  });
});

test.each([
  ['a,Label,id,c\n1,2,3,4\n', { label: 'A' }, [[2, 3, 4, '1']]],
  ['a,Label,id,c\n1,2,3,4\n', { ignore: ['ID'] }, [[1, 4, '2']]],
  [
    '0,1,2\n5,6,1.0\n7,8,0\n',
    {},
    [
      [5, 6, '1'],
      [7, 8, '0'],
    ],
  ],
  ['2019,2020,sales\n5,6,7\n', {}, [[5, 6, '7']]],
  ['x;y\n1.234;a\n', { decimal: ',' }, [[1234, 'a']]],
  ['x,y\n-999,NA\n', { missingValues: [-999] }, [[null, 'NA']]],
  ['x,y\n,a\n1,\n2,b\n', { missing: 'drop' }, [[2, 'b']]],
  [
    'x,y\n1,a\n3+,b\n',
    { types: { x: 'category' } },
    [
      ['1', 'a'],
      ['3+', 'b'],
    ],
  ],
  [
    'x,y\nTRUE,False\nfalse,TRUE\n',
    {},
    [
      [1, 'false'],
      [0, 'true'],
    ],
  ],
  [
    '"Stop" he said\t1\n"Go on\t0\nfine\t1\n',
    {},
    [
      ['"Stop" he said', '1'],
      ['"Go on', '0'],
      ['fine', '1'],
    ],
  ],
  ['{"v":[1,2],"a":{"b":3},"label":"x"}', {}, [[1, 2, 3, 'x']]],
])('%j with %j is read', async (content, options, wanted) => {
  expect(cellsOf(await read(content, options))).toEqual(wanted);
});

const prices = range(30).map((i) => `1,${i}.5\n`);

test.each([
  ['x,y\n1,a\n\n0x10,b\n', 'a.csv, line 4, column "x": "0x10" is not a number'],
  ['x;y\n7;a\n1.234;b\n', 'a.csv, line 3, column "x": "1.234" could be 1.234 or 1234. Set data.decimal'],
  ['x,y\n"1,234",a\n', 'line 2, column "x": "1,234" could be 1.234 or 1234'],
  ['x;z;y\n1,5;2.5;a\n2,5;3;b\n', 'line 2, column "z": "2.5" is not a number: it has the other decimal mark'],
  ['x,y\n1e99,a\n', 'line 2, column "x": 1e99 is too large'],
  ['x,y\n1,a\n2,?\n', 'line 3, column "y": the value is missing'],
  [`x,price\n${prices.join('')}1,ask\n`, 'line 32, column "price": "ask" is not a number'],
  ['x,y\r\n1,"a\r\nb"\r\n1,2,3\r\n1,c\r\n', 'line 4: it has 3 fields, and the header has 2'],
  ['x,z,y\n1,2,a\n3,4,b\n5,', 'line 4: it has 2 fields'],
  ['x,y\n1,b\n1,"a\n2,b\n', 'line 3: a quotation mark opens a field'],
  ['9,oops,a\n1,2,a\n3,4,b\n', 'line 1: this could be the names of the columns, or a row of data'],
  ['x,X ,y\n1,2,3\n', 'two columns are named "X"'],
  ['x,y\n', 'has no rows of data'],
  ['', 'has no rows of data'],
  ['x:y\n1:2\n', 'it has one column'],
  ['x,y\n1,\0', 'is not text'],
  ['{"x":1,"y":2}\n{"x":1,"y":2}\n{"x":1,', 'a.csv, line 3: this is not valid JSON'],
  ['[{"x":1,"y":2},{"x":1,', 'a.csv, after record 1: this is not valid JSON'],
  ['[{"x":1,"y":2},3]', 'record 2: a record must be an object'],
  ['{"x":{"0":1},"y":{"0":2}}', 'orient="records"'],
  ['{"x":1,"y":2}\n{"x":1,"y":2,"z":3}', 'name the label in data.label'],
  ['{"user_data":{"u":{"x":[[1]],"y":[]}}}', 'user "u": "x" and "y" must be lists of the same length'],
])('%j is refused', async (content, problem) => {
  await expect(read(content)).rejects.toMatchObject({ code: 'input', message: expect.stringContaining(problem) });
});

test('a misspelt label gets a suggestion', () =>
  expect(read(clean, { label: 'repiad' })).rejects.toThrow('Did you mean "repaid"?'));

test("LEAF's users are its groups", async () => {
  const leaf = {
    users: ['b', 'a'],
    user_data: {
      b: { y: [1.0], x: [[1, 2]] },
      a: {
        x: [
          [3, 4],
          [5, 6],
        ],
        y: [0, 1],
      },
    },
  };
  const table = await read(JSON.stringify(leaf), { groupBy: 'user' });
  expect(cellsOf(table)).toEqual([
    [1, 2, '1'],
    [3, 4, '0'],
    [5, 6, '1'],
  ]);
  expect(table.groups).toEqual(['b', 'a', 'a']);
  expect(table.placeOf(2)).toBe('a.csv, user "a", example 2');
});

test('a file of many pieces keeps its rows and its line numbers, wherever the pieces are cut', async () => {
  const many = loans(5000, 2).map((record) => ({ ...record, note: record.note.replace('; ', ';\n') }));
  const text = csvOf(many).replaceAll('\n', '\r\n');
  for (const chunkBytes of [997, 65_537]) {
    const table = await read(text, {}, { chunkBytes });
    expect(table.labels).toEqual(many.map(({ repaid }) => repaid));
    expect(table.placeOf(4999)).toBe('a.csv, line 10001');
  }
  // The first sign that it is not UTF-8 comes late.
  const late = Buffer.from(`x,y\n${'1,a\n'.repeat(1e5)}2,é\n`, 'latin1');
  expect((await read(late, {}, { chunkBytes: 65_537 })).labels.slice(99_999)).toEqual(['a', 'é']);
});

describe('for any', () => {
  const seeded = { seed: 8, numRuns: 300 };

  test('number, the ways of writing it are read back', () =>
    fc.assert(
      fc.property(fc.integer(), fc.constantFrom('en-US', 'de-DE', 'de-CH', 'sv-SE'), (cents, locale) => {
        const text = (cents / 100).toLocaleString(locale).replace(/\s/g, ' ');
        expect(parseNumber(text, /DE|SE/.test(locale) ? ',' : '.')).toBe(cents / 100);
      }),
      seeded,
    ));

  test('table, every dialect is read back', () => {
    const word = fc.stringMatching(/^w[a-zé,;"|]{0,6}( [a-z"]{1,3})?$/);
    const row = fc.record({ a: fc.option(fc.integer().map((n) => (2 * (n % 1e5) + 1) / 4)), b: word, label: word });
    const dialect = fc.record({
      delimiter: fc.constantFrom(',', ';', '\t'),
      mark: fc.constantFrom('.', ','),
      gap: fc.constantFrom('', '?', 'NA'),
      names: fc.constant(['a', 'b', 'label']),
    });
    return fc.assert(
      fc.asyncProperty(
        fc.array(row, { minLength: 1 }),
        dialect,
        fc.integer({ min: 2, max: 40 }),
        async (rows, how, chunkBytes) => {
          const table = await read(csvOf(rows, how), {}, { chunkBytes });
          expect(cellsOf(table)).toEqual(rows.map(({ a, b, label }) => [a, b, label]));
        },
      ),
      seeded,
    );
  });

  test('text at all, the result is a table or an error that names the file', () => {
    const pieces = [...',;\t"\n\n 1.a{}[]:', '"x"', '"y":', '"user_data":', 'label', '\r'];
    const text = fc.array(fc.constantFrom(...pieces), { maxLength: 40, size: 'max' }).map((each) => each.join(''));
    return fc.assert(
      fc.asyncProperty(fc.constantFrom('', 'x,y\n', '[{', '{"user_data":'), text, async (start, rest) => {
        const result = await read(start + rest).catch((error) => error);
        if (result instanceof Error)
          expect(result).toMatchObject({ code: 'input', message: expect.stringMatching(/^a.csv/) });
        else expect(result.labels).not.toContain('');
      }),
      { ...seeded, numRuns: 2000 },
    );
  });
});
