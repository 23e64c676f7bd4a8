import { loadRankingDataset } from '../../datasets/ranking/node/load.js';
import type { RankingRecord } from '../../datasets/ranking/records.js';
import { openRanker } from '../../domains/ranking/node/assets.js';
import type { Engine } from '../../kernels/engine.js';
import type { Ranked } from '../../models/ranking/ranker.js';
import type { TransferEvent } from '../../shared/assets.js';
import { SeededRandom } from '../../shared/random/seeded.js';

export interface RankOptions {
  readonly top: number;
  /** The path of the papers to search, or of the facts that are known. */
  readonly context?: string;
  readonly encoder?: string;
  onTransfer?(event: TransferEvent): void;
}

export const readRankingRecords = async (path: string) =>
  (await loadRankingDataset({ path }, new SeededRandom())).train.records;

/** The best items for each query, by a ranking model that Covey saved. */
export async function rankQueries(
  engine: Engine,
  from: string,
  queries: readonly RankingRecord[],
  options: RankOptions,
): Promise<Ranked[][]> {
  const { model, weights } = await openRanker(from, options);
  const context = options.context ? await readRankingRecords(options.context) : [];
  return engine.scope((compute) => model.rank(compute, weights, { queries, context, top: options.top }));
}
