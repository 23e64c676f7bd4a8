// Writes a model with its LoRA adapter added in, as a folder that transformers loads without PEFT.
import { randomUUID } from 'node:crypto';
import { createWriteStream, existsSync } from 'node:fs';
import { mkdir, readdir, rm, stat } from 'node:fs/promises';
import { join, resolve } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { readExpanded } from '../../../kernels/mapped-tensors.js';
import { inputError } from '../../../shared/errors.js';
import { describeFileError, renameWithRetry, splitForIo, writeFiles } from '../../../shared/node/files.js';
import { readMappedTensor } from '../../../shared/node/read-tensor-from-file.js';
import { readSafetensorsHeader } from '../../../shared/node/safetensors-header.js';
import { transposeMatrix } from '../../../shared/tensor/rows.js';
import { decodeSafetensors, encodeEntries } from '../../../shared/tensor/safetensors.js';
import { asBytes, type HostTensor } from '../../../shared/tensor/tensor.js';
import { parseArchitecture } from '../architecture.js';
import { getWeightsAsset } from '../checkpoint.js';
import { createDecoder } from '../decoder.js';
import type { LanguageModel } from '../model.js';
import { CHECKPOINT_FILES, encodeSettingsFiles } from '../saving.js';

/** Adds `scale` times the product of [rows, rank] and [rank, columns] to `matrix`, in place. */
export function addProduct(matrix: HostTensor, left: HostTensor, right: HostTensor, scale: number): void {
  const [rank, columns] = right.shape;
  const sums = new Float64Array(columns);
  for (let row = 0; row < left.shape[0]; row++) {
    sums.set(matrix.data.subarray(row * columns, (row + 1) * columns));
    for (let k = 0; k < rank; k++) {
      const factor = scale * left.data[row * rank + k];
      const values = right.data.subarray(k * columns, (k + 1) * columns);
      for (let column = 0; column < columns; column++) sums[column] += factor * values[column];
    }
    matrix.data.set(sums, row * columns);
  }
}

export async function checkReplaceable(folder: string): Promise<void> {
  if (!existsSync(folder)) return;
  const weights = join(folder, CHECKPOINT_FILES.weights);
  // An export that was killed leaves only its temporary file.
  const isEmpty =
    (await stat(folder)).isDirectory() && (await readdir(folder)).every((file) => /^[0-9a-f-]{36}\.tmp$/.test(file));
  if (isEmpty || (existsSync(weights) && (await readSafetensorsHeader(weights)).metadata.merged)) return;
  throw inputError(`${folder} exists, and is not an earlier export. Choose another --out.`);
}

/**
 * The weights are float32, since 16 bits would round away much of a small update. A quantised base is expanded, so the
 * result is the model that was trained. One tensor is in memory at a time. Returns the size of the weights' file.
 */
export async function writeMergedModel(model: LanguageModel, folder: string): Promise<number> {
  const { checkpoint, options, config, name } = model;
  if (!checkpoint?.manifest.adapter) throw inputError(`${name} is a whole model, and has no adapter to merge.`);
  if (checkpoint.origin === resolve(folder))
    throw inputError(`${folder} is this adapter's base model, which must stay as it is. Choose another --out.`);
  await checkReplaceable(folder);
  const { manifest, assets } = checkpoint;
  const { lora, weights } = checkpoint.manifest.adapter;
  const adapter = decodeSafetensors(await assets.read(weights)).tensors;
  const base = await assets.map(getWeightsAsset(manifest));
  const { architecture, tensors, projections } = createDecoder(parseArchitecture(config, name));

  async function readMerged(tensor: string): Promise<HostTensor> {
    // A reward head is saved with the adapter.
    const stored = adapter[tensor] ?? (await readExpanded(readMappedTensor, base[tensor]));
    const module = projections.find((projection) => tensor === `${projection}.weight`);
    if (!module) return stored;
    const matrix = model.decoder.architecture.inputsFirst ? transposeMatrix(stored) : stored;
    const a = adapter[`${module}.lora_A.weight`];
    if (a) addProduct(matrix, adapter[`${module}.lora_B.weight`], a, lora.alpha / lora.rank);
    return architecture.inputsFirst ? transposeMatrix(matrix) : matrix;
  }

  const entries = Object.entries(tensors).map(([tensor, { shape }]) => ({ name: tensor, dtype: 'F32', shape }));
  const savedOptions = JSON.stringify({ ...options, quantize: undefined });
  const { header, dataBytes } = encodeEntries(entries, { format: 'pt', covey: '1', merged: '1', model: savedOptions });
  async function* chunks() {
    yield header;
    for (const entry of entries) yield* splitForIo(asBytes((await readMerged(entry.name)).data));
  }

  await mkdir(folder, { recursive: true }).catch((error) => {
    throw inputError(`Cannot write ${folder}: ${describeFileError(error)}.`);
  });
  const temporaryPath = join(folder, `${randomUUID()}.tmp`);
  try {
    await pipeline(chunks, createWriteStream(temporaryPath, { flush: true }));
    await renameWithRetry(temporaryPath, join(folder, CHECKPOINT_FILES.weights));
  } finally {
    await rm(temporaryPath, { force: true });
  }
  // An earlier export may have one, and this one none.
  await rm(join(folder, CHECKPOINT_FILES.generationConfig), { force: true });
  await writeFiles(folder, encodeSettingsFiles(model));
  return header.length + dataBytes;
}
