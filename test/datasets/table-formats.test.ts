import { fileURLToPath } from 'node:url';
import { describe, expect, test } from 'vitest';
import { loadDataset } from '../../datasets/node/load.js';
import { scratch } from '../support/files.js';
import { cellsOf, read } from '../support/tables.js';

const ROWS = [
  [0.5, 'Le Mans', 'yes'],
  [-12, 'Köln', 'no'],
  [null, 'a "b", c', 'yes'],
];

describe('a table with a header is read', () => {
  test.each([
    ['with spaces', 'x town label\n0.5 "Le Mans" yes\n-12 Köln no\nNA "a ""b"", c" yes\n'],
    [
      'with aligned columns',
      '   x  town       label \n 0.5  "Le Mans"  yes\n\n -12\tKöln       no\n   ?  "a ""b"", c" yes\n',
    ],
    [
      "with NumPy's comments",
      '# Saved in May\n# x town label\n0.5 "Le Mans" yes\n# more\n-12 Köln no\nnan "a ""b"", c" yes\n',
    ],
    [
      "from R's write.table",
      '"x" "town" "label"\n"1" 0.5 "Le Mans" "yes"\n"2" -12 "Köln" "no"\n"7" NA "a \\"b\\", c" "yes"\n',
    ],
    [
      "with R's row names and commas",
      '"x","town","label"\n"1",0.5,"Le Mans","yes"\n"2",-12,"Köln","no"\n"3",NA,"a ""b"", c","yes"\n',
    ],
    [
      "with R's row names and tabs",
      'x\ttown\tlabel\nFiat 128\t0.5\tLe Mans\tyes\nVolvo\t-12\tKöln\tno\nLotus\tNA\ta "b", c\tyes\n',
    ],
    [
      "from R's write.csv2",
      '"";"x";"town";"label"\n"1";0,5;"Le Mans";"yes"\n"2";-12;"Köln";"no"\n"3";NA;"a ""b"", c";"yes"\n',
    ],
    [
      'as ARFF',
      `% Towns\n@RELATION 'a b'\n\n@attribute x REAL\n@attribute 'town' string % free text\n@Attribute label {yes, no}\n@DATA\n0.5,'Le Mans',yes\n% more\n-12, Köln, no\n?,"a \\"b\\", c",yes\n`,
    ],
  ])('%s', async (_, text) => {
    const table = await read(text);
    expect(table.header.filter(Boolean)).toEqual(['x', 'town', 'label']);
    expect(cellsOf(table)).toEqual(ROWS);
  });
});

test.each([
  ['aligned numbers', '   0.5    1.25   7\n -12.0    3.00   8\n'],
  ['decimal commas between spaces', '0,5 1,25 7\n-12,0 3,00 8\n'],
  ['spaces and then a tab', '0.5   1.25\t7\n-12   3.00\t8\n'],
  ['commas and spaces', '0.5, 1.25, 7\n-12, 3, 8\n'],
  ['LIBSVM', '# Saved in May\n+7 1:0.5 2:1.25 # first\n8 1:-12 2:3 \n'],
])('%s are read with no header', async (_, text) => {
  expect(cellsOf(await read(text))).toEqual([
    [0.5, 1.25, '7'],
    [-12, 3, '8'],
  ]);
});

test.each([
  ['1 2 3,yes\n4 5 6,no\n1 2 3,no\n', '1 2 3'],
  ['moves\tlabel\n1 2 3\tyes\n4 5 6\tno\n', '1 2 3'],
  ['x;label\n1 234,5;yes\n2 345,6;no\n', 1234.5],
])('spaces within the cells of %j do not separate them', async (text, first) => {
  expect(cellsOf(await read(text))[0]).toEqual([first, 'yes']);
});

test('rows to predict may be one column of sentences', async () => {
  const table = await read('very good\nvery poor\n', { columns: ['text', 'label'], only: ['text'], unlabelled: true });
  expect(cellsOf(table).map(([text]) => text)).toEqual(['very good', 'very poor']);
});

test.each([
  ['rows that end in a comma', 'a,b,c\n1,2,x,\n2,3,y,\n3,4,x,\n', 'line 1: it has 3 fields'],
  ['a header that lacks a name', 'a,b\n0.5,2,x\n1.5,3,y\n2.5,4,x\n', 'line 1: it has 2 fields'],
  ['a short row', 'a b c\n1 2 x\n3 y\n4 5 x\n', 'line 3: it has 2 fields, and the header has 3'],
  ['LIBSVM with two labels', '1,2 1:1\n', 'line 1: a LIBSVM row must start with one number'],
  ['LIBSVM with queries', '1 qid:3 1:1\n', 'line 1: Covey does not read LIBSVM files with query ids'],
  ['LIBSVM with an index twice', '1 1:1\n0 2:1 2:3\n', "line 2: LIBSVM's indices must increase"],
  ['LIBSVM that is too wide', '1 1000000:1\n', 'the index 1000000, and the limit is 16384 columns'],
  ['ARFF with no rows', '@relation a\n@attribute x real\n', 'an ARFF file with no @data line'],
  [
    'ARFF with bags',
    '@relation a\n@attribute x relational\n',
    'line 2: the ARFF attribute x has the type "relational"',
  ],
])('%s: refused', (_, text, message) => expect(read(text)).rejects.toThrow(message));

describe('in ARFF', () => {
  const header = '@relation a\n@attribute x numeric\n@attribute ward {3,5}\n@attribute class {no,yes}\n@data\n';

  test('nominal numbers are categories, and a sparse row omits zeros and first values', async () => {
    expect(cellsOf(await read(`${header}{0 1.5, 1 5, 2 yes}\n{}\n{0 ?}\n`))).toEqual([
      [1.5, '5', 'yes'],
      [0, '3', 'no'],
      [null, '3', 'no'],
    ]);
  });

  test.each([
    ['1,3', 'it has 2 values, and the header has 3 attributes'],
    ['1,4,no', '"4" is not a declared value of "ward"'],
    ['1,3,no,{2}', "Covey does not use ARFF's row weights"],
    ['{3 1}', 'a sparse row must be {index value, ...}, with indices from 0 to 2'],
  ])('the row %s is refused', (row, message) => expect(read(header + row)).rejects.toThrow(`line 6: ${message}`));
});

test("a LIBSVM test file has the training file's columns, also those that it does not mention", async () => {
  const { train, test } = await loadDataset(scratch({ 'train.svm': '1 0:4 2:5\n-1\n', 'test.svm': '-1 1:6\n' }));
  expect(train.header).toEqual(['x0', 'x1', 'x2', 'label']);
  expect(cellsOf(train)).toEqual([
    [4, 0, 5, '1'],
    [0, 0, 0, '-1'],
  ]);
  expect(cellsOf(test)).toEqual([[0, 6, 0, '-1']]);
});

test.each([
  ['shuffled.parquet', ['x']],
  ['named-index.parquet', ['depth', 'x']],
])("pandas' index in %s is not the label", async (name, features) => {
  const { train } = await loadDataset(fileURLToPath(new URL(`../fixtures/tables/${name}`, import.meta.url)));
  expect(train.label).toBe('target');
  expect(train.columns.map((column) => column.name)).toEqual(features);
});

test('a LIBSVM file has every feature that the job declares', async () => {
  const features = ['x1', 'x2', 'x3'].map((name) => ({ name, type: 'number' }));
  expect(cellsOf(await read('1 1:4\n', { features }))).toEqual([[4, 0, 0, '1']]);
});
