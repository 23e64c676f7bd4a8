import { join } from 'node:path';
import { formatNameList, pluralize } from '../../../shared/format.js';
import { inMemoryFile } from '../../data-file.js';
import { readAllText } from '../../formats/text-stream.js';
import { findFiles, type HashingOpener } from '../../node/files.js';
import { createRankingDataset, type RankingDataset } from '../dataset.js';
import { createDocument } from '../documents.js';
import type { FileFinder } from '../file-reading.js';
import { readRecordFile } from '../json-lines.js';
import type { Paper } from '../records.js';
import { plainTextSchema } from '../strip-html.js';

const DOCUMENT_SUFFIX = /\.(txt|md|markdown|rst|html?)(\.gz)?$/i;
export const QUESTIONS_FILE = 'questions.jsonl';

/** The documents under a folder, each as the names that lead to it. A folder with only a README or a licence has none. */
export async function findDocuments(folder: string): Promise<string[][]> {
  const found = await findFiles(folder, DOCUMENT_SUFFIX);
  return found.every((names) => /^(readme|licen[cs]e)\b/i.test(names.at(-1) as string)) ? [] : found;
}

/** Keeps a page's paragraphs apart, and leaves out its scripts and styles. */
const htmlToText = (html: string) =>
  html
    .replace(/<(script|style)\b.*?(<\/\1>|$)|<!--.*?(-->|$)/gis, ' ')
    .split(/<\/(?:p|div|li|tr|h\d|title)>/i)
    .map((block) => plainTextSchema.parse(block))
    .join('\n\n');

/** Reads each text file under a folder as a document, whose id is its path there, and any searches beside them. */
export async function readDocumentFolder(
  folder: string,
  opener: HashingOpener,
  find: FileFinder,
  groupBy?: string,
): Promise<RankingDataset | undefined> {
  const documents: Paper[] = [];
  const empty: string[] = [];
  for (const names of await findDocuments(folder)) {
    const id = names.join('/').replace(/\.gz$/, '').normalize();
    const path = join(folder, ...names);
    opener.addToDigest(id);
    const content = await readAllText(inMemoryFile(await opener.read(path)));
    const text = /\.html?$/i.test(id) ? htmlToText(content) : content;
    const title = (names.at(-1) as string).replace(DOCUMENT_SUFFIX, '').normalize();
    if (text.trim()) documents.push(createDocument({ id, title, text }, path));
    else empty.push(id);
  }
  if (documents.length === 0) return undefined;
  const questions = await find(QUESTIONS_FILE);
  const searches = questions ? await readRecordFile(questions, groupBy) : [];
  const warnings = empty.length
    ? [`Skipped ${pluralize(empty.length, 'empty document')} in ${folder}: ${formatNameList(empty)}.`]
    : [];
  return { ...createRankingDataset(folder, [...documents, ...searches]), warnings };
}
