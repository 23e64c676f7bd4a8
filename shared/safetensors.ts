import { z } from 'zod';
import { CoveyError } from './errors.js';
import { byName, isRecord } from './records.js';
import { arrayTypes, bytesOf, countOf, type HostTensor, type TensorData, type Tensors } from './tensor.js';

export interface Safetensors {
  tensors: Tensors;
  metadata: Readonly<Record<string, string>>;
}

const LENGTH_BYTES = 8;
const size = z.int().nonnegative();
const entrySchema = z.object({ dtype: z.string(), shape: z.array(size), data_offsets: z.tuple([size, size]) });
const metadataSchema = z.record(z.string(), z.string()).default({});

/** I64 is read because PyTorch stores BatchNorm's counter in it. */
const elementBytes = new Map([
  ['F32', 4],
  ['I32', 4],
  ['I64', 8],
]);

/** Tensors are written in name order, so equal content gives equal bytes. */
export function encodeSafetensors(tensors: Tensors, metadata: Safetensors['metadata'] = {}): Uint8Array {
  const names = Object.keys(tensors).sort(byName);
  let dataBytes = 0;
  const entries = names.map((name) => {
    const { dtype, shape, data } = tensors[name];
    const start = dataBytes;
    dataBytes += data.byteLength;
    return [name, { dtype: dtype === 'float32' ? 'F32' : 'I32', shape, data_offsets: [start, dataBytes] }];
  });
  const header = new TextEncoder().encode(JSON.stringify(Object.fromEntries([['__metadata__', metadata], ...entries])));
  const headerBytes = Math.ceil(header.length / 8) * 8;
  let offset = LENGTH_BYTES + headerBytes;
  const bytes = new Uint8Array(offset + dataBytes);
  new DataView(bytes.buffer).setBigUint64(0, BigInt(headerBytes), true);
  bytes.fill(0x20, LENGTH_BYTES, offset).set(header, LENGTH_BYTES);
  for (const name of names) {
    bytes.set(bytesOf(tensors[name].data), offset);
    offset += tensors[name].data.byteLength;
  }
  return bytes;
}

const malformed = (why: string) => new CoveyError('payload', `not valid safetensors: ${why}`);

/** The tensors are views of `bytes` where alignment allows. */
export function decodeSafetensors(bytes: Uint8Array): Safetensors {
  if (bytes.length < LENGTH_BYTES) throw malformed('it is too short to have a header');
  const dataStart = LENGTH_BYTES + Number(new DataView(bytes.buffer, bytes.byteOffset).getBigUint64(0, true));
  if (dataStart > bytes.length) throw malformed('its header claims more bytes than there are');
  const { __metadata__, ...entries } = parseHeader(bytes.subarray(LENGTH_BYTES, dataStart));
  const metadata = metadataSchema.safeParse(__metadata__);
  if (!metadata.success) throw malformed('its metadata is not a map of strings');

  const layout = Object.entries(entries).map(([name, value]) => {
    const entry = entrySchema.safeParse(value);
    if (!entry.success) throw malformed(`the entry for "${name}" is malformed`);
    const { dtype, shape, data_offsets } = entry.data;
    return { name, dtype, shape, start: dataStart + data_offsets[0], end: dataStart + data_offsets[1] };
  });
  layout.sort((a, b) => a.start - b.start || a.end - b.end);

  let covered = dataStart;
  const tensors = layout.map(({ name, dtype, shape, start, end }): [string, HostTensor] => {
    const width = elementBytes.get(dtype);
    if (!width) throw malformed(`"${name}" has type ${dtype}, and only F32, I32 and I64 can be read`);
    if (start !== covered || end - start !== countOf(shape) * width)
      throw malformed(`the offsets of "${name}" are wrong`);
    if (end > bytes.length) throw malformed(`it ends in the middle of "${name}"`);
    covered = end;
    return [
      name,
      { dtype: dtype === 'F32' ? 'float32' : 'int32', shape, data: view(name, dtype, bytes.subarray(start, end)) },
    ];
  });
  if (covered !== bytes.length) throw malformed('it has bytes that belong to no tensor');
  return { tensors: Object.fromEntries(tensors), metadata: metadata.data };
}

function parseHeader(bytes: Uint8Array): Record<string, unknown> {
  try {
    const header: unknown = JSON.parse(new TextDecoder('utf-8', { fatal: true }).decode(bytes));
    if (isRecord(header)) return header;
  } catch {}
  throw malformed('its header is not a JSON object');
}

function view(name: string, dtype: string, bytes: Uint8Array): TensorData {
  if (dtype === 'I64') {
    return Int32Array.from(new BigInt64Array(new Uint8Array(bytes).buffer), (value) => {
      if (BigInt.asIntN(32, value) !== value) throw malformed(`"${name}" holds an integer of over 32 bits`);
      return Number(value);
    });
  }
  const aligned = bytes.byteOffset % 4 === 0 ? bytes : new Uint8Array(bytes);
  const type = arrayTypes[dtype === 'F32' ? 'float32' : 'int32'];
  return new type(aligned.buffer as ArrayBuffer, aligned.byteOffset, aligned.length / 4);
}
