import type { MappedTensor } from '../shared/tensor/tensor.js';
import type { Graph, OpOf } from './graph/ir.js';
import { resolveShape } from './graph/shape.js';

/** The tensors that a graph reads from files, by their op. */
export function findMappedTensors({ nodes }: Graph): Map<OpOf<'mapped'>, MappedTensor> {
  return new Map(
    nodes.flatMap(({ op, dtype, shape }) =>
      op.kind === 'mapped' ? [[op, { dtype, shape: resolveShape(shape, {}), file: op.file, offset: op.offset }]] : [],
    ),
  );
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
