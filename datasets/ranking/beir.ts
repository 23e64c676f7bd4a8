import { inputError } from '../../shared/errors.js';
import { isRecord } from '../../shared/records.js';
import { rowsByValue } from '../partition.js';
import { byId, type Find, jsonOf, type Reader, rowsOf } from './lines.js';
import { type Paper, type RankingRecord, rankingRecordOf, type Search, type Split } from './records.js';

const SPLITS: [string, Split][] = [
  ['train', 'train'],
  ['dev', 'validation'],
  ['test', 'test'],
];

async function objectsIn(find: Find, name: string) {
  return (await jsonOf(await find(name))).map(({ where, value }) => {
    if (isRecord(value)) return { where, value };
    throw inputError(`${where}: a record must be a JSON object.`);
  });
}

/** Rows, joined into one search for each key. */
function joined<Row extends { where: string }>(
  rows: Row[],
  keyOf: (row: Row) => string,
  make: (rows: Row[]) => Search,
) {
  return [...rowsByValue(rows.map(keyOf)).values()].map((places) => make(places.map((place) => rows[place])));
}

/** BEIR, with optional pairs of related papers. Also SciFact as it was first published. */
export const readBeir: Reader = async (find, groupBy) => {
  if (!(await find('corpus.jsonl'))) return undefined;
  const papers = (await objectsIn(find, 'corpus.jsonl')).map(({ where, value }) => {
    const { _id, doc_id, title, text, abstract, facets, collection } = value;
    return rankingRecordOf({ id: _id ?? doc_id, title, text: text ?? abstract, facets, collection }, where) as Paper;
  });
  const corpus = byId(papers, ({ id }) => id);
  const questions = byId(await objectsIn(find, 'queries.jsonl'), ({ value }) => String(value._id));
  const searchOf = (fields: object, where: string) => rankingRecordOf(fields, where, groupBy) as Search;

  const searches: RankingRecord[][] = [];
  for (const [name, split] of SPLITS) {
    const rows = await rowsOf(await find(`qrels/${name}.tsv`), ['query-id', 'corpus-id', 'score']);
    const judgements = rows
      .slice(/^-?\d/.test(rows[0]?.cells[2]) ? 0 : 1)
      .map(({ where, cells: [query, id, score] }) => {
        const question = questions.get(query);
        if (!question) throw inputError(`${where}: queries.jsonl has no "${query}".`);
        if (!score || !Number.isFinite(Number(score)))
          throw inputError(`${where}: the score must be a number, not "${score}".`);
        return { where, query, fields: question.value, gain: [id, Number(score)] };
      });
    const pairs = await rowsOf(await find(split === 'train' ? 'pairs.tsv' : `pairs-${name}.tsv`), ['paper', 'paper']);
    const claims = await objectsIn(find, `claims_${name}.jsonl`);
    searches.push(
      joined(
        judgements,
        ({ query }) => query,
        (all) => {
          const { where, fields } = all[0];
          const relevant = Object.fromEntries(all.map(({ gain }) => gain));
          return searchOf({ ...fields, question: fields.text, relevant, split }, where);
        },
      ),
      joined(
        pairs,
        ({ cells: [paper, , facet] }) => `${paper}\t${facet ?? ''}`,
        (all) => {
          const [{ where, cells: first }] = all;
          const [paper, , facet] = first;
          const relevant = all.map(({ cells }) => cells[1]);
          const collection = corpus.get(paper)?.collection;
          return searchOf({ paper, facet: facet || undefined, relevant, collection, split }, where);
        },
      ),
      // The first edition's test claims have no labels, so its `dev` is the test, as in BEIR.
      claims.flatMap(({ where, value: { claim: question, cited_doc_ids: relevant } }) =>
        relevant ? searchOf({ question, relevant, split: split === 'train' ? split : 'test' }, where) : [],
      ),
    );
  }
  return { records: [...papers, ...searches.flat()], listed: {} };
};
