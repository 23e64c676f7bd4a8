import { readFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { loadDataset } from '../../datasets/node/load.js';
import { createReadOptions } from '../../datasets/read-options.js';
import { packagePath } from '../../shared/node/files.js';
import { scratch } from '../support/files.js';
import { greyPng, pixelsOf } from '../support/images.js';

const fixture = (name) => readFileSync(packagePath('test', 'fixtures', 'images', name));
const load = (files, options, name = '') => loadDataset(join(scratch(files), name), createReadOptions(options));

/** Each image's shade, with its label. */
const pairsOf = (rows) => rows?.labels.map((label, row) => `${Math.round(255 * pixelsOf(rows, row)[0])} ${label}`);

const images = { 'images/a.png': greyPng(1), 'images/b.png': greyPng(2) };

describe('a labels file', () => {
  test.each([
    ['names', 'labels.csv', 'filename,label\na.png,cat\nb.png,dog\n'],
    ['paths, after the labels', 'labels.csv', 'kind;file\r\ncat;./images/a.png\r\ndog;images\\b.png\r\n'],
    ["another machine's paths", 'labels.tsv', 'path\tlabel\n/content/images/a.png\tcat\nC:\\x\\b.png\tdog\n'],
    ['no header', 'labels.csv', 'a.png,cat\nb.png,dog\n'],
    ["pandas's row numbers", 'labels.csv', ',file,kind\n0,a.png,cat\n1,b.png,dog\n'],
    ['JSON Lines', 'metadata.jsonl', '{"file_name":"a.png","label":"cat"}\n{"file_name":"b.png","label":"dog"}\n'],
  ])('with %s is read from its folder, and on its own', async (_, name, content) => {
    for (const path of ['', name]) {
      const { train } = await load({ ...images, [name]: content }, {}, path);
      expect(pairsOf(train)).toEqual(['1 cat', '2 dog']);
      expect(train.warnings).toEqual([]);
    }
  });

  test('may leave out the suffix, and keeps leading zeros', async () => {
    const files = { '007.png': greyPng(1), '7.png': greyPng(2), 'labels.csv': 'id,grade\n007,1.0\n7,2\n' };
    expect(pairsOf((await load(files)).train)).toEqual(['1 1', '2 2']);
  });

  test('may be Parquet, in a job on images', async () => {
    const { train } = await load({ ...images, 'labels.parquet': fixture('file-names.parquet') }, { image: [1, 1, 1] });
    expect(pairsOf(train)).toEqual(['1 cat', '2 dog']);
  });

  test.each([
    [
      'two files',
      {
        'train/1.png': greyPng(1),
        'train/2.png': greyPng(2),
        'test/1.png': greyPng(3),
        'train.csv': 'file,label\n1.png,cat\n2.png,dog\n',
        'test.csv': 'file,label\n1.png,dog\n',
      },
    ],
    [
      'a column',
      {
        ...images,
        'c.png': greyPng(3),
        'all.csv': 'file,kind,split\na.png,cat,train\nb.png,dog,train\nc.png,dog,test\n',
      },
    ],
  ])('gives its splits in %s', async (_, files) => {
    const data = await load(files);
    expect(pairsOf(data.train)).toEqual(['1 cat', '2 dog']);
    expect(pairsOf(data.test)).toEqual(['3 dog']);
  });

  test("leaves a competition's test images for prediction", async () => {
    const files = {
      ...images,
      'test/c.png': greyPng(3),
      'train.csv': 'id,label\na,cat\nb,dog\n',
      'test.csv': 'id\nc\n',
      'sample_submission.csv': 'id,label\nc,cat\n',
    };
    const data = await load(files);
    expect(data.test).toBeUndefined();
    expect(data.train.warnings).toEqual([expect.stringContaining('Skipped 2 files and 1 folder')]);
    const { test } = await load(files, { unlabelled: true, only: [], image: [1, 1, 1] });
    expect(test.files.map((file) => basename(file))).toEqual(['c.png']);
  });

  test('counts the images that it does not list', async () => {
    const { train } = await load({ ...images, 'images/c.png': greyPng(3), 'x.csv': 'f,label\na.png,cat\nb.png,dog\n' });
    expect(train.warnings).toEqual([expect.stringMatching(/^Skipped 1 file in .*c\.png\.$/)]);
  });

  test('is refused at a row whose image is missing, unless the job drops such rows', async () => {
    const files = { ...images, 'labels.csv': 'file,label\na.png,cat\nlost.png,cat\nb.png,dog\n' };
    await expect(load(files)).rejects.toThrow('labels.csv, line 3: there is no image "lost.png"');
    const { train } = await load(files, { missing: 'drop' });
    expect(pairsOf(train)).toEqual(['1 cat', '2 dog']);
    expect(train.warnings).toEqual([expect.stringContaining('Left out 1 row of')]);
  });

  test('is refused at a name that two images have', async () => {
    const files = { ...images, 'more/a.png': greyPng(3), 'labels.csv': 'file,label\na.png,cat\nb.png,dog\n' };
    await expect(load(files)).rejects.toThrow('line 2: "a.png" could be');
  });

  test('with other columns is a table, unless the job is on images', async () => {
    const files = { ...images, 'train.csv': 'file,age,site,label\na.png,50,north,cat\nb.png,60,south,dog\n' };
    expect((await load(files)).train.kind).toBe('table');
    const { train } = await load(files, { image: [1, 1, 1], groupBy: 'site' });
    expect(pairsOf(train)).toEqual(['1 cat', '2 dog']);
    expect(train.groups).toEqual(['north', 'south']);
    expect(train.warnings).toEqual([expect.stringContaining('without its other columns: age.')]);
  });

  test('says whose each image is, which folders of classes cannot', async () => {
    const folders = { 'cat/a.png': greyPng(1), 'dog/b.png': greyPng(2) };
    const list = 'file,label,owner\na.png,cat,007\nb.png,dog,7\n';
    expect((await load({ ...folders, 'list.csv': list }, { entity: 'owner' })).train.entities).toEqual(['007', '7']);
    await expect(load(folders, { entity: 'owner' })).rejects.toThrow('has no labels file');
  });

  test('overrules folders only if its labels are other classes', async () => {
    const folders = { 'x/a.png': greyPng(1), 'x/b.png': greyPng(2), 'y/c.png': greyPng(3) };
    const withLabels = async (...labels) => {
      const list = `file,label\na.png,${labels[0]}\nb.png,${labels[1]}\nc.png,${labels[2]}\n`;
      return (await load({ ...folders, 'list.csv': list })).train.labels;
    };
    expect(await withLabels(0, 0, 1)).toEqual(['x', 'x', 'y']);
    expect(await withLabels(0, 1, 1)).toEqual(['0', '1', '1']);
  });

  test('is not looked for in a file that is no text', async () => {
    const { train } = await load({
      'x/a.png': greyPng(1),
      'y/b.png': greyPng(2),
      'notes.txt': Uint8Array.of(1, 0, 0, 0, 0, 200),
    });
    expect(train.labels).toEqual(['x', 'y']);
  });

  test('changes the digest with a label', async () => {
    const digestWith = async (label) =>
      (await load({ ...images, 'x.csv': `f,label\na.png,cat\nb.png,${label}\n` })).digest;
    expect(await digestWith('dog')).not.toBe(await digestWith('owl'));
  });
});

describe('Parquet', () => {
  const pixelsOfFile = async (name) => pixelsOf((await load({ [`a/${name}`]: fixture(name) })).train, 0);

  test.each([
    ['hugging-face.parquet', ['dog', 'cat', 'dog']],
    ['binary.parquet', ['a', 'b', 'a']],
  ])('%s gives its images, with their labels', async (name, labels) => {
    const { train } = await load({ [name]: fixture(name) }, {}, name);
    expect(train.labels).toEqual(labels);
    expect(pixelsOf(train, 1)).toEqual(await pixelsOfFile('raw.tif'));
    expect(pixelsOf(train, 2)).toEqual(await pixelsOfFile('turned-3.png'));
  });

  test('shards are joined', async () => {
    const names = ['train-00000-of-00002', 'train-00001-of-00002', 'test-00000-of-00001'];
    const data = await load(Object.fromEntries(names.map((name) => [`${name}.parquet`, fixture('binary.parquet')])));
    expect(data.train.labels).toHaveLength(6);
    expect(data.test.labels).toHaveLength(3);
  });
});
