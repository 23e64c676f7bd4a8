import { readFileSync } from 'node:fs';
import { gzipSync } from 'node:zlib';
import { describe, expect, test } from 'vitest';
import { toJsonLines } from '../../datasets/formats/json.js';
import { buildBm25Index } from '../../datasets/ranking/bm25.js';
import { assignSplits } from '../../datasets/ranking/dataset.js';
import * as metrics from '../../datasets/ranking/metrics.js';
import { resolveJob } from '../../jobs/resolve.js';
import { range, topKIndices } from '../../shared/math.js';
import { packagePath } from '../../shared/node/files.js';
import { mapValues } from '../../shared/objects.js';
import { loadPopulation } from '../../simulations/client-datasets.js';
import { facts, near, readLayout as read, recordsOf } from '../support/rankings.js';

test("the measures are trec_eval's", () => {
  for (const { gains: written, scores, expected } of JSON.parse(
    readFileSync(packagePath('test', 'fixtures', 'ranking.json')),
  )) {
    const given = [
      topKIndices(scores, 100),
      new Map(Object.entries(written).map(([item, gain]) => [Number(item), gain])),
    ];
    expect({
      ndcg_cut_10: metrics.ndcgAt(10, ...given),
      recall_5: metrics.recallAt(5, ...given),
      success_3: metrics.hitAt(3, ...given),
      recip_rank: metrics.reciprocalRank(...given),
      map: metrics.averagePrecision(...given),
    }).toEqual(mapValues(expected, (value) => near(value, 9)));
  }
});

test('ties go to the lower place in a list, and count as half in an AUC', () => {
  expect(topKIndices([1, 3, -Infinity, 3, 2, 3], 2)).toEqual([1, 3]);
  expect(topKIndices([1, -Infinity], 5)).toEqual([0]);
  expect(metrics.areaUnderCurve([3, 2, 2, 1], [0, 1])).toBe(0.875);
  expect(metrics.ndcgAt(10, [5, 6, 7], new Map([[7, 1]]))).toBe(0.5);
  expect(metrics.spearmanCorrelation([1, 2, 3, 4], [1, 1, 50, 4])).toBeCloseTo(3.5 / Math.sqrt(22.5), 9);
});

test("BM25 is Lucene's", () => {
  const damping = (length) => 1.2 * (0.25 + (0.75 * length) / 2);
  expect([...buildBm25Index(['Cat cat dog', 'dog bird', 'fish'])('cat, dog or cow')]).toEqual(
    near([
      (Math.log(8 / 3) * 2) / (2 + damping(3)) + Math.log(1.6) / (1 + damping(3)),
      Math.log(1.6) / (1 + damping(2)),
      0,
    ]),
  );
});

const film = (id, title) => `${id}|${title}|01-Jan-1995||http://x|0|1|0|0|0|1${'|0'.repeat(13)}\n`;
const layouts = {
  mind: {
    'news.tsv': 'N1\tsport\tgolf\tA "hole\t\turl\t[]\t[]\nN2\tnews\tus\tRain\n',
    'behaviors.tsv': '1\tU1\t11/15/2019 10:22:32 AM\t\tN1-1 N-2-0\n2\tU2\t11/15/2019 10:22:33 AM\tN2 N9\tN1-0 N2-1\n',
  },
  movieLens: {
    'u.item': film(1, 'Misérables') + film(2, 'B') + film(3, 'C'),
    'u.user': '7|24|M|writer|0\n',
    'u.data': '7\t2\t5\t30\n7\t1\t1\t10\n7\t3\t4\t20\n',
  },
  beir: {
    'corpus.jsonl': toJsonLines([1, 2].map((id) => ({ _id: `d${id}`, title: 'T', text: 'Text.', metadata: {} }))),
    'queries.jsonl': toJsonLines([{ _id: 'q', text: 'Why?' }]),
    'qrels/test.tsv': 'query-id\tcorpus-id\tscore\nq\td1\t2\nq\td2\t0\n',
    'pairs.tsv': 'd1\td2\tmethod\nd2\td1\t\n',
  },
  quadruples: {
    'entity2id.txt': 'Côte\t1\t1913-##-##\nPeru\t0\n',
    'train.txt': '"0"\t"0"\t"1.0"\t"24"\t"0"\n',
    'test.txt': 'Côte\tvisits\tPeru\t1970-02-01\n',
  },
};

