import { readFileSync } from 'node:fs';
import { gzipSync } from 'node:zlib';
import { strToU8, unzipSync, zipSync } from 'fflate';
import { expect, test } from 'vitest';
import { loadDataset } from '../../datasets/node/load.js';
import { range } from '../../shared/math.js';
import { scratch } from '../support/files.js';
import { cellsOf, read } from '../support/tables.js';

const fixture = (name) => readFileSync(new URL(`../fixtures/tables/${name}`, import.meta.url));
const layouts = fixture('layouts.xlsx');
const readWorkbook = (bytes, options = {}) => read(bytes, options, { name: 'a.xlsx' });
const readSheet = (sheet, options = {}) => readWorkbook(layouts, { sheet, ...options });
const wanted = cellsOf(await read('town,high,low,label\nKöln,120.5,80,yes\nKöln,135,,no\nÅrhus,110.25,70,yes\n'));

test.each(['plain', 'Titled', 'offset', 'repeated header', 'text', 'commas', 'merged rows', 'formulas', 'formatted'])(
  'the sheet "%s" gives what the CSV file does',
  async (sheet) => {
    const table = await readSheet(sheet);
    expect(table.header).toEqual(['town', 'high', 'low', 'label']);
    expect(cellsOf(table)).toEqual(wanted);
  },
);

test('a header of two rows is joined', async () => {
  const table = await readSheet('grouped');
  expect(table.header).toEqual(['town', 'Pressure high', 'Pressure low', 'label']);
  expect(cellsOf(table)).toEqual(wanted);
  expect(table.placeOf(0)).toBe('a.xlsx, sheet "grouped", row 4');
  expect((await readSheet('two groups')).header).toEqual(['In a', 'In b', 'Out a', 'Out b', 'label']);
});

test.each(['dates.xlsx', 'dates-1904.xlsx'])('%s has ISO dates, beside an empty and a hidden sheet', async (name) => {
  expect((await readWorkbook(fixture(name))).labels).toEqual(['2024-02-29', '1961-07-01T08:30:15', '08:30:00']);
});

test.each([
  [undefined, /has several sheets: "plain", "titled", .* Name one in data.sheet/],
  ['plane', 'no sheet has that name. Did you mean "plain"?'],
  ['Sheet', 'sheet "Sheet" has no rows of data'],
  ['one name for two', 'row 1: a merged cell is the name of several columns'],
  ['uncomputed', 'cell B3: its formula has no stored result'],
  ['ambiguous', 'row 2, column "high": "1.234" could be 1.234 or 1234'],
])('the sheet %s is refused', (sheet, message) => expect(readSheet(sheet)).rejects.toThrow(message));

test('a formula in an ignored or undeclared column needs no result', async () => {
  expect((await readSheet('uncomputed', { features: [{ name: 'town', type: 'category' }] })).labels).toHaveLength(2);
  expect((await readSheet('uncomputed', { ignore: ['high'] })).labels).toEqual(['yes', 'no']);
});

test("a workbook is found in a folder, gzipped or beside Excel's lock file", async () => {
  const workbook = fixture('dates.xlsx');
  for (const files of [{ 'a.xlsx': workbook, '~$a.xlsx': 'lock' }, { 'a.xlsx.gz': gzipSync(workbook) }])
    expect((await loadDataset(scratch(files))).train.labels).toHaveLength(3);
});

/** The workbook of dates, with other rows on its visible sheet. */
const withRows = (rows) =>
  Buffer.from(
    zipSync({
      ...unzipSync(fixture('dates.xlsx')),
      'xl/worksheets/sheet3.xml': strToU8(`<worksheet><sheetData>${rows}</sheetData></worksheet>`),
    }),
  );

test('a blank row of a single column is a row to predict, as in a CSV file', async () => {
  const rowOf = (row, text) => `<row r="${row}"><c r="A${row}" t="inlineStr"><is><t>${text}</t></is></c></row>`;
  const workbook = withRows(rowOf(1, 'note') + rowOf(3, 'a cat') + rowOf(6, 'a dog') + rowOf(7, ' '));
  const options = { unlabelled: true, label: false, only: ['note'], features: [{ name: 'note', type: 'text' }] };
  const table = await readWorkbook(workbook, options);
  expect(cellsOf(table).map(([note]) => note)).toEqual([null, 'a cat', null, null, 'a dog']);
  expect(cellsOf(table)).toEqual(cellsOf(await read('note\n\na cat\n\n\na dog\n \n', options)));
});

function withClaimedSize(bytes) {
  const zip = withRows(`<row r="1"><c r="A1"><v>1</v></c></row><!-- ${range(200_000)} -->`);
  const NAME_OFFSET = 46;
  const SIZE_OFFSET = 24;
  zip.writeUint32LE(bytes, zip.lastIndexOf('xl/worksheets/sheet3.xml') - NAME_OFFSET + SIZE_OFFSET);
  return zip;
}

const entries = (...names) => zipSync(Object.fromEntries(names.map((name) => [name, strToU8('x')])));
const farCell = (row) => `<row r="${row}"><c r="XFD${row}"><v>1</v></c></row>`;

test.each([
  ['past the limit', () => withClaimedSize(2 ** 28 + 1), 'unpacks to over 256 MiB'],
  ['larger than it claims', () => withClaimedSize(1000), 'exceeds limit of 1000 bytes'],
  ['said to be empty', () => withClaimedSize(0), 'its index has a wrong size'],
  [
    'vast and sparse',
    () =>
      withRows(
        range(100)
          .map((i) => farCell(1 + 10_000 * i))
          .join(''),
      ),
    'over 20 million cells',
  ],
  ['cut short', () => layouts.subarray(0, 3000), 'is a damaged workbook'],
  ['an .xls file', () => Buffer.from('d0cf11e0a1b11ae100', 'hex'), 'an old Office file (.xls)'],
  ['an .ods file', () => entries('mimetype', 'content.xml'), 'an OpenDocument file (.ods)'],
  ['an .xlsb file', () => entries('[Content_Types].xml', 'xl/workbook.bin'), 'a binary workbook (.xlsb)'],
])('a workbook that is %s is refused', (_, create, message) => expect(readWorkbook(create())).rejects.toThrow(message));
