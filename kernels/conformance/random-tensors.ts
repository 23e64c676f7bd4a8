import { memoizeRecent } from '../../shared/memoize.js';
import { SeededRandom } from '../../shared/random/seeded.js';
import { BITS_PER_VALUE, QUANTIZATION_BLOCK } from '../../shared/tensor/compact.js';
import { toFloat16 } from '../../shared/tensor/float16.js';
import {
  arrayTypes,
  asBytes,
  countBytes,
  countElements,
  float32,
  type HostTensor,
  type MappedTensor,
} from '../../shared/tensor/tensor.js';
import type { ReadMapped } from '../backend.js';
import type { FrozenTensorSpec } from './case.js';

/** Standard normal values, the same for the same key. */
export function randomTensor(shape: readonly number[], ...key: (string | number)[]): HostTensor {
  const random = new SeededRandom(...key);
  return float32(
    new Float32Array(countElements(shape)).map(() => random.normal()),
    shape,
  );
}

/** A frozen tensor of random values. Its file's name describes it, and only `readRandomFile` can read that. */
export function randomFrozenTensor(name: string, spec: FrozenTensorSpec): MappedTensor {
  const tensor = { dtype: 'float32', shape: spec.shape, file: JSON.stringify([name, spec]), offset: 0 } as const;
  if (!spec.encoding) return tensor;
  if (spec.encoding === 'float16' || spec.encoding === 'bfloat16')
    return { ...tensor, encoding: { name: spec.encoding } };
  const scalesOffset = (countElements(spec.shape) * BITS_PER_VALUE[spec.encoding]) / 8;
  return { ...tensor, encoding: { name: spec.encoding, scalesOffset } };
}

const generateFile = memoizeRecent(4, (file: string): Uint8Array => {
  const [name, { shape, encoding }]: [string, FrozenTensorSpec] = JSON.parse(file);
  if (encoding === 'int8' || encoding === 'int4') {
    const random = new SeededRandom(name);
    const count = countElements(shape);
    const bits = BITS_PER_VALUE[encoding];
    const codeWords = (count * bits) / 32;
    const words = new Uint32Array(codeWords + count / QUANTIZATION_BLOCK).map(() => random.uint32());
    const scales = new Float32Array(words.buffer, 4 * codeWords);
    scales.set(scales.map(() => (1 + random.uniform()) / 2 ** (bits - 1)));
    return asBytes(words);
  }
  const { data } = randomTensor(shape, name);
  if (encoding === 'float16') return asBytes(Uint16Array.from(data, toFloat16));
  if (encoding === 'bfloat16') return asBytes(Uint16Array.from(new Uint32Array(data.buffer), (bits) => bits >>> 16));
  return asBytes(data);
});

export const readRandomFile: ReadMapped = async (tensor) => {
  const { dtype, shape, file, offset } = tensor;
  const { buffer } = generateFile(file).slice(offset, offset + countBytes(tensor));
  return { dtype, shape, data: new arrayTypes[dtype](buffer) };
};
