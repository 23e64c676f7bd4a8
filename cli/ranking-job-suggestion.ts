import { existsSync } from 'node:fs';
import { basename, dirname, extname, join } from 'node:path';
import { HashingOpener, listFolder } from '../datasets/node/files.js';
import { findImages } from '../datasets/node/images.js';
import { getRecordOwner, type RankingDataset } from '../datasets/ranking/dataset.js';
import { prepareDocuments } from '../datasets/ranking/documents.js';
import { findDocuments, QUESTIONS_FILE } from '../datasets/ranking/node/document-folder.js';
import { loadRankingDataset } from '../datasets/ranking/node/load.js';
import { findLogs, readLogHeader } from '../datasets/ranking/node/log-files.js';
import { filterByKind, type RankingRecord } from '../datasets/ranking/records.js';
import type { Job } from '../federation/job.js';
import { inputError } from '../shared/errors.js';
import { pluralize } from '../shared/format.js';
import { describeFileError, statInput, writeAtomically } from '../shared/node/files.js';
import { SeededRandom } from '../shared/random/seeded.js';
import type { YamlMapping } from '../shared/yaml.js';

// What `covey init` writes for an interaction log, or for a folder of documents.

export interface RankingSuggestion {
  readonly keys: YamlMapping;
  /** The first line of the job file. */
  readonly summary: string;
  readonly notes: readonly string[];
  /** Writes the list of items that the job names. */
  writeCatalogue?(): Promise<void>;
}

const MAX_CLIENTS = 4;
/** A client needs a few users or questions, so that some can be held out. */
const MIN_OWNERS_PER_CLIENT = 5;

function suggestClients(records: readonly RankingRecord[]): YamlMapping {
  const owners = new Set(records.flatMap((record) => getRecordOwner(record) ?? []));
  return { count: Math.max(1, Math.min(MAX_CLIENTS, Math.floor(owners.size / MIN_OWNERS_PER_CLIENT))) };
}

/** A table of orders with a label is there to be classified, though it has users, items and times. */
async function isLog(path: string, isFolder: boolean, { data }: Job): Promise<boolean> {
  const opener = new HashingOpener(data.encoding);
  const header = isFolder ? (await findLogs(path, opener))[0]?.header : await readLogHeader(await opener.peek(path));
  return header !== undefined && !header.some((name) => /^(label|class|target)$/i.test(name));
}

const DATA_FILE = /\.([ct]sv|data|tra|jsonl?|ndjson|parquet|pq|xls[xm]|arff|np[yz])(\.gz)?$|ubyte/i;

/** Text files also hold tables, and the notes that come with a set of images. */
async function isDocumentFolder(folder: string): Promise<boolean> {
  const isData = (name: string) => name !== QUESTIONS_FILE && (DATA_FILE.test(name) || /^train(ing)?\.txt/i.test(name));
  if ((await listFolder(folder)).files.some(isData)) return false;
  const documents = await findDocuments(folder);
  return documents.length > Math.max(1, (await findImages(folder)).length);
}

/** The catalogue gets a folder of its own, so that the server never needs a log. */
function suggestForLog({ records, listed: { items = [] }, warnings = [] }: RankingDataset, out: string) {
  const folder = `${basename(out, extname(out))}-catalogue`;
  const cataloguePath = join(dirname(out), folder, 'items.jsonl');
  const users = new Set(records.map(getRecordOwner)).size;
  const isKept = existsSync(cataloguePath);
  return {
    summary: `${pluralize(records.length, 'click')} by ${pluralize(users, 'user')}, for recommending ${pluralize(items.length, 'item')}.`,
    notes: [
      ...warnings,
      `The items are listed in ${cataloguePath}${isKept ? ', which was there already and is kept' : ''}. The server and every site get that file, so review it, and add the other sites' items.`,
      'To predict a column of this table instead, run this again with --label.',
    ],
    keys: {
      public: { path: folder },
      clients: suggestClients(records),
      rounds: 20,
      method: 'lasar',
      // This is SASRec, which learns a vector for each id, and so needs neither titles nor a text encoder.
      model: { ids: 'atomic', reasoning: 'none' },
      train: { steps: 25 },
      evaluate: { every: 5 },
    },
    async writeCatalogue() {
      if (isKept) return;
      await writeAtomically(cataloguePath, items.map((item) => `${JSON.stringify(item)}\n`).join('')).catch((error) => {
        throw inputError(`Cannot write ${cataloguePath}: ${describeFileError(error)}.`);
      });
    },
  };
}

function suggestForDocuments({ source, records: documents, warnings = [] }: RankingDataset) {
  const records = prepareDocuments(documents);
  const countPapers = (each: readonly RankingRecord[]) => filterByKind('paper', each).length;
  if (filterByKind('search', records).length === 0)
    throw inputError(`${source} has no document of two sentences or more, and no ${QUESTIONS_FILE}, to train on.`);
  const hasQuestions = filterByKind('search', documents).length > 0;
  const clozeNote = `There is no ${QUESTIONS_FILE}, so one sentence of each passage stands in for a question on the rest.`;
  return {
    summary: `${pluralize(countPapers(documents), 'document')} in ${pluralize(countPapers(records), 'passage')}, for search.`,
    notes: [
      ...warnings,
      ...(hasQuestions ? [] : [clozeNote]),
      'The first run downloads a text encoder. With no network, add: model: { encoder: hashed }',
    ],
    keys: {
      clients: suggestClients(records),
      rounds: 10,
      method: 'unifar',
      train: { steps: 12 },
      evaluate: { every: 5 },
    },
  };
}

/** Suggests a job for the file `out`, if `path` is a log or a folder of documents and the user has named no label. */
export async function suggestRankingJob(job: Job, path: string, out: string): Promise<RankingSuggestion | undefined> {
  if (job.data.label !== undefined) return undefined;
  const isFolder = (await statInput(path)).isDirectory();
  if (!(await isLog(path, isFolder, job)) && !(isFolder && (await isDocumentFolder(path)))) return undefined;
  const { train } = await loadRankingDataset(
    { path, encoding: job.data.encoding, dayFirst: job.data.dayFirst },
    new SeededRandom(),
  );
  if (!train.isLog && filterByKind('paper', train.records).length === 0) return undefined;
  const suggestion = train.isLog ? suggestForLog(train, out) : suggestForDocuments(train);
  return { ...suggestion, keys: { data: { path }, ...suggestion.keys } };
}
