import { inMemoryFile, type NamedBytes } from '../../../datasets/data-file.js';
import { groupIndicesByValue } from '../../../datasets/partition.js';
import type { RankingDataset } from '../../../datasets/ranking/dataset.js';
import { cutDocuments } from '../../../datasets/ranking/documents.js';
import { loadRankingDataset } from '../../../datasets/ranking/node/load.js';
import {
  filterByKind,
  type Impression,
  parseRankingRecord,
  type RankingRecord,
} from '../../../datasets/ranking/records.js';
import { readRankingFile } from '../../../datasets/ranking/single-file.js';
import type { Engine } from '../../../kernels/engine.js';
import { buildRanker } from '../../../models/ranking/build-ranker.js';
import type { RankerAssets, TrainedRanker } from '../../../models/ranking/ranker.js';
import { listEncoderAssets } from '../../../models/text/encoder.js';
import { importEncoder, openEncoder } from '../../../models/text/node/open.js';
import { escapeUntrustedCsvCell } from '../../../shared/csv-cell.js';
import { inputError } from '../../../shared/errors.js';
import { AssetFolder } from '../../../shared/node/asset-folder.js';
import { readInput, resolveFileInFolder } from '../../../shared/node/files.js';
import { sha256Sync } from '../../../shared/node/hash.js';
import { readSafetensorsHeader } from '../../../shared/node/safetensors-header.js';
import { SeededRandom } from '../../../shared/random/seeded.js';
import { parseYaml } from '../../../shared/yaml.js';
import { checkWeights, MODEL_FILE } from '../../model-file.js';
import type { OpenModelOptions, PredictRequest, PredictResult } from '../../node/adapter.js';
import { loadRankerAssets } from '../assets.js';
import { decodeRanker, unknownRankerError } from '../model-file.js';

export const loadAssetsLocally = (assets: RankerAssets) =>
  loadRankerAssets(assets, { assets: new AssetFolder(), openEncoder });

/** The name of the ranking model that is saved here. Nothing if the path holds anything else. */
export async function readRankerName(fileOrFolder: string): Promise<string | undefined> {
  try {
    const { metadata } = await readSafetensorsHeader(await resolveFileInFolder(fileOrFolder, MODEL_FILE));
    return metadata.provisions === undefined ? undefined : JSON.parse(metadata.model).name;
  } catch {
    return undefined;
  }
}

/** Reads a saved ranker's file, and brings its text encoder into the cache. */
export async function readSavedRanker(
  fileOrFolder: string,
  { encoder, onTransfer }: Omit<OpenModelOptions, 'findRanker'>,
) {
  const path = await resolveFileInFolder(fileOrFolder, MODEL_FILE);
  const bytes = await readInput(path);
  const { options, weights, provisions } = decodeRanker(bytes, path);
  const cache = new AssetFolder();
  const manifest = provisions.encoder;
  const isEncoderCached = async () =>
    (await Promise.all(listEncoderAssets(manifest).map((asset) => cache.has(asset)))).every(Boolean);
  if (manifest && !(await isEncoderCached())) await importEncoder(encoder ?? manifest.name, onTransfer);
  if (!(await isEncoderCached()))
    throw inputError(`${path} was trained with other files than ${encoder ?? manifest?.name} has now.`);
  return { options, weights, path, digest: sha256Sync(bytes), assets: await loadAssetsLocally(provisions) };
}

export async function openRanker(fileOrFolder: string, options: OpenModelOptions): Promise<TrainedRanker> {
  const saved = await readSavedRanker(fileOrFolder, options);
  const { name } = saved.options;
  const definition = await options.findRanker(name);
  if (!definition) throw inputError(`${saved.path} holds the ranking model "${name}", which needs its --plugin.`);
  const { data: rankerOptions } = definition.options.safeParse(saved.options);
  if (!rankerOptions) throw unknownRankerError(saved.path);
  const model = buildRanker(definition, rankerOptions as typeof saved.options, saved.assets);
  return { model, weights: checkWeights(saved.weights, model, saved.path) };
}

const readDataset = async (source: string | NamedBytes) =>
  typeof source === 'string'
    ? (await loadRankingDataset({ path: source }, new SeededRandom())).train
    : readRankingFile(inMemoryFile(source));

export const readRankingRecords = async (source: string | NamedBytes) => (await readDataset(source)).records;

/** A query for each user of a log, with all their clicks as its history. */
function listUserQueries({ records }: RankingDataset): Impression[] {
  const impressions = filterByKind('impression', records);
  return [...groupIndicesByValue(impressions.map(({ user }) => user)).values()].map((rows) => ({
    ...impressions[rows[0]],
    history: rows.flatMap((row) => impressions[row].clicked),
    clicked: [],
  }));
}

/** The queries of a request, and the records to search. `users` has each query's user, if they come from a log. */
export async function readQueries({
  data,
  prompt,
  query,
  context,
}: Pick<PredictRequest, 'data' | 'prompt' | 'query' | 'context'>) {
  const parseSingleQuery = () =>
    query === undefined
      ? parseRankingRecord({ question: prompt }, '--prompt')
      : parseRankingRecord(parseYaml(query, () => '--query').value, '--query');
  const queryData = data === undefined ? undefined : await readDataset(data);
  const contextData = context ? await readDataset(context) : undefined;
  const userQueries = queryData?.isLog ? listUserQueries(queryData) : undefined;
  return {
    queries: userQueries ?? queryData?.records ?? [parseSingleQuery()],
    users: userQueries?.map(({ user }) => user),
    context: contextData?.records ?? [],
    warnings: [queryData, contextData].flatMap((dataset) => dataset?.warnings ?? []),
  };
}

/** The text of each passage by its id. Nothing if there is only one, which leaves no doubt of what was found. */
function indexPassages(context: readonly RankingRecord[]): Map<string, string> | undefined {
  const passages = filterByKind('paper', context).filter(({ isDocument }) => isDocument);
  if (passages.length < 2) return undefined;
  return new Map(passages.map(({ id, text }) => [id, [text].flat().join(' ').replace(/\s+/g, ' ').trim()]));
}

/** Lists the best items for each query. */
export async function rankQueries(engine: Engine, modelPath: string, request: PredictRequest): Promise<PredictResult> {
  const { queries, users, warnings, context: records } = await readQueries(request);
  const context = cutDocuments(records);
  const { model, weights } = await openRanker(modelPath, request);
  const lists = await engine.scope((compute) => model.rank(compute, weights, { queries, context, top: request.top }));
  const passages = indexPassages(context);
  const predictions = lists.map((items, i) => ({
    ...(users && { user: users[i] }),
    items: items.map((item) => ({ ...item, ...(passages && { passage: passages.get(item.id) }) })),
  }));
  const lines = predictions.flatMap(({ user, items }, i) =>
    items.map(({ id, score, passage = '' }, position) => {
      const queryName = user === undefined ? i + 1 : escapeUntrustedCsvCell(user);
      const cells = [queryName, position + 1, escapeUntrustedCsvCell(id), score.toFixed(4)];
      return [...cells, ...(passages ? [escapeUntrustedCsvCell(passage)] : [])].join();
    }),
  );
  const header = [users ? 'user' : 'query', 'rank', 'id', 'score', ...(passages ? ['passage'] : [])];
  return { predictions, text: [header.join(), ...lines].join('\n'), warnings };
}