describe('readers', () => {
  test('MIND has bare quotes, empty histories and dashes in ids', async () => {
    const { records, listed } = await read(layouts.mind);
    expect(listed.items[0]).toEqual({ id: 'N1', title: 'A "hole', category: 'sport' });
    expect(records).toMatchObject([
      { user: 'U1', history: [], clicked: ['N1'], skipped: ['N-2'] },
      { history: ['N2', 'N9'], clicked: ['N2'] },
    ]);
  });

  test("MovieLens is in Latin-1, and each user's last ratings are held out", async () => {
    const { records, listed } = await read(mapValues(layouts.movieLens, (text) => Buffer.from(text, 'latin1')));
    expect(listed.items[0]).toEqual({ id: '1', title: 'Misérables. Action, Comedy', category: 'Action' });
    expect(records).toMatchObject([
      { split: 'train', history: [], attributes: { gender: 'M', age: '18-24', occupation: 'writer' } },
      { split: 'validation', clicked: ['3'] },
      { split: 'test', history: ['1', '3'], clicked: ['2'] },
    ]);
  });

  test("BEIR has graded judgements and may have pairs, and SciFact's first edition has sentences", async () => {
    expect((await read(layouts.beir)).records.slice(2)).toMatchObject([
      { paper: 'd1', facet: 'method', relevant: { d2: 1 }, split: 'train' },
      { paper: 'd2', facet: undefined },
      { question: 'Why?', relevant: { d1: 2, d2: 0 }, split: 'test' },
    ]);
    const first = {
      'corpus.jsonl': '{"doc_id":4,"abstract":["A.","B."]}',
      'claims_dev.jsonl': '[\n{"claim":"C","cited_doc_ids":[4]}]',
    };
    expect((await read(first)).records).toMatchObject([
      { id: '4', text: ['A.', 'B.'] },
      { question: 'C', relevant: { 4: 1 }, split: 'test' },
    ]);
  });

  test('quadruples have numbers or names, and times or dates', async () => {
    const { records, listed } = await read(layouts.quadruples);
    expect(listed.items.map(({ id }) => id)).toEqual(['Peru', 'Côte']);
    expect(records).toMatchObject([
      { subject: 'Peru', object: 'Côte', time: 24 },
      { relation: 'visits', time: 31, split: 'test' },
    ]);
  });

  test.each(Object.keys(layouts))(
    '%s reads the same packed, in UTF-16, and with a mark and Windows line ends',
    async (name) => {
      const bare = async (files) => {
        const { records, listed } = await read(files);
        return { records: records.map((record) => ({ ...record, where: '' })), listed };
      };
      const windows = mapValues(layouts[name], (text) => `\ufeff${text.replaceAll('\n', '\r\n')}\r\n`);
      const packed = Object.fromEntries(
        Object.entries(layouts[name]).map(([file, text]) => [`${file}.gz`, gzipSync(text)]),
      );
      for (const files of [windows, packed, mapValues(windows, (text) => Buffer.from(text, 'utf16le'))])
        expect(await bare(files)).toEqual(await bare(layouts[name]));
    },
  );

  test.each([
    ['mind', { 'behaviors.tsv': '\n1\tU1\tnow\t\tN1\n' }, /behaviors.tsv, line 2: "N1" must end in -1/],
    ['mind', { 'news.tsv': 'N1,sport,golf,Title\n' }, /news.tsv, line 1: it must have id, .* tabs/],
    ['movieLens', { 'u.data': '7\t2\t5\tnoon\n' }, /u.data, line 1: the time must be a whole number/],
    ['beir', { 'qrels/test.tsv': 'r\td1\t1\n' }, /test.tsv, line 1: queries.jsonl has no "r"/],
    ['beir', { 'corpus.jsonl': '{"_id":1,"text":""}\n{"_id":1,"text":""}' }, /corpus.jsonl, line 2: "1" is also at/],
    ['beir', { 'pairs.tsv': 'd1\td2\tmethods\n' }, /pairs.tsv, line 1: facet.*"method"/],
    ['quadruples', { 'train.txt': '0\t0\t1\tspring\n' }, /train.txt, line 1: the time must be/],
    ['none', { 'train.jsonl': '{"history":[]}\n{"label":1}' }, /train.jsonl, line 2: a record needs/],
    ['none', { 'notes.md': '' }, /has none of/],
  ])('%s with %j is refused', async (name, files, reason) => {
    await expect(read({ ...layouts[name], ...files })).rejects.toThrow(reason);
  });
});

test('data with no test split gives up its latest times, or whole users, and never all', () => {
  const unsplit = recordsOf(facts('a').map(({ split, ...fact }) => fact));
  const splits = assignSplits(unsplit, 0.2, true).map(({ split = 'train' }) => split);
  expect(splits.slice(0, 12)).toEqual(Array(12).fill('train'));
  expect(splits.slice(12, 16)).toEqual(Array(4).fill('validation'));
  expect(splits.slice(16)).toEqual(Array(4).fill('test'));
  const clicks = (users) =>
    assignSplits(recordsOf(range(100).map((i) => ({ user: i % users, history: [] }))), 0.5, false);
  expect(new Set(clicks(20).map(({ user, split }) => user + split)).size).toBe(20);
  expect(new Set(clicks(20).map(({ split }) => split)).size).toBe(2);
  expect(assignSplits(clicks(1), 0.999, false).some(({ split }) => split)).toBe(false);
});

test('a simulation keeps each owner whole, and gives everyone the papers', async () => {
  const { job } = await resolveJob({
    method: 'unifar',
    data: { generate: { name: 'library', papers: 40 } },
    clients: { count: 3 },
  });
  const clientRecords = [...(await loadPopulation(job)).clients.values()].map(({ train }) => train.records);
  const questions = clientRecords.flatMap((records) => [...new Set(records.flatMap(({ question }) => question ?? []))]);
  expect(clientRecords.map((records) => records.filter(({ kind }) => kind === 'paper').length)).toEqual([40, 40, 40]);
  expect(clientRecords.flat().length).toEqual(3 * 40 + 80);
  expect(new Set(questions).size).toEqual(questions.length);
});
