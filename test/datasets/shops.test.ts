import { readFileSync } from 'node:fs';
import { gzipSync } from 'node:zlib';
import { describe, expect, test } from 'vitest';
import { toJsonLines } from '../../datasets/formats/json.js';
import { filterToKCore, pythonToJson } from '../../datasets/ranking/amazon.js';
import { buildCatalogue } from '../../datasets/ranking/catalogue.js';
import { filterByKind } from '../../datasets/ranking/records.js';
import { range } from '../../shared/math.js';
import { packagePath } from '../../shared/node/files.js';
import { readLayout as read } from '../support/rankings.js';

const fixture = (name) => readFileSync(packagePath('test', 'fixtures', 'data', name));
const clicksIn = ({ records }) =>
  filterByKind('impression', records).map(({ history, clicked, split }) => `${history}>${clicked} ${split}`);
const viewsIn = ({ records }) => filterByKind('listing', records).map(({ views }) => views);

function npy(values, shape) {
  const header = `{'descr': '<f4', 'fortran_order': False, 'shape': (${shape},), }\n`;
  return Buffer.concat([
    Buffer.from(`\x93NUMPY\x01\x00${String.fromCharCode(header.length)}\x00${header}`, 'latin1'),
    Buffer.from(Float32Array.from(values).buffer),
  ]);
}

describe("the layout of UnpairGR's authors", () => {
  const base = {
    'Arts.inter.json.gz': gzipSync('{\n "7": [2, 0,\n 1]\n}'),
    'Arts.item.json': JSON.stringify({
      0: { title: 'Pen &amp; <b>ink</b>', description: ['Blue', 'cap'] },
      1: { title: 'Pad' },
      2: { title: null },
    }),
  };

  test('has a view for each matrix, less the rows that are masked, zero or NaN', async () => {
    const found = await read({
      ...base,
      'Arts.emb-text.npy': npy([1, 2, 3, 4, 0, 0], [3, 2]),
      'Arts.emb-text.mask.npy': npy([1, 0, 1], [3]),
      'Arts.emb-ViT-L.npy': npy([Number.NaN, 6, 7], [3, 1]),
    });
    expect(clicksIn(found)).toEqual(['>2 train', '2>0 validation', '2,0>1 test']);
    expect(viewsIn(found).map((views) => [views['emb-text']?.join(), views['emb-ViT-L']?.join()])).toEqual([
      ['1,2', undefined],
      [undefined, '6'],
      [undefined, '7'],
    ]);
    expect(buildCatalogue(found.listed, found.records).views).toEqual({ 'emb-text': 2, 'emb-ViT-L': 1 });
  });

  test('or for each file of codes, in which a shared first code counts most', async () => {
    const codes = JSON.stringify({ 0: ['<a_1>', '<b_1>'], 1: ['<a_1>', '<b_2>'], 2: ['<a_2>', '<b_1>'] });
    const [first, ...others] = viewsIn(await read({ ...base, 'Arts.index_lemb.json': codes })).map(({ lemb }) => lemb);
    const [sameFirst, sameSecond] = others.map((other) => Math.hypot(...other.map((value, i) => value - first[i])));
    expect(sameFirst).toBeLessThan(0.7 * sameSecond);
  });

  test('or else for titles and descriptions', async () => {
    expect(viewsIn(await read(base))).toEqual([
      { title: 'Pen & ink', description: 'Blue cap' },
      { title: 'Pad', description: null },
    ]);
  });

  test.each([
    [{ 'Arts.inter.json': '{"7": [1, {}]}' }, /Arts.inter.json, key "7"/],
    [{ 'Arts.inter.json': '[1]' }, /must hold one JSON object/],
    [{ ...base, 'Arts.text.npy': npy([1, 2], [2]) }, /Arts.text.npy must be a matrix/],
    [
      { ...base, 'Arts.text.npy': npy([1, 2], [2, 1]), 'Arts.text.mask.npy': npy([1], [1]) },
      /mask.npy must have 2 values/,
    ],
  ])('explains bad file %#', (files, problem) => expect(read(files)).rejects.toThrow(problem));
});

test('sequences take their categories from the commonest attributes', async () => {
  const found = await read({
    'Toys.txt': 'u 1 2 3\r\nv 3\n',
    'Toys_item2attributes.json': '{"1": [9, 4], "2": [4], "3": []}',
  });
  expect(clicksIn(found)).toEqual(['>1 train', '1>2 validation', '1,2>3 test', '>3 train']);
  expect(found.listed.items).toEqual([
    { id: '1', title: '9 4', category: '4' },
    { id: '2', title: '4', category: '4' },
    { id: '3', title: '' },
  ]);
  await expect(read({ 'sequences.txt': 'u 1\nv\n' })).rejects.toThrow(/line 2: it must have a user and then items/);
  await expect(read({ 'sequences.txt': 'u 1\nu 2\n' })).rejects.toThrow(/line 2: "u" is also at/);
});

