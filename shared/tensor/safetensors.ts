import * as z from 'zod';
import { CoveyError } from '../errors.js';
import { total } from '../math.js';
import { compareNames, isRecord } from '../objects.js';
import { widenHalves } from './compact.js';
import { arrayTypes, asBytes, countElements, type HostTensor, type TensorData, type Tensors } from './tensor.js';

export interface Safetensors {
  tensors: Tensors;
  metadata: Readonly<Record<string, string>>;
}

const LENGTH_BYTES = 8;
const nonNegativeInt = z.int().nonnegative();
const entrySchema = z.object({
  dtype: z.string(),
  shape: z.array(nonNegativeInt),
  data_offsets: z.tuple([nonNegativeInt, nonNegativeInt]),
});
const metadataSchema = z.record(z.string(), z.string()).default({});

/** I64 is read because PyTorch stores BatchNorm's counter in it. */
const ELEMENT_BYTES = new Map([
  ['F32', 4],
  ['F16', 2],
  ['BF16', 2],
  ['I32', 4],
  ['I64', 8],
]);

/** A tensor in a file, with its type as the format names it. */
export interface EntrySpec {
  readonly name: string;
  readonly dtype: string;
  readonly shape: readonly number[];
}

/** Encodes the header of a file whose tensors' values follow in this order. */
export function encodeEntries(specs: readonly EntrySpec[], metadata: Safetensors['metadata'], alignment = 8) {
  let dataBytes = 0;
  const entries = specs.map(({ name, dtype, shape }) => {
    const start = dataBytes;
    dataBytes += countElements(shape) * (dtype === 'U8' ? 1 : (ELEMENT_BYTES.get(dtype) as number));
    return [name, { dtype, shape, data_offsets: [start, dataBytes] }];
  });
  const json = new TextEncoder().encode(JSON.stringify(Object.fromEntries([['__metadata__', metadata], ...entries])));
  const header = new Uint8Array(Math.ceil((LENGTH_BYTES + json.length) / alignment) * alignment).fill(0x20);
  new DataView(header.buffer).setBigUint64(0, BigInt(header.length - LENGTH_BYTES), true);
  header.set(json, LENGTH_BYTES);
  return { header, dataBytes };
}

/**
 * Encodes a file as its header and views of the tensors, which saves a copy when the caller can take chunks. They are sorted
 * by name, so that equal content gives equal bytes.
 */
export function encodeSafetensorsChunks(tensors: Tensors, metadata: Safetensors['metadata']): Uint8Array[] {
  const names = Object.keys(tensors).sort(compareNames);
  const specs = names.map((name) => {
    const { dtype, shape } = tensors[name];
    return { name, dtype: dtype === 'float32' ? 'F32' : 'I32', shape };
  });
  return [encodeEntries(specs, metadata).header, ...names.map((name) => asBytes(tensors[name].data))];
}

export const totalByteLength = (chunks: readonly Uint8Array[]): number => total(chunks.map(({ length }) => length));

export function concatBytes(chunks: readonly Uint8Array[]): Uint8Array {
  const bytes = new Uint8Array(totalByteLength(chunks));
  let offset = 0;
  for (const chunk of chunks) {
    bytes.set(chunk, offset);
    offset += chunk.length;
  }
  return bytes;
}

export const encodeSafetensors = (tensors: Tensors, metadata: Safetensors['metadata'] = {}): Uint8Array =>
  concatBytes(encodeSafetensorsChunks(tensors, metadata));

const malformedError = (reason: string) => new CoveyError('payload', `not valid safetensors: ${reason}`);

/** A tensor's byte range in a file. */
export interface SafetensorsEntry extends EntrySpec {
  readonly start: number;
  readonly end: number;
}

/** Where the values begin, given the first bytes of a file and its size. */
export function readDataStart(headBytes: Uint8Array, fileBytes: number): number {
  if (headBytes.length < LENGTH_BYTES) throw malformedError('it is too short to have a header');
  const dataStart = LENGTH_BYTES + Number(new DataView(headBytes.buffer, headBytes.byteOffset).getBigUint64(0, true));
  if (dataStart > fileBytes) throw malformedError('its header claims more bytes than there are');
  return dataStart;
}

