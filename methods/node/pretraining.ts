import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { loadTexts } from '../../datasets/node/load-texts.js';
import type { Compute, Engine } from '../../kernels/engine.js';
import { buildLanguageModel } from '../../models/language/model.js';
import type { LanguageOptions } from '../../models/language/options.js';
import { inputError } from '../../shared/errors.js';
import { cachePath } from '../../shared/node/asset-folder.js';
import { writeAtomically } from '../../shared/node/files.js';
import { digestOf } from '../../shared/node/hash.js';
import { withLock } from '../../shared/node/lock.js';
import { SeededRandom } from '../../shared/random.js';
import { encodeSafetensors } from '../../shared/safetensors.js';
import type { Tensors } from '../../shared/tensor.js';
import { checkSupervised, warmUp } from '../common/supervised.js';
import { type pretrainingOf, withoutOrigin } from '../job.js';

/** Trains a model from scratch as its `pretrain` key says, unless the cache has it. Returns the path of its weights. */
export async function pretrain(
  options: LanguageOptions,
  recipe: NonNullable<ReturnType<typeof pretrainingOf>>,
  openEngine: () => Promise<Engine>,
): Promise<string> {
  if (options.from) throw inputError('A model can have "from" or "pretrain", but not both.');
  if (!recipe.path && !recipe.generate) throw inputError('pretrain: give a path, or something to generate.');
  const random = new SeededRandom(recipe.seed, 'pretrain');
  const { train, digest } = await loadTexts(recipe, random.fork('data'));
  return pretrainedOnce([withoutOrigin(options), { ...recipe, path: digest }], openEngine, async (compute) => {
    const model = buildLanguageModel(options);
    const data = { size: train.records.length, records: train.records };
    checkSupervised(data, model);
    const weights = await model.start(random.fork('weights'));
    // A reward model first learns to write the chosen answers.
    const writer = options.reward && buildLanguageModel({ ...options, reward: false });
    const written = writer && (await warmUp({ compute, model: writer, data, weights, random }, recipe));
    return warmUp({ compute, model, data, weights: { ...weights, ...written }, random }, recipe);
  });
}

/** The path of the weights that `train` gives. It runs only if the cache has none for `key`. */
export async function pretrainedOnce(
  key: unknown,
  openEngine: () => Promise<Engine>,
  train: (compute: Compute) => Promise<Tensors>,
): Promise<string> {
  const folder = cachePath('pretrained', digestOf(JSON.stringify(key)));
  const path = join(folder, 'model.safetensors');
  await withLock(folder, async () => {
    if (existsSync(path)) return;
    const engine = await openEngine();
    await writeAtomically(path, encodeSafetensors(await engine.scope(train).finally(() => engine.close())));
  });
  return path;
}
