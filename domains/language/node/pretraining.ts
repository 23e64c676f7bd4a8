import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { loadTexts } from '../../../datasets/node/load-texts.js';
import { type getPretrainOptions, omitWeightSource } from '../../../federation/job.js';
import type { Compute, Engine } from '../../../kernels/engine.js';
import { buildLanguageModel } from '../../../models/language/model.js';
import type { LanguageOptions } from '../../../models/language/options.js';
import { inputError } from '../../../shared/errors.js';
import { cachePath } from '../../../shared/node/asset-folder.js';
import { writeAtomically } from '../../../shared/node/files.js';
import { sha256Sync } from '../../../shared/node/hash.js';
import { withLock } from '../../../shared/node/lock.js';
import { SeededRandom } from '../../../shared/random/seeded.js';
import { encodeSafetensors } from '../../../shared/tensor/safetensors.js';
import type { Tensors } from '../../../shared/tensor/tensor.js';
import { checkSupervisedData, fitWarmStart } from '../../training.js';

/** Trains a model from scratch as its `pretrain` key says, unless the cache has it. Returns the path of its weights. */
export async function pretrain(
  options: LanguageOptions,
  pretrainOptions: NonNullable<ReturnType<typeof getPretrainOptions>>,
  openEngine: () => Promise<Engine>,
): Promise<string> {
  if (options.from) throw inputError('A model can have "from" or "pretrain", but not both.');
  if (!pretrainOptions.path && !pretrainOptions.generate)
    throw inputError('pretrain: give a path, or something to generate.');
  const random = new SeededRandom(pretrainOptions.seed, 'pretrain');
  const { train, digest } = await loadTexts(pretrainOptions, random.fork('data'));
  return pretrainCached(
    [omitWeightSource(options), { ...pretrainOptions, path: digest }],
    openEngine,
    async (compute) => {
      const model = buildLanguageModel(options);
      const data = { size: train.records.length, records: train.records };
      checkSupervisedData(data, model);
      const weights = await model.start(random.fork('weights'));
      // A reward model first learns to write the chosen answers.
      const sftModel = options.reward && buildLanguageModel({ ...options, reward: false });
      const sftWeights =
        sftModel && (await fitWarmStart({ compute, model: sftModel, data, weights, random }, pretrainOptions));
      return fitWarmStart({ compute, model, data, weights: { ...weights, ...sftWeights }, random }, pretrainOptions);
    },
  );
}

/** The path of the weights that `train` gives. It runs only if the cache has none for `key`. */
export async function pretrainCached(
  key: unknown,
  openEngine: () => Promise<Engine>,
  train: (compute: Compute) => Promise<Tensors>,
): Promise<string> {
  const folder = cachePath('pretrained', sha256Sync(JSON.stringify(key)));
  const path = join(folder, 'model.safetensors');
  await withLock(folder, async () => {
    if (existsSync(path)) return;
    const engine = await openEngine();
    await writeAtomically(path, encodeSafetensors(await engine.scope(train).finally(() => engine.close())));
  });
  return path;
}
