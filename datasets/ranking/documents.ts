import { hashText } from '../../shared/random/seeded.js';
import { filterByKind, type Paper, parseRankingRecord, type RankingRecord, type Search } from './records.js';
import { splitSentences } from './sentences.js';
import { countTokens, splitIntoChunks } from './text-chunks.js';

/** The encoder reads 256 of its own tokens, which are shorter than those that are counted here. */
const MAX_PASSAGE_TOKENS = 160;
/** With its title, a passage has the 24 sentences that a ranker reads of a paper. */
const MAX_PASSAGE_SENTENCES = 23;
const MIN_QUESTION_TOKENS = 4;

/** A blank line, or the start of a line with a heading or an item of a list. */
const BLOCK_BREAK = /\n[ \t\r]*\n|\n(?=[ \t]*(?:#+|[-*+]|\d+\.) )/;

/** The paper that holds a file's whole text. */
export const createDocument = (fields: { id: string; title: string; text: string }, where: string): Paper => ({
  ...(parseRankingRecord(fields, where) as Paper),
  isDocument: true,
});

/** A sentence that is longer than a passage is cut too. */
const listSentences = (text: Paper['text']): readonly string[] =>
  typeof text === 'string'
    ? text
        .split(BLOCK_BREAK)
        .flatMap((block) => splitSentences(block.replace(/\s+/g, ' ')))
        .flatMap((sentence) => splitIntoChunks(sentence, { chunkTokens: MAX_PASSAGE_TOKENS, overlap: 0 }))
    : text;

/** A document that fits one passage stays as it is. */
function cutIntoPassages(document: Paper): Paper[] {
  const passages: string[][] = [];
  let tokens = Infinity;
  for (const sentence of listSentences(document.text)) {
    const length = countTokens(sentence);
    if (tokens + length > MAX_PASSAGE_TOKENS || passages.at(-1)?.length === MAX_PASSAGE_SENTENCES) {
      passages.push([]);
      tokens = 0;
    }
    passages.at(-1)?.push(sentence);
    tokens += length;
  }
  if (passages.length < 2) return [document];
  return passages.map((text, i) => ({ ...document, id: `${document.id}#${i + 1}`, text }));
}

/** Replaces each document by its passages. If a document is relevant to a search, so is each of its passages. */
export function cutDocuments(records: readonly RankingRecord[]): readonly RankingRecord[] {
  const documents = filterByKind('paper', records).filter(({ isDocument }) => isDocument);
  if (documents.length === 0) return records;
  const passagesById = new Map(documents.map((document) => [document.id, cutIntoPassages(document)]));
  return records.flatMap((record): RankingRecord[] => {
    if (record.kind === 'paper') return passagesById.get(record.id) ?? [record];
    if (record.kind !== 'search') return [record];
    const gains = Object.entries(record.relevant).flatMap(([id, gain]) =>
      (passagesById.get(id) ?? [{ id }]).map((passage) => [passage.id, gain]),
    );
    return [{ ...record, relevant: Object.fromEntries(gains) }];
  });
}

/** The inverse cloze task: one sentence of a passage is the question, and the rest of the passage its answer. */
function addClozeSearch(passage: Paper): RankingRecord[] {
  const sentences = listSentences(passage.text);
  const candidates = sentences.filter((sentence) => countTokens(sentence) >= MIN_QUESTION_TOKENS);
  if (sentences.length < 2 || candidates.length === 0) return [passage];
  const question = candidates[hashText(passage.id) % candidates.length];
  const search = parseRankingRecord({ question, relevant: [passage.id] }, passage.where) as Search;
  return [{ ...passage, text: [...sentences], clozeSentence: sentences.indexOf(question) }, search];
}

/** Cuts documents into passages, and makes searches from those if there are none. A router needs whole documents. */
export function prepareDocuments(records: readonly RankingRecord[]): readonly RankingRecord[] {
  const searches = filterByKind('search', records);
  if (searches.some(({ document }) => document !== undefined)) return records;
  const passages = cutDocuments(records);
  if (searches.length > 0) return passages;
  return passages.flatMap((record) => (record.kind === 'paper' && record.isDocument ? addClozeSearch(record) : record));
}

/** The paper as training and scoring see it: without the sentence that serves as its question. */
export const removeClozeSentence = (paper: Paper): Paper =>
  paper.clozeSentence === undefined
    ? paper
    : { ...paper, text: listSentences(paper.text).toSpliced(paper.clozeSentence, 1), clozeSentence: undefined };
