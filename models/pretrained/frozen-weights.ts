import type { Tensor } from '../../kernels/graph/tensor.js';
import { pickBy } from '../../shared/objects.js';
import type { MappedTensor } from '../../shared/tensor/tensor.js';
import { type Layer, Pass } from '../nn/layer.js';
import type { Stage } from '../nn/stages.js';

/** The tensors that never train, and where the checkpoint's file has each. */
export interface FrozenWeights {
  readonly names: ReadonlySet<string>;
  locate(name: string): MappedTensor;
}

/** Reads frozen tensors from the checkpoint's file, and all others as the pass that it wraps does. */
class CheckpointPass extends Pass {
  /** `modulePath` counts from the network's root, whereas `prefix` may start with where a method has put the network. */
  constructor(
    private readonly inner: Pass,
    private readonly frozen: FrozenWeights,
    private readonly modulePath = '',
  ) {
    super(inner.trace, inner.seed, inner.prefix);
  }

  override within(name: string): Pass {
    return new CheckpointPass(this.inner.within(name), this.frozen, `${this.modulePath}${name}.`);
  }

  override get(name: string): Tensor {
    if (!this.frozen.names.has(this.modulePath + name)) return this.inner.get(name);
    const tensor = this.frozen.locate(this.modulePath + name);
    return this.trace.node({ kind: 'mapped', file: tensor.file, offset: tensor.offset }, [], tensor);
  }

  override isFrozen(name: string): boolean {
    return this.frozen.names.has(this.modulePath + name) || this.inner.isFrozen(name);
  }
}

/**
 * The same layer with its frozen tensors built in. They are then no part of its `tensors`, so no method loads, averages or
 * sends them. A layer with nothing left to train runs as in inference, without dropout.
 */
export function withFrozenWeights<L extends Layer | Stage>(layer: L, frozen: FrozenWeights): L {
  const tensors = pickBy(layer.tensors, (_, name) => !frozen.names.has(name));
  const isFixed = Object.keys(tensors).length === 0 && Object.keys(layer.tensors).length > 0;
  return {
    ...layer,
    tensors,
    forward: (x: Tensor, pass: Pass, input = x) =>
      layer.forward(
        x,
        new CheckpointPass(isFixed ? new Pass(pass.trace, undefined, pass.prefix) : pass, frozen),
        input,
      ),
  };
}