describe("Amazon's reviews", () => {
  test('have Python literals, which are parsed and never run', () => {
    const literal = String.raw`{'a': "it's None", 'b': ['say "True"\n', u'caf\xe9 \'x\' \\'], 'c': None, "d": True}`;
    expect(JSON.parse(pythonToJson(literal))).toEqual({
      a: "it's None",
      b: ['say "True"\n', "café 'x' \\"],
      c: null,
      d: true,
    });
    expect(() => JSON.parse(pythonToJson("{'a': __import__('os')}"))).toThrow(SyntaxError);
  });

  test('are cut until every user and item has enough', () => {
    const clicks = ['a1', 'a2', 'b1', 'b2', 'c2', 'c3'].map(([user, item]) => ({ user, item }));
    expect(filterToKCore(clicks, 2)).toEqual(clicks.slice(0, 4));
  });

  test('are read in time order, with their metadata', async () => {
    const reviews = range(26).map((i) => ({
      reviewerID: `u${Math.floor(i / 5)}`,
      asin: `B${i % 5}`,
      unixReviewTime: 100 - i,
    }));
    const found = await read({
      'reviews_Beauty.json.gz': gzipSync(toJsonLines(reviews)),
      'meta_Beauty.json': "{'asin': 'B0', 'title': 'Soap', 'categories': [['Beauty', 'Bath', 'Bars']]}\n",
    });
    expect(clicksIn(found).length).toBe(25);
    expect(clicksIn(found)[4]).toBe('B4,B3,B2,B1>B0 test');
    expect(found.listed.items[0]).toEqual({ id: 'B0', title: 'Soap', category: 'Bath', categories: ['Bath', 'Bars'] });
    expect(viewsIn(found)).toEqual([{ title: 'Soap', description: null }]);
    await expect(read({ 'reviews.json': '{"asin": "B0"}' })).rejects.toThrow(/reviews.json, line 1: reviewerID/);
  });
});

describe('ESCI', () => {
  test('is joined on locale and id', async () => {
    const names = ['examples', 'products'].map((part) => `shopping_queries_dataset_${part}.parquet`);
    expect((await read(Object.fromEntries(names.map((name) => [name, fixture(name)])))).records).toMatchObject([
      { product: 'B1', title: 'Red hat', description: 'Warm wool', collection: 'us' },
      { product: 'es/B1', title: 'Gorro', description: '' },
      { question: 'gorro', relevant: { 'es/B1': 2 }, split: 'test', collection: 'es' },
      { question: 'red hat', relevant: { B1: 3 }, split: 'train' },
    ]);
  });

  const header = 'query,product_id,product_title,esci_label,price,category\n';

  test('may come as one table, with labels in words, prices and categories', async () => {
    const { records, listed } = await read({
      'esci.csv': `${header}hat,B1,"Red,\nhat",Complement,9.5,Clothes / Hats\nhat,B2,Cap,irrelevant,,\n`,
    });
    expect(records).toMatchObject([{ title: 'Red, hat', price: 9.5 }, { price: null }, { relevant: { B1: 1, B2: 0 } }]);
    expect(listed.items.map(({ categories }) => categories)).toEqual([['Clothes', 'Hats'], undefined]);
  });

  test('takes a table as a spreadsheet saves it', async () => {
    const text =
      'Export\r\nQuery;Product_ID;product_locale;product_title;esci_label\r\nhat;B1;US;Hat, red;E\r\n;;;;\r\n';
    expect((await read({ 'esci.csv': text })).records).toMatchObject([{ title: 'Hat, red' }, { relevant: { B1: 3 } }]);
  });

  test.each([
    [`${header}hat,B1,Hat,E,,\nhat,B2,Cap,Good,,\n`, /esci.csv, line 3: esci_label/],
    [`${header}hat,B1,Hat,E,cheap,\n`, /line 2: price/],
    [`${header}hat,B2,Cap,E,,\nhat,B1\n`, /esci.csv, line 3: it has 2 fields/],
    ['query,product_id,esci_label\nhat,B1,E\n', /no file of products/],
  ])('explains bad table %#', (text, problem) => expect(read({ 'esci.csv': text })).rejects.toThrow(problem));
});
