import { existsSync } from 'node:fs';
import { loadTexts } from '../datasets/node/load-texts.js';
import type { Dataset } from '../datasets/rows.js';
import { agree, type DataSchema, describe } from '../datasets/schema.js';
import { type Instance, instantiate } from '../methods/instance.js';
import { modelsOf, trainsLanguage } from '../methods/job.js';
import { loadOwnData } from '../methods/node/inputs.js';
import type { CheckedJob } from '../methods/registry.js';
import type { Checkpoint } from '../models/language/checkpoint.js';
import { importCheckpoint } from '../models/language/node/import.js';
import { isLanguage } from '../models/language/options.js';
import type { Transfer } from '../shared/assets.js';
import { SeededRandom } from '../shared/random.js';
import { range } from '../shared/records.js';

const STAND_IN: DataSchema = { kind: 'image', shape: [1, 28, 28], classes: range(10).map(String) };

/**
 * A job's method, built only to be looked at: nothing is trained. With no data at hand, a classifier is sized for a
 * stand-in.
 */
export async function outline(
  checked: CheckedJob,
  { data, onTransfer }: { data?: string; onTransfer?(event: Transfer): void },
): Promise<{ instance: Instance; standIn: boolean }> {
  const { job, definition } = checked;
  if (!trainsLanguage(job)) {
    const path = data ?? [job.server.data?.path, job.data.path].find((each) => each && existsSync(each));
    const schema = path ? agree([describe((await loadOwnData(job, { path })) as Dataset)]) : STAND_IN;
    return { instance: instantiate(checked, schema), standIn: !path };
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
