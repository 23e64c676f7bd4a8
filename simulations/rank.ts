import { loadHoldings } from '../datasets/ranking/node/load.js';
import type { RankingRecord } from '../datasets/ranking/records.js';
import type { Engine } from '../kernels/engine.js';
import { fitWeights } from '../methods/model-file.js';
import { openSaved } from '../methods/ranking/node/provisions.js';
import type { Ranked } from '../methods/ranking/ranker.js';
import { buildRanker, findRanker } from '../methods/ranking/zoo.js';
import type { Transfer } from '../shared/assets.js';
import { SeededRandom } from '../shared/random.js';

export interface RankOptions {
  readonly top: number;
  /** The path of the papers to search, or of the facts that are known. */
  readonly context?: string;
  readonly encoder?: string;
  onTransfer?(event: Transfer): void;
}

export const readRecords = async (path: string) => (await loadHoldings({ path }, new SeededRandom())).train.records;

export async function openRanker(from: string, options: Omit<RankOptions, 'top'> = {}) {
  const saved = await openSaved(from, options);
  const model = buildRanker(await findRanker(saved.options), saved.options, saved.supplies);
  return { model, weights: fitWeights(saved.weights, model, saved.path) };
}

/** The best items for each query, by a ranking model that Covey saved. */
export async function rank(
  engine: Engine,
  from: string,
  queries: readonly RankingRecord[],
  options: RankOptions,
): Promise<Ranked[][]> {
  const { model, weights } = await openRanker(from, options);
  const context = options.context ? await readRecords(options.context) : [];
  return engine.scope((compute) => model.rank(compute, weights, { queries, context, top: options.top }));
}
