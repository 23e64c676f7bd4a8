import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { buildCatalogue } from '../../datasets/ranking/catalogue.js';
import { cutDocuments, prepareDocuments, removeClozeSentence } from '../../datasets/ranking/documents.js';
import { loadRankingDataset } from '../../datasets/ranking/node/load.js';
import { filterByKind } from '../../datasets/ranking/records.js';
import { countTokens } from '../../datasets/ranking/text-chunks.js';
import { range } from '../../shared/math.js';
import { packagePath } from '../../shared/node/files.js';
import { SeededRandom } from '../../shared/random/seeded.js';
import { scratch } from '../support/files.js';

const load = async (files, name = '', groupBy = undefined) =>
  (await loadRankingDataset({ path: join(scratch(files), name) }, new SeededRandom(), groupBy)).train;

const clicksOf = ({ records }) =>
  records.map(({ user, history, clicked, split }) => `${user}: ${history} > ${clicked} ${split}`);

describe('an interaction log', () => {
  const CLICKS = ['7:  > 10 train', '7: 10 > 20 validation', '7: 10,20 > 30 test'];
  const json = [3, 1, 2].map((time) => ({ user_id: 7, item_id: 10 * time, ts: time }));

  test.each([
    ['log.csv', 'user,item,timestamp\n7,30,1000\n7,10,20\n7,20,300\n'],
    ['titled.csv', 'Clicks in May\n\nTime;Customer ID;SKU\r\n3;7;30\r\n1;7;10\r\n2;7;20\r\n'],
    ['log.inter', 'user_id:token\titem_id:token\ttimestamp:float\n7\t30\t3\n7\t10\t1\n7\t20\t2\n'],
    ['zones.csv', 'userId,movieId,date\n7,30,2024-01-02\n7,10,2024-01-01T12:00+05:00\n7,20,2024-01-01 9:00:00\n'],
    ['log.jsonl', json.map((record) => JSON.stringify(record)).join('\n')],
    ['log.json', JSON.stringify(json, null, 1)],
    ['log.parquet', readFileSync(packagePath('test', 'fixtures', 'images', 'clicks.parquet'))],
  ])('%s gives each click with those before it, as a file and in a folder', async (name, content) => {
    expect(clicksOf(await load({ [name]: content }, name))).toEqual(CLICKS);
    expect(clicksOf(await load({ [name]: content }))).toEqual(CLICKS);
  });

  test('gives a catalogue of its items, with no user and no order of clicks in it', async () => {
    const log = 'user,item,time,title,age\nann,2,1,Tea,30\nbob,007,2,Spy,40\nann,007,3,,30\n';
    const { listed, records } = await load({ 'log.csv': log });
    const items = [
      { id: '007', title: 'Spy' },
      { id: '2', title: 'Tea' },
    ];
    expect(buildCatalogue(listed, records)).toEqual({ items, relations: [], attributes: {} });
  });

  test.each([
    ['movies.csv', 'movieId,title,genres\n1,"Up, Up",Comedy\n'],
    ['items.jsonl', '{"id":1,"title":"Up, Up","category":"Comedy"}'],
  ])('takes its items from %s', async (name, content) => {
    const { listed, records } = await load({ [name]: content, 'ratings.csv': 'userId,movieId,timestamp\n1,1,1\n' });
    expect(listed.items).toEqual([{ id: '1', title: 'Up, Up', category: 'Comedy' }]);
    expect(records).toHaveLength(1);
  });

  test('orders its dates by data.dayFirst, and asks for that', async () => {
    const folder = scratch({ 'log.csv': 'user,item,time\n1,a,01/02/2024\n1,b,02/01/2024\n' });
    for (const path of [folder, join(folder, 'log.csv')]) {
      const firstClick = async (dayFirst) =>
        clicksOf((await loadRankingDataset({ path, dayFirst }, new SeededRandom())).train)[0];
      expect(await firstClick(true)).toContain('> b');
      expect(await firstClick(false)).toContain('> a');
      await expect(firstClick(undefined)).rejects.toThrow('Set data.dayFirst');
    }
  });

  test('may come in a training and a test file', async () => {
    const files = { 'train.csv': 'user,item,time\n1,a,1\n', 'test.csv': 'user,item,time\n1,b,2\n' };
    expect(clicksOf(await load(files))).toEqual(['1:  > a train', '1: a > b test']);
  });

  test('says what it leaves out, and gives the groups of a simulation', async () => {
    const log = 'user,item,time,clicked,rating,shop\n1,a,1,1,5,north\n1,b,2,0,1,north\n';
    const dataset = await load({ 'log.csv': log }, '', 'shop');
    expect(dataset.groups).toEqual(['north']);
    expect(dataset.warnings).toEqual([
      expect.stringMatching(/are not used: rating\.$/),
      expect.stringMatching(/^Left out 1 row/),
    ]);
  });

  test.each([
    ['user,item,time\n1,a,01/02/2024\n', /line 2: .*"01\/02\/2024"/],
    ['user,item,time\n1,a,2024-02-31\n', /line 2: .*"2024-02-31"/],
    ['user,item,time\n1,a,\n', /line 2: .*time/],
    ['user,item,time\n1,a,5\n1,b,2024-01-01\n', 'line 3: the times must be all numbers or all dates'],
    ['user,item,time\n,a,5\n', 'line 2: the user is missing'],
    ['who,what,when\n1,a,5\n', 'It needs a header with the columns user, item and time'],
  ])('is refused with the cause: %j', async (log, message) => {
    await expect(load({ 'log.csv': log }, 'log.csv')).rejects.toThrow(message);
  });
});

