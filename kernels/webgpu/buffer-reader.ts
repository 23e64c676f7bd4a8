import { BITS_PER_VALUE, type CompactEncoding, QUANTIZATION_BLOCK } from '../../shared/tensor/compact.js';
import { countElements, type DType, type HostTensor, type MappedTensor } from '../../shared/tensor/tensor.js';
import type { ReadMapped } from '../backend.js';
import type { GraphNode } from '../graph/ir.js';
import { resolveShape } from '../graph/shape.js';
import { scalarType } from './wgsl.js';

// A compact frozen tensor stays compact on the device. Its buffer holds its codes, and then its scales if it has any, so
// it takes one binding like any other tensor.

const countCodeWords = (count: number, { name }: CompactEncoding) => (count * BITS_PER_VALUE[name]) / 32;

/** The arrays that make up a mapped tensor's buffer, one after another. */
export async function readBufferParts(readMapped: ReadMapped, tensor: MappedTensor): Promise<HostTensor['data'][]> {
  const { file, offset, encoding } = tensor;
  if (!encoding) return [(await readMapped(tensor)).data];
  const readWords = async (start: number, length: number) =>
    (await readMapped({ dtype: 'int32', shape: [length], file, offset: start })).data;
  const count = countElements(tensor.shape);
  const codes = await readWords(offset, countCodeWords(count, encoding));
  if (!('scalesOffset' in encoding)) return [codes];
  return [codes, await readWords(encoding.scalesOffset, count / QUANTIZATION_BLOCK)];
}

/** The WGSL with which a shader reads one buffer. */
export interface BufferReader {
  /** The element at a row-major index. */
  element(index: string): string;
  /** Four elements in one load, from an index that is a multiple of 4. */
  vector(index: string): string;
  /** The binding and its functions. They depend on which readers were used, so call this last. */
  declare(): string;
}

/** The buffer's element type, and the expression of the four values from index `i` on. */
function describeCompactBuffer(name: string, count: number, encoding: CompactEncoding): [string, string] {
  const scale = `bitcast<f32>(${name}[${countCodeWords(count, encoding)}u + i / ${QUANTIZATION_BLOCK}u])`;
  const word = `${name}[i / 4u]`;
  switch (encoding.name) {
    case 'float16':
      return ['vec2u', `vec4f(unpack2x16float(${word}.x), unpack2x16float(${word}.y))`];
    case 'bfloat16':
      return ['vec2u', `bitcast<vec4f>((${word}.xxyy << vec4u(16, 0, 16, 0)) & vec4u(0xffff0000))`];
    case 'int8':
      return ['u32', `(vec4f((vec4u(${word}) >> vec4u(0, 8, 16, 24)) & vec4u(255)) - 128.0) * ${scale}`];
    case 'int4': {
      const codes = `${name}[i / 8u] >> (i / 4u % 2u * 16u)`;
      return ['u32', `(vec4f((vec4u(${codes}) >> vec4u(0, 4, 8, 12)) & vec4u(15)) - 8.0) * ${scale}`];
    }
  }
}

/** Binds a buffer, whose size must be a multiple of 16 bytes. `node` is the node that it holds, if there is one. */
export function createBufferReader(name: string, binding: number, dtype: DType, node?: GraphNode): BufferReader {
  const type = scalarType(dtype);
  const encoding = node?.op.kind === 'mapped' ? node.op.encoding : undefined;
  const [vectorType, vector] =
    node && encoding
      ? describeCompactBuffer(name, countElements(resolveShape(node.shape, {})), encoding)
      : [`vec4<${type}>`, `${name}[i / 4u]`];
  let isReadByVector = encoding !== undefined;
  const bind = (elementType: string) =>
    `@group(0) @binding(${binding}) var<storage, read> ${name}: array<${elementType}>;`;
  return {
    element: (index) => `${name}Element(${index})`,
    vector(index) {
      isReadByVector = true;
      return `${name}Vector(${index})`;
    },
    declare() {
      if (!isReadByVector) return `${bind(type)}\nfn ${name}Element(i: u32) -> ${type} { return ${name}[i]; }`;
      return `${bind(vectorType)}
fn ${name}Vector(i: u32) -> vec4<${type}> { return ${vector}; }
fn ${name}Element(i: u32) -> ${type} { return ${name}Vector(i)[i % 4u]; }`;
    },
  };
}
