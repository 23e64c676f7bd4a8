import { existsSync } from 'node:fs';
import { loadTexts } from '../../datasets/node/load-texts.js';
import type { Dataset } from '../../datasets/rows.js';
import { buildSchema, type DataSchema } from '../../datasets/schema.js';
import { computeStatistics } from '../../datasets/statistics.js';
import { importRankerAssets } from '../../domains/ranking/node/assets.js';
import { getReadOptions, listModels, trainsLanguage } from '../../federation/job.js';
import { openEngine } from '../../kernels/node/open-engine.js';
import type { LanguageCheckpoint } from '../../models/language/checkpoint.js';
import { importCheckpoint } from '../../models/language/node/import.js';
import { isLanguageOptions } from '../../models/language/options.js';
import type { TransferEvent } from '../../shared/assets.js';
import { range } from '../../shared/math.js';
import { SeededRandom } from '../../shared/random/seeded.js';
import { instantiateMethod, type MethodInstance } from '../instance.js';
import type { ResolvedJob } from '../registry.js';
import { importOnnxNetwork, loadLocalData } from './inputs.js';

const PLACEHOLDER_SCHEMA: DataSchema = { kind: 'image', shape: [1, 28, 28], classes: range(10).map(String) };

/**
 * A job's method, built only to be looked at: nothing is trained but a frozen base that the cache lacks. With no data at hand, a classifier is sized for a
 * stand-in.
 */
export async function previewJob(
  resolved: ResolvedJob,
  { data, onTransfer }: { data?: string; onTransfer?(event: TransferEvent): void },
): Promise<{ instance: MethodInstance; standIn: boolean }> {
  const { job, definition } = resolved;
  if (resolved.ranker) {
    const { supplies } = await importRankerAssets(job, resolved.ranker, { onTransfer, openEngine: () => openEngine() });
    return { instance: instantiateMethod(resolved, { kind: 'ranking' }, { supplies }), standIn: false };
  }
  if (!trainsLanguage(job)) {
    const path = data ?? [job.server.data?.path, job.data.path].find((each) => each && existsSync(each));
    const { checked: withNetwork } = await importOnnxNetwork(resolved);
    const network = 'network' in withNetwork.job.model ? withNetwork.job.model.network : undefined;
    const statistics = path && computeStatistics((await loadLocalData(job, { path })) as Dataset, job.data);
    const placeholderSchema = network
      ? { ...PLACEHOLDER_SCHEMA, shape: network.input, classes: ['0', '1'] }
      : PLACEHOLDER_SCHEMA;
    return {
      instance: instantiateMethod(
        withNetwork,
        statistics ? buildSchema(statistics, getReadOptions(job)) : placeholderSchema,
      ),
      standIn: !path && !network,
    };
  }
  const checkpoints = new Map<string, LanguageCheckpoint>();
  for (const [name, options] of listModels(job))
    if (isLanguageOptions(options) && options.from)
      checkpoints.set(name, await importCheckpoint(options, options.from, onTransfer));
  const pool =
    definition.needs?.pool && job.public
      ? await loadTexts(job.public, new SeededRandom(job.seed, 'public'))
      : undefined;
  return {
    instance: instantiateMethod(resolved, { kind: 'language' }, { checkpoints, pool: pool?.train.records }),
    standIn: false,
  };
}
