import { expect, test } from 'vitest';
import { listReadingWarnings } from '../../datasets/column-warnings.js';
import { loadDataset } from '../../datasets/node/load.js';
import { summarizeData } from '../../datasets/pooled-column-summary.js';
import { createReadOptions } from '../../datasets/read-options.js';
import { computeStatistics } from '../../datasets/statistics.js';
import { scratch } from '../support/files.js';
import { greyPng } from '../support/images.js';
import { inputsOf, read, schemaOf } from '../support/tables.js';

const tags = { task: 'multilabel', minCount: 1 };
const flags = { labelColumns: ['cough', 'sore throat'] };
const TARGETS = [1, 1, 0, 0, 0, 1];

test.each([
  ['bars', 'x,label\n1,cough|sore throat\n2,\n3,sore throat\n', tags],
  ['commas', 'x,label\n1,"sore throat, cough"\n2,\n3,"sore throat,"\n', tags],
  [
    'a separator of its own',
    'x,label\n1,cough + sore throat\n2,\n3,sore throat\n',
    { minCount: 1, labelSeparator: '+' },
  ],
  ["Python's lists", `x,label\n1,"['cough', 'sore throat']"\n2,[]\n3,['sore throat']\n`, tags],
  ['JSON lists', '{"x":1,"label":["cough","sore throat"]}\n{"x":2,"label":[]}\n{"x":3,"label":["sore throat"]}', tags],
  ['columns of 0 and 1', 'sore throat,x,cough\n1,1,1.0\n0,2,0\n1,3,0\n', flags],
  ['columns of words', 'x,cough,Sore Throat\n1,TRUE,Yes\n2,false,no\n3,False,yes\n', flags],
])('labels are read from %s', async (_, content, options) => {
  const rows = await read(content, options);
  const schema = schemaOf([rows], options);
  expect(schema).toMatchObject({ objective: 'multilabel', classes: ['cough', 'sore throat'], shape: [1] });
  expect(inputsOf(rows, schema).y).toEqual(TARGETS);
});

test.each([
  ['file,label\na.png,cough;sore throat\nb.png,\nc.png,sore throat\n', tags],
  ['file,cough,sore throat\na.png,1,1\nb.png,0,0\nc.png,0,1\n', flags],
])('a labels file gives images several labels: %#', async (content, options) => {
  const folder = scratch({ 'labels.csv': content, 'a.png': greyPng(1), 'b.png': greyPng(2), 'c.png': greyPng(3) });
  const { train } = await loadDataset(folder, createReadOptions(options));
  expect(train.kind).toBe('image');
  expect(inputsOf(train, schemaOf([train], options)).y).toEqual(TARGETS);
});

test('a label that too few people have stays at the site, and their rows keep their other labels', async () => {
  const options = createReadOptions({ task: 'multilabel', minCount: 2, entity: 'who' });
  const train = await read('who,x,label\nann,1,a|b|secret\nann,2,secret\nbob,3,a|b\n', options);
  expect(JSON.stringify(computeStatistics({ train }, options))).not.toContain('secret');
  expect(listReadingWarnings({ train }, options)).toEqual([
    expect.stringContaining('1 label too rare to report: secret'),
  ]);
  expect(inputsOf(train, schemaOf([train], options)).y).toEqual([1, 1, 0, 0, 1, 1]);
});

test.each([
  ['x,cough,sore throat\n1,1,0\n2,-1,0\n', flags, 'line 3, column "cough": "-1" is not 0 or 1'],
  ['x,cough,sore throat\n1,1,0\n2,1,\n', flags, 'line 3, column "sore throat": the value is missing'],
  ['x,cough,throat\n1,1,0\n', flags, 'data.labelColumns has "sore throat", but no column has that name'],
  ['x,label\n1,"a, b|c"\n', tags, 'Set data.labelSeparator'],
  ['{"x":1,"label":[0,1,1]}', tags, 'it holds a 0 or 1 for each label'],
  ['x,label\n1,N/A\n', tags, 'If no label applies, leave the cell blank.'],
  ['x,a,b\n1,0,1\n', { label: ['a', 'b'] }, 'List several in data.labelColumns'],
  ['x,label\n1,a|c\n', { ...tags, labels: ['a', 'b'] }, '"c"'],
  ['x,label\n1,a\n', { ...flags, task: 'regression' }, "it is for the task multilabel, and this job's is regression"],
])('%j is refused', async (content, options, message) => {
  await expect(read(content, options)).rejects.toThrow(message);
});

test('tags that differ in letter case or a full stop are one, under their commonest spelling', async () => {
  const sites = [await read('x,label\n1,E11|flu\n2,e11.\n', tags), await read('x,label\n1,E11|FLU\n2,FLU\n', tags)];
  const schema = schemaOf(sites, tags);
  expect(schema.classes).toEqual(['E11', 'FLU']);
  expect(inputsOf(sites[0], schema).y).toEqual([1, 1, 1, 0]);
});

test('pooled statistics count each label, and no rows as withheld', async () => {
  const train = await read('x,label\n1,a|b\n2,a|b\n3,a\n', tags);
  const { label } = summarizeData(computeStatistics({ train }, createReadOptions(tags)), schemaOf([train], tags));
  expect(label).toEqual({ name: 'label', type: 'category', missing: 0, values: { a: 3, b: 2 } });
});
