import { existsSync } from 'node:fs';
import { join } from 'node:path';
import type { Compute, Engine } from '../../kernels/engine.js';
import { cachePath } from '../../shared/node/asset-folder.js';
import { writeAtomically } from '../../shared/node/files.js';
import { sha256Sync } from '../../shared/node/hash.js';
import { withLock } from '../../shared/node/lock.js';
import { encodeSafetensors } from '../../shared/tensor/safetensors.js';
import type { Tensors } from '../../shared/tensor/tensor.js';
import { MODEL_FILE } from '../model-file.js';

/** The path of the weights that `train` gives. It runs only if the cache has none for `key`. */
export async function pretrainCached(
  key: unknown,
  openEngine: () => Promise<Engine>,
  train: (compute: Compute) => Promise<Tensors>,
): Promise<string> {
  const folder = cachePath('pretrained', sha256Sync(JSON.stringify(key)));
  const path = join(folder, MODEL_FILE);
  await withLock(folder, async () => {
    if (existsSync(path)) return;
    const engine = await openEngine();
    await writeAtomically(path, encodeSafetensors(await engine.scope(train).finally(() => engine.close())));
  });
  return path;
}
