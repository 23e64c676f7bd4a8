import { createHash } from 'node:crypto';
import type { Asset, ProgressListener } from '../../../shared/assets.js';
import { inputError } from '../../../shared/errors.js';
import type { AssetFolder } from '../../../shared/node/asset-folder.js';
import {
  encodeFloat32Header,
  readPieces,
  type StoredTensor,
  WEIGHTS_ALIGNMENT,
} from '../../../shared/node/weights-file.js';
import { compareNames } from '../../../shared/objects.js';
import { encodeEntries } from '../../../shared/tensor/safetensors.js';
import { asBytes, magnitudeBound, type TensorSpecs } from '../../../shared/tensor/tensor.js';

const mismatchError = (source: string, problem: string) =>
  inputError(`The weights of ${source} do not fit its settings: ${problem}.`);

/**
 * Finds each tensor that `specs` names among the stored ones, and gives it that name. `aliases` gives the names that a
 * tensor may be stored under. With `exact`, any other stored tensor is an error.
 */
export function matchTensors(
  { source, stored, exact = false }: { source: string; stored: readonly StoredTensor[]; exact?: boolean },
  specs: TensorSpecs,
  aliases: (name: string) => string[],
): StoredTensor[] {
  const unused = new Map(stored.map((tensor) => [tensor.name, tensor]));
  const matched = Object.keys(specs)
    .sort(compareNames)
    .map((name) => {
      const tensor = aliases(name)
        .map((alias) => unused.get(alias))
        .find(Boolean);
      if (!tensor) throw mismatchError(source, `there is no tensor "${name}"`);
      if (String(tensor.shape) !== String(specs[name].shape))
        throw mismatchError(source, `"${name}" is [${tensor.shape}], not [${specs[name].shape}]`);
      if (!/^(F32|F16|BF16)$/.test(tensor.dtype))
        throw mismatchError(source, `"${name}" is ${tensor.dtype}, not F32, F16 or BF16`);
      unused.delete(tensor.name);
      return { ...tensor, name };
    });
  const [extraName] = unused.keys();
  if (exact && extraName !== undefined) throw mismatchError(source, `"${extraName}" has no place in the model`);
  return matched;
}

/** Vectors are too small to be worth it, and back ends read a row in words of 32 bits. */
const canStayHalf = ({ shape }: StoredTensor) => shape.length === 2 && shape[1] % 2 === 0;

/**
 * Streams tensors into one asset. `weights` describes them in float32. If `keepHalves` leaves any in 16 bits, only
 * `halfWeights` is stored, and widening it gives `weights`.
 */
export async function convertWeights(
  assets: AssetFolder,
  tensors: readonly StoredTensor[],
  { source, keepHalves, onProgress }: { source: string; keepHalves: boolean; onProgress?: ProgressListener },
): Promise<{ weights: Asset; halfWeights?: Asset }> {
  const entries = tensors.map((tensor) => (keepHalves && canStayHalf(tensor) ? tensor : { ...tensor, dtype: 'F32' }));
  const { header, dataBytes } = encodeEntries(entries, {}, WEIGHTS_ALIGNMENT);
  const widened = encodeFloat32Header(tensors);
  const widenedHash = dataBytes < widened.dataBytes ? createHash('sha256').update(widened.header) : undefined;

  async function* chunks() {
    yield header;
    let doneBytes = 0;
    for (const [i, tensor] of tensors.entries()) {
      for await (const { bytes, values } of readPieces(tensor)) {
        if (!Number.isFinite(magnitudeBound(values)))
          throw mismatchError(source, `"${tensor.name}" holds NaN or infinity`);
        widenedHash?.update(values);
        const chunk = entries[i].dtype === 'F32' ? asBytes(values) : bytes;
        doneBytes += chunk.length;
        yield chunk;
      }
      onProgress?.(doneBytes, dataBytes);
    }
  }
  const asset = await assets.add(chunks());
  if (!widenedHash) return { weights: asset };
  const weights = { digest: widenedHash.digest('hex'), size: widened.header.length + widened.dataBytes };
  return { weights, halfWeights: asset };
}
