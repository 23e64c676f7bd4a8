import { existsSync } from 'node:fs';
import { loadTexts } from '../datasets/node/load-texts.js';
import type { Dataset } from '../datasets/rows.js';
import { agree, type DataSchema } from '../datasets/schema.js';
import { describe } from '../datasets/statistics.js';
import { openEngine } from '../kernels/node/open.js';
import { type Instance, instantiate } from '../methods/instance.js';
import { modelsOf, readingOf, trainsLanguage } from '../methods/job.js';
import { importNetwork, loadOwnData } from '../methods/node/inputs.js';
import { importSupplies } from '../methods/ranking/node/provisions.js';
import type { CheckedJob } from '../methods/registry.js';
import type { Checkpoint } from '../models/language/checkpoint.js';
import { importCheckpoint } from '../models/language/node/import.js';
import { isLanguage } from '../models/language/options.js';
import type { Transfer } from '../shared/assets.js';
import { SeededRandom } from '../shared/random.js';
import { range } from '../shared/records.js';

const STAND_IN: DataSchema = { kind: 'image', shape: [1, 28, 28], classes: range(10).map(String) };

/**
 * A job's method, built only to be looked at: nothing is trained but a frozen base that the cache lacks. With no data at hand, a classifier is sized for a
 * stand-in.
 */
export async function outline(
  checked: CheckedJob,
  { data, onTransfer }: { data?: string; onTransfer?(event: Transfer): void },
): Promise<{ instance: Instance; standIn: boolean }> {
  const { job, definition } = checked;
  if (checked.ranker) {
    const { supplies } = await importSupplies(job, checked.ranker, { onTransfer, openEngine: () => openEngine() });
    return { instance: instantiate(checked, { kind: 'ranking' }, { supplies }), standIn: false };
  }
  if (!trainsLanguage(job)) {
    const path = data ?? [job.server.data?.path, job.data.path].find((each) => each && existsSync(each));
    const { checked: whole } = await importNetwork(checked);
    const network = 'network' in whole.job.model ? whole.job.model.network : undefined;
    const own = path && describe((await loadOwnData(job, { path })) as Dataset, job.data);
    const standIn = network ? { ...STAND_IN, shape: network.input, classes: ['0', '1'] } : STAND_IN;
    return { instance: instantiate(whole, own ? agree(own, readingOf(job)) : standIn), standIn: !path && !network };
  }
  const checkpoints = new Map<string, Checkpoint>();
  for (const [name, options] of modelsOf(job))
    if (isLanguage(options) && options.from)
      checkpoints.set(name, await importCheckpoint(options, options.from, onTransfer));
  const pool =
    definition.needs?.pool && job.public
      ? await loadTexts(job.public, new SeededRandom(job.seed, 'public'))
      : undefined;
  return {
    instance: instantiate(checked, { kind: 'language' }, { checkpoints, pool: pool?.train.records }),
    standIn: false,
  };
}