/** Validates a header, and lists its tensors in file order. `headBytes` must reach to where the values begin. */
export function decodeHeader(
  headBytes: Uint8Array,
  fileBytes: number,
): { entries: SafetensorsEntry[]; metadata: Safetensors['metadata'] } {
  const dataStart = readDataStart(headBytes, fileBytes);
  const { __metadata__, ...rawEntries } = parseHeader(headBytes.subarray(LENGTH_BYTES, dataStart));
  const metadata = metadataSchema.safeParse(__metadata__);
  if (!metadata.success) throw malformedError('its metadata is not a map of strings');

  const entries = Object.entries(rawEntries).map(([name, value]) => {
    const entry = entrySchema.safeParse(value);
    if (!entry.success) throw malformedError(`the entry for "${name}" is malformed`);
    const { dtype, shape, data_offsets } = entry.data;
    return { name, dtype, shape, start: dataStart + data_offsets[0], end: dataStart + data_offsets[1] };
  });
  entries.sort((a, b) => a.start - b.start || a.end - b.end);

  let covered = dataStart;
  for (const { name, dtype, shape, start, end } of entries) {
    const bytesPerElement = ELEMENT_BYTES.get(dtype);
    if (start !== covered || end < start || (bytesPerElement && end - start !== countElements(shape) * bytesPerElement))
      throw malformedError(`the offsets of "${name}" are wrong`);
    if (end > fileBytes) throw malformedError(`it ends in the middle of "${name}"`);
    covered = end;
  }
  if (covered !== fileBytes) throw malformedError('it has bytes that belong to no tensor');
  return { entries, metadata: metadata.data };
}

/** The tensor is a view of `bytes` if its type and alignment allow, and otherwise a copy. Half precision is widened. */
export function decodeTensor({ name, dtype, shape }: SafetensorsEntry, bytes: Uint8Array): HostTensor {
  if (!ELEMENT_BYTES.has(dtype))
    throw malformedError(`"${name}" has type ${dtype}, and only ${[...ELEMENT_BYTES.keys()].join(', ')} can be read`);
  return { dtype: dtype.includes('F') ? 'float32' : 'int32', shape, data: decodeValues(name, dtype, bytes) };
}

export function decodeSafetensors(bytes: Uint8Array): Safetensors {
  const { entries, metadata } = decodeHeader(bytes, bytes.length);
  const tensors = entries.map((entry) => [entry.name, decodeTensor(entry, bytes.subarray(entry.start, entry.end))]);
  return { tensors: Object.fromEntries(tensors), metadata };
}

const utf8 = new TextDecoder('utf-8', { fatal: true });

function parseHeader(bytes: Uint8Array): Record<string, unknown> {
  try {
    const header: unknown = JSON.parse(utf8.decode(bytes));
    if (isRecord(header)) return header;
  } catch {}
  throw malformedError('its header is not a JSON object');
}

function decodeValues(name: string, dtype: string, bytes: Uint8Array): TensorData {
  if (dtype === 'I64') {
    return Int32Array.from(new BigInt64Array(new Uint8Array(bytes).buffer), (value) => {
      if (BigInt.asIntN(32, value) !== value) throw malformedError(`"${name}" holds an integer of over 32 bits`);
      return Number(value);
    });
  }
  const aligned = bytes.byteOffset % 4 === 0 ? bytes : new Uint8Array(bytes);
  if (dtype.endsWith('F16')) {
    const halves = new Uint16Array(aligned.buffer, aligned.byteOffset, aligned.length / 2);
    return widenHalves(halves, dtype === 'F16' ? 'float16' : 'bfloat16');
  }
  const type = arrayTypes[dtype === 'F32' ? 'float32' : 'int32'];
  return new type(aligned.buffer as ArrayBuffer, aligned.byteOffset, aligned.length / 4);
}
