import { BITS_PER_VALUE, dequantize, QUANTIZATION_BLOCK, widenHalves } from '../shared/tensor/compact.js';
import { asBytes, countElements, type HostTensor, type MappedTensor, withData } from '../shared/tensor/tensor.js';
import type { ReadMapped } from './backend.js';
import type { Graph, OpOf } from './graph/ir.js';
import { resolveShape } from './graph/shape.js';

/** The tensors that a graph reads from files, by their op. */
export function findMappedTensors({ nodes }: Graph): Map<OpOf<'mapped'>, MappedTensor> {
  return new Map(
    nodes.flatMap(({ op, dtype, shape }) =>
      op.kind === 'mapped'
        ? [[op, { dtype, shape: resolveShape(shape, {}), file: op.file, offset: op.offset, encoding: op.encoding }]]
        : [],
    ),
  );
}

/** Reads a mapped tensor as plain values, whatever its encoding. */
export async function readExpanded(readMapped: ReadMapped, tensor: MappedTensor): Promise<HostTensor> {
  const { file, offset, encoding } = tensor;
  if (!encoding) return readMapped(tensor);
  const count = countElements(tensor.shape);
  const wordCount = (count * BITS_PER_VALUE[encoding.name]) / 32;
  const bytes = asBytes((await readMapped({ dtype: 'int32', shape: [wordCount], file, offset })).data);
  if (!('scalesOffset' in encoding))
    return withData(tensor, widenHalves(new Uint16Array(bytes.buffer, bytes.byteOffset, count), encoding.name));
  const shape = [count / QUANTIZATION_BLOCK];
  const scales = await readMapped({ dtype: 'float32', shape, file, offset: encoding.scalesOffset });
  return withData(tensor, dequantize({ codes: bytes, scales: scales.data as Float32Array }, encoding.name));
}

/** A reference-counted copy of each mapped tensor, for back ends that cannot map a file. */
export class MappedTensorCache<Copy> {
  readonly #copies = new Map<string, { copy: Copy; users: number }>();

  constructor(
    private readonly make: (tensor: MappedTensor) => Promise<Copy>,
    private readonly free: (copy: Copy) => void = () => {},
  ) {}

  async acquire(graph: Graph): Promise<{ copies: Map<OpOf<'mapped'>, Copy>; release(): void }> {
    const copies = new Map<OpOf<'mapped'>, Copy>();
    const keys: string[] = [];
    const release = () => {
      for (const key of keys.splice(0)) {
        const entry = this.#copies.get(key);
        if (!entry || --entry.users > 0) continue;
        this.#copies.delete(key);
        this.free(entry.copy);
      }
    };
    try {
      for (const [op, tensor] of findMappedTensors(graph)) {
        const key = JSON.stringify(tensor);
        const entry = this.#copies.get(key) ?? { copy: await this.make(tensor), users: 0 };
        entry.users++;
        this.#copies.set(key, entry);
        keys.push(key);
        copies.set(op, entry.copy);
      }
    } catch (error) {
      release();
      throw error;
    }
    return { copies, release };
  }
}