describe('a folder of documents', () => {
  const sentences = range(100).map((day) => `The board met on day ${day}.`);
  const files = {
    'minutes/long.txt': sentences.join(' '),
    'tea.md': '# Tea\n\nGreen tea needs cool water.\n- Black tea needs it boiling',
    'page.html': '<style>p {}</style><p>Caf&eacute; hours</p><script>hide()</script><p>It opens at nine.</p>',
    'empty.txt': ' \n',
    'scan.pdf': '%PDF',
  };
  const papersOf = (records) => filterByKind('paper', records);

  test('gives a paper for each file, and counts the others', async () => {
    const { records, warnings } = await load(files);
    expect(records.map(({ id }) => id)).toEqual(['page.html', 'tea.md', 'minutes/long.txt']);
    expect(records[0].text.trim()).toBe('Café hours\n\nIt opens at nine.');
    expect(warnings).toEqual([
      expect.stringMatching(/1 empty document .*empty\.txt/),
      expect.stringMatching(/1 file .*scan\.pdf/),
    ]);
  });

  test('is cut into passages that hold every sentence, and that a ranker reads whole', async () => {
    const passages = cutDocuments((await load(files)).records).filter(({ id }) => id.startsWith('minutes'));
    expect(passages.map(({ id }) => id)).toEqual(range(5).map((i) => `minutes/long.txt#${i + 1}`));
    expect(passages.flatMap(({ text }) => text)).toEqual(sentences);
    expect(Math.max(...passages.map(({ text }) => text.length))).toBeLessThan(24);
  });

  test('is cut even where it has no full stops', async () => {
    const passages = cutDocuments((await load({ 'words.txt': 'word '.repeat(400) })).records);
    expect(passages.map(({ text }) => countTokens(text.join(' ')))).toEqual([160, 160, 80]);
  });

  test('with no questions makes one from each passage, which training does not see in it', async () => {
    const records = prepareDocuments((await load(files)).records);
    const searches = filterByKind('search', records);
    expect(searches).toHaveLength(7);
    for (const { question, relevant } of searches) {
      const passage = papersOf(records).find(({ id }) => relevant[id]);
      expect(passage.text).toContain(question);
      expect(removeClozeSentence(passage).text).not.toContain(question);
    }
  });

  test('takes questions.jsonl, in which a file stands for all its passages', async () => {
    const questions = '{"question":"Who met?","relevant":["minutes/long.txt"]}';
    const records = prepareDocuments((await load({ ...files, 'questions.jsonl': questions })).records);
    const relevantIds = filterByKind('search', records).map(({ relevant }) => Object.keys(relevant));
    expect(relevantIds).toEqual([range(5).map((i) => `minutes/long.txt#${i + 1}`)]);
  });

  test("stays whole for a router's questions", async () => {
    const questions = '{"question":"Who met?","document":"minutes/long.txt"}';
    const records = prepareDocuments((await load({ ...files, 'questions.jsonl': questions })).records);
    expect(papersOf(records)).toHaveLength(3);
  });

  test('needs more than a README', async () => {
    await expect(load({ 'README.md': 'Clicks of May.', 'clicks.dat': '' })).rejects.toThrow('has none of');
  });
});
