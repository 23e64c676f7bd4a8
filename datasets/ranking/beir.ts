import { inputError } from '../../shared/errors.js';
import { isRecord } from '../../shared/objects.js';
import { groupIndicesByValue } from '../partition.js';
import {
  type FileFinder,
  indexByUniqueId,
  type RankingReader,
  readDelimitedRows,
  readJsonValues,
} from './file-reading.js';
import { type Paper, parseRankingRecord, type RankingRecord, type Search, type Split } from './records.js';

const SPLITS: [string, Split][] = [
  ['train', 'train'],
  ['dev', 'validation'],
  ['test', 'test'],
];

async function readJsonObjects(find: FileFinder, name: string) {
  return (await readJsonValues(await find(name))).map(({ where, value }) => {
    if (isRecord(value)) return { where, value };
    throw inputError(`${where}: a record must be a JSON object.`);
  });
}

/** Makes one search of each group of rows that share a key. */
function groupIntoSearches<Row extends { where: string }>(
  rows: Row[],
  getKey: (row: Row) => string,
  makeSearch: (rows: Row[]) => Search,
) {
  return [...groupIndicesByValue(rows.map(getKey)).values()].map((indices) =>
    makeSearch(indices.map((index) => rows[index])),
  );
}

/** Reads BEIR's layout, with optional pairs of related papers, or SciFact's original layout. */
export const readBeir: RankingReader = async (find, groupBy) => {
  if (!(await find('corpus.jsonl'))) return undefined;
  const papers = (await readJsonObjects(find, 'corpus.jsonl')).map(({ where, value }) => {
    const { _id, doc_id, title, text, abstract, facets, collection } = value;
    return parseRankingRecord({ id: _id ?? doc_id, title, text: text ?? abstract, facets, collection }, where) as Paper;
  });
  const corpus = indexByUniqueId(papers, ({ id }) => id);
  const questions = indexByUniqueId(await readJsonObjects(find, 'queries.jsonl'), ({ value }) => String(value._id));
  const parseSearch = (fields: object, where: string) => parseRankingRecord(fields, where, groupBy) as Search;

  const searches: RankingRecord[][] = [];
  for (const [name, split] of SPLITS) {
    const rows = await readDelimitedRows(await find(`qrels/${name}.tsv`), ['query-id', 'corpus-id', 'score']);
    const hasHeader = !/^-?\d/.test(rows[0]?.cells[2]);
    const judgements = rows.slice(hasHeader ? 1 : 0).map(({ where, cells: [query, id, score] }) => {
      const question = questions.get(query);
      if (!question) throw inputError(`${where}: queries.jsonl has no "${query}".`);
      if (!score || !Number.isFinite(Number(score)))
        throw inputError(`${where}: the score must be a number, not "${score}".`);
      return { where, query, fields: question.value, gain: [id, Number(score)] };
    });
    const pairsFile = await find(split === 'train' ? 'pairs.tsv' : `pairs-${name}.tsv`);
    const pairs = await readDelimitedRows(pairsFile, ['paper', 'paper']);
    const claims = await readJsonObjects(find, `claims_${name}.jsonl`);
    searches.push(
      groupIntoSearches(
        judgements,
        ({ query }) => query,
        (group) => {
          const { where, fields } = group[0];
          const relevant = Object.fromEntries(group.map(({ gain }) => gain));
          return parseSearch({ ...fields, question: fields.text, relevant, split }, where);
        },
      ),
      groupIntoSearches(
        pairs,
        ({ cells: [paper, , facet] }) => `${paper}\t${facet ?? ''}`,
        (group) => {
          const [{ where, cells: first }] = group;
          const [paper, , facet] = first;
          const relevant = group.map(({ cells }) => cells[1]);
          const collection = corpus.get(paper)?.collection;
          return parseSearch({ paper, facet: facet || undefined, relevant, collection, split }, where);
        },
      ),
      // SciFact's test claims have no labels, so its `dev` claims are the test split, as in BEIR.
      claims.flatMap(({ where, value: { claim: question, cited_doc_ids: relevant } }) =>
        relevant ? parseSearch({ question, relevant, split: split === 'train' ? split : 'test' }, where) : [],
      ),
    );
  }
  return { records: [...papers, ...searches.flat()], listed: {} };
};
