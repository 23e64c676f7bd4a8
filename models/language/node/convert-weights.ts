import type { Asset } from '../../../shared/assets.js';
import { inputError } from '../../../shared/errors.js';
import type { AssetFolder } from '../../../shared/node/asset-folder.js';
import { readRange } from '../../../shared/node/files.js';
import { readSafetensorsHeader } from '../../../shared/node/safetensors-header.js';
import { decodeTensor, encodeHeader, type SafetensorsEntry } from '../../../shared/tensor/safetensors.js';
import { allFinite, asBytes, type TensorSpecs } from '../../../shared/tensor/tensor.js';

/** A cache line, so that mapped weights load at full speed. */
const ALIGNMENT = 64;

/**
 * Converts the tensors that `specs` names to one float32 asset, holding one in memory at a time. `aliases` gives the
 * names that a tensor may have in the files. With `exact`, any other tensor in the files is an error.
 */
export async function convertWeights(
  assets: AssetFolder,
  { source, paths, exact = false }: { source: string; paths: readonly string[]; exact?: boolean },
  specs: TensorSpecs,
  aliases: (name: string) => string[],
  onProgress?: (doneBytes: number, totalBytes: number) => void,
): Promise<Asset> {
  const mismatchError = (problem: string) =>
    inputError(`The weights of ${source} do not fit its settings: ${problem}.`);
  const unused = new Map<string, SafetensorsEntry & { path: string }>();
  for (const path of paths)
    for (const entry of (await readSafetensorsHeader(path)).entries) unused.set(entry.name, { ...entry, path });

  const { header, names, dataBytes } = encodeHeader(specs, {}, ALIGNMENT);
  const entries = names.map((name) => {
    const entry = aliases(name)
      .map((alias) => unused.get(alias))
      .find(Boolean);
    if (!entry) throw mismatchError(`there is no tensor "${name}"`);
    if (String(entry.shape) !== String(specs[name].shape))
      throw mismatchError(`"${name}" is [${entry.shape}], not [${specs[name].shape}]`);
    if (!/^(F32|F16|BF16)$/.test(entry.dtype)) throw mismatchError(`"${name}" is ${entry.dtype}, not F32, F16 or BF16`);
    unused.delete(entry.name);
    return entry;
  });
  const [extraName] = unused.keys();
  if (exact && extraName !== undefined) throw mismatchError(`"${extraName}" has no place in the model`);

  async function* chunks() {
    yield header;
    let doneBytes = 0;
    for (const entry of entries) {
      const tensor = decodeTensor(entry, await readRange(entry.path, entry.start, entry.end));
      if (!allFinite(tensor)) throw mismatchError(`"${entry.name}" holds NaN or infinity`);
      yield asBytes(tensor.data);
      doneBytes += tensor.data.byteLength;
      onProgress?.(doneBytes, dataBytes);
    }
  }
  return assets.add(chunks());
}
