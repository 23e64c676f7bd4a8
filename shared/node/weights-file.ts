// Streams the floating-point tensors of a safetensors file, which may be far larger than memory.
import { decodeTensor, type EntrySpec, encodeEntries, type SafetensorsEntry } from '../tensor/safetensors.js';
import { asBytes, countElements } from '../tensor/tensor.js';
import { readRange } from './files.js';
import { readSafetensorsHeader } from './safetensors-header.js';

/** A cache line, so that mapped weights load at full speed. */
export const WEIGHTS_ALIGNMENT = 64;

/** A mebibyte of float32, which stays in the processor's cache, and fits a message. It is whole quantisation blocks. */
const VALUES_PER_PIECE = 2 ** 18;

/** A tensor, and the file that it is in. */
export type StoredTensor = SafetensorsEntry & { readonly path: string };

export async function listStoredTensors(path: string): Promise<StoredTensor[]> {
  return (await readSafetensorsHeader(path)).entries.map((entry) => ({ ...entry, path }));
}

/** Reads a tensor from value `first` on. Each piece comes as it is stored, and widened to float32. */
export async function* readPieces(tensor: StoredTensor, first = 0) {
  const { path, start, end } = tensor;
  const bytesPerValue = (end - start) / countElements(tensor.shape);
  const pieceBytes = VALUES_PER_PIECE * bytesPerValue;
  for (let offset = start + first * bytesPerValue; offset < end; offset += pieceBytes) {
    const bytes = await readRange(path, offset, Math.min(end, offset + pieceBytes));
    yield { bytes, values: decodeTensor(tensor, bytes).data as Float32Array };
  }
}

export async function haveEqualValues(a: StoredTensor, b: StoredTensor): Promise<boolean> {
  if (String(a.shape) !== String(b.shape)) return false;
  const otherPieces = readPieces(b);
  for await (const { values } of readPieces(a)) {
    const other = (await otherPieces.next()).value;
    if (!other || Buffer.compare(asBytes(values), asBytes(other.values)) !== 0) return false;
  }
  return true;
}

/** The header of the file that has these tensors in float32. */
export const encodeFloat32Header = (tensors: readonly EntrySpec[]) =>
  encodeEntries(
    tensors.map(({ name, shape }) => ({ name, dtype: 'F32', shape })),
    {},
    WEIGHTS_ALIGNMENT,
  );

/** The bytes, from `offset` on, that a file would have if its 16-bit tensors were float32. */
export async function* readWidenedFile(path: string, offset: number): AsyncGenerator<Uint8Array> {
  const tensors = await listStoredTensors(path);
  const { header } = encodeFloat32Header(tensors);
  if (offset < header.length) yield header.subarray(offset);
  let tensorStart = header.length;
  for (const tensor of tensors) {
    const bytesToSkip = Math.max(0, offset - tensorStart);
    // A download may have been cut in the middle of a value.
    let partialBytes = bytesToSkip % 4;
    for await (const { values } of readPieces(tensor, Math.floor(bytesToSkip / 4))) {
      yield asBytes(values).subarray(partialBytes);
      partialBytes = 0;
    }
    tensorStart += 4 * countElements(tensor.shape);
  }
}
