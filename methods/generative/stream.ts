import { concat } from '../../kernels/graph/functions.js';
import { fixed } from '../../kernels/graph/shape.js';
import type { Tensor } from '../../kernels/graph/tensor.js';
import type { Traced } from '../../kernels/graph/trace.js';
import type { Attend } from '../../models/language/attention.js';
import type { Decoder } from '../../models/language/decoder.js';
import type { Pass } from '../../models/layer.js';
import { range } from '../../shared/records.js';
import { float32Rows, int32Rows } from '../../shared/tensor-rows.js';

/** Finite, so that no NaN can arise. */
const HIDDEN = 1e9;

/** `sees` is [batch, queries or 1, keys]. */
function attention(queries: Tensor, keys: Tensor, values: Tensor, sees: Tensor): Tensor {
  const bias = sees
    .sub(1)
    .mul(HIDDEN)
    .reshape(sees.shape.toSpliced(1, 0, 1));
  return queries.matmul(keys, { transposeB: true }).add(bias).softmax().matmul(values);
}

/** Prompts padded on the left to one `length`, so that all end together. */
export function paddedLeft(prompts: readonly (readonly number[])[], length: number) {
  const rows = prompts.map((tokens) => range(length).map((i) => tokens[tokens.length - length + i]));
  return {
    tokens: int32Rows(rows.map((row) => row.map((token) => token ?? 0))),
    visible: float32Rows(rows.map((row) => row.map((token) => Number(token !== undefined)))),
  };
}

export const memoryNames = (layer: number) => [`memory.keys.${layer}`, `memory.values.${layer}`] as const;

/**
 * A decoder partway through a batch of texts, within a step. Its cache is made of the step's own tensors, so gradients flow
 * through it, and it can be an output of one step and an input of the next.
 *
 * The cache has each layer's keys and values [batch, heads, time, width], and which of them are `visible` [batch, time].
 * If it also has a `memory.` of the same kind, every layer attends to that as well.
 */
export class Stream {
  constructor(
    readonly decoder: Decoder,
    readonly pass: Pass,
    public cache: Traced = {},
  ) {}

  /** Takes in `vectors` [batch, time, width] and gives their states. Those that are not `visible` go unseen, and take no position. */
  append(vectors: Tensor, visible: Tensor): Tensor {
    const [batch, time] = visible.shape;
    const later = this.#places(time).reshape([time, 1]);
    const earlier = this.#places(time);
    const sees = later
      .add(1)
      .greater(earlier)
      .mul(visible.reshape([batch, 1, time]));
    const { states, grown } = this.#run(vectors, sees, sees.sum({ axis: 2 }).sub(visible));
    this.cache = { ...this.cache, ...grown, visible: this.#after('visible', visible, 1) };
    return states;
  }

  /** The states of `vectors` [batch, branches, time, width], each branch following the cache on its own. The stream stays as it is. */
  branch(vectors: Tensor): Tensor {
    const [batch, branches, time, width] = vectors.shape;
    const [which, when] = [this.#places(branches).reshape([branches, 1]), this.#places(time)].map((each) =>
      each.broadcastTo([branches, time]).reshape([-1]),
    );
    const sees = which
      .reshape([-1, 1])
      .equal(which)
      .mul(when.reshape([-1, 1]).add(1).greater(when));
    const flat = vectors.reshape([batch, -1, width]);
    return this.#run(flat, sees.broadcastTo([batch, ...sees.shape]), when).states.reshape(vectors.shape);
  }

  #places(length: Tensor['shape'][number]): Tensor {
    return this.pass.trace.iota(length).cast('float32');
  }

  #after(name: string, fresh: Tensor, axis: number): Tensor {
    return name in this.cache ? concat([this.cache[name], fresh], axis) : fresh;
  }

  #run(vectors: Tensor, sees: Tensor, offsets: Tensor) {
    const [batch, time] = vectors.shape;
    const { cache } = this;
    const grown: Record<string, Tensor> = {};
    const past = cache.visible?.reshape([batch, 1, -1]);
    const seen = past ? concat([past.broadcastTo([batch, time, past.shape[2]]), sees], 2) : sees;
    const attend: Attend = (layer, queries, ...fresh) => {
      const [keys, values] = [`keys.${layer}`, `values.${layer}`].map((name, i) => {
        grown[name] = this.#after(name, fresh[i], 2);
        return grown[name];
      });
      const own = attention(queries, keys, values, seen);
      const memory = memoryNames(layer).map((name) => cache[name]);
      return memory[0]
        ? own.add(attention(queries, memory[0], memory[1], cache['memory.visible'].reshape([batch, 1, -1])))
        : own;
    };
    const positions = (past ? offsets.add(past.sum({ axis: 2 })) : offsets).cast('int32');
    return { grown, states: this.decoder.states(vectors, positions, attend, this.pass).reshape(vectors.shape) };
  }
}

/**
 * Silent steps: each takes the state that the one before it gave, starting from `first` [batch, width]. `active` [batch, steps]
 * says which of them each row takes. Gives the state of each. With `feed`, a step takes what that makes of the state.
 */
export function latentLoop(
  stream: Stream,
  first: Tensor,
  active: Tensor,
  feed = (state: Tensor, _step: number) => state,
): Tensor[] {
  let state = first;
  return range(fixed(active.shape[1], 'The number of silent steps')).map((step) => {
    const input = feed(state, step).reshape(first.shape.toSpliced(1, 0, 1));
    state = stream.append(input, active.slice(1, step, step + 1)).reshape(first.shape);
    return state;
  });
}
