import { concat } from '../../../kernels/graph/functions.js';
import { requireFixedDim } from '../../../kernels/graph/shape.js';
import type { Tensor } from '../../../kernels/graph/tensor.js';
import type { Traced } from '../../../kernels/graph/trace.js';
import { range } from '../../../shared/math.js';
import { float32Rows, int32Rows } from '../../../shared/tensor/rows.js';
import type { AttentionFn } from '../../language/attention.js';
import type { Decoder } from '../../language/decoder.js';
import type { Pass } from '../../nn/layer.js';

/** Finite, so that no NaN can arise. */
const MASK_PENALTY = 1e9;

/** `mask` is [batch, queries or 1, keys]. */
function attention(queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor): Tensor {
  const bias = mask
    .sub(1)
    .mul(MASK_PENALTY)
    .reshape(mask.shape.toSpliced(1, 0, 1));
  return queries.matmul(keys, { transposeB: true }).add(bias).softmax().matmul(values);
}

/** Prompts padded on the left to one `length`, so that all end together. */
export function padLeft(prompts: readonly (readonly number[])[], length: number) {
  const rows = prompts.map((tokens) => range(length).map((i) => tokens[tokens.length - length + i]));
  return {
    tokens: int32Rows(rows.map((row) => row.map((token) => token ?? 0))),
    visible: float32Rows(rows.map((row) => row.map((token) => Number(token !== undefined)))),
  };
}

export const crossAttentionNames = (layer: number) => [`memory.keys.${layer}`, `memory.values.${layer}`] as const;

/**
 * A decoder partway through a batch of texts, within a step. Its cache is made of the step's own tensors, so gradients flow
 * through it, and it can be an output of one step and an input of the next.
 *
 * The cache has each layer's keys and values [batch, heads, time, width], and which of them are `visible` [batch, time].
 * If it also has a `memory.` of the same kind, every layer attends to that as well.
 */
export class DecoderState {
  constructor(
    readonly decoder: Decoder,
    readonly pass: Pass,
    public cache: Traced = {},
  ) {}

  /** Takes in `vectors` [batch, time, width] and gives their states. Those that are not `visible` go unseen, and take no position. */
  append(vectors: Tensor, visible: Tensor): Tensor {
    const [batch, time] = visible.shape;
    const queryPositions = this.#positions(time).reshape([time, 1]);
    const keyPositions = this.#positions(time);
    const mask = queryPositions
      .add(1)
      .greater(keyPositions)
      .mul(visible.reshape([batch, 1, time]));
    const { states, grown } = this.#forward(vectors, mask, mask.sum({ axis: 2 }).sub(visible));
    this.cache = { ...this.cache, ...grown, visible: this.#appendToCache('visible', visible, 1) };
    return states;
  }

  /** The states of `vectors` [batch, branches, time, width], each branch following the cache on its own. The stream stays as it is. */
  branch(vectors: Tensor): Tensor {
    const [batch, branches, time, width] = vectors.shape;
    const [branchIds, stepIds] = [this.#positions(branches).reshape([branches, 1]), this.#positions(time)].map(
      (indices) => indices.broadcastTo([branches, time]).reshape([-1]),
    );
    const mask = branchIds
      .reshape([-1, 1])
      .equal(branchIds)
      .mul(stepIds.reshape([-1, 1]).add(1).greater(stepIds));
    const flat = vectors.reshape([batch, -1, width]);
    return this.#forward(flat, mask.broadcastTo([batch, ...mask.shape]), stepIds).states.reshape(vectors.shape);
  }

  #positions(length: Tensor['shape'][number]): Tensor {
    return this.pass.trace.iota(length).cast('float32');
  }

  #appendToCache(name: string, newEntries: Tensor, axis: number): Tensor {
    return name in this.cache ? concat([this.cache[name], newEntries], axis) : newEntries;
  }

  #forward(vectors: Tensor, mask: Tensor, offsets: Tensor) {
    const [batch, time] = vectors.shape;
    const { cache } = this;
    const grown: Record<string, Tensor> = {};
    const pastMask = cache.visible?.reshape([batch, 1, -1]);
    const fullMask = pastMask ? concat([pastMask.broadcastTo([batch, time, pastMask.shape[2]]), mask], 2) : mask;
    const attend: AttentionFn = (layer, queries, ...newEntries) => {
      const [keys, values] = [`keys.${layer}`, `values.${layer}`].map((name, i) => {
        grown[name] = this.#appendToCache(name, newEntries[i], 2);
        return grown[name];
      });
      const selfAttention = attention(queries, keys, values, fullMask);
      const memory = crossAttentionNames(layer).map((name) => cache[name]);
      return memory[0]
        ? selfAttention.add(attention(queries, memory[0], memory[1], cache['memory.visible'].reshape([batch, 1, -1])))
        : selfAttention;
    };
    const positions = (pastMask ? offsets.add(pastMask.sum({ axis: 2 })) : offsets).cast('int32');
    return { grown, states: this.decoder.states(vectors, positions, attend, this.pass).reshape(vectors.shape) };
  }
}

/**
 * Silent steps: each takes the state that the one before it gave, starting from `initialState` [batch, width]. `active` [batch, steps]
 * says which of them each row takes. Gives the state of each. With `feed`, a step takes what that makes of the state.
 */
export function runLatentSteps(
  decoderState: DecoderState,
  initialState: Tensor,
  active: Tensor,
  feed = (state: Tensor, _step: number) => state,
): Tensor[] {
  let state = initialState;
  return range(requireFixedDim(active.shape[1], 'The number of silent steps')).map((step) => {
    const input = feed(state, step).reshape(initialState.shape.toSpliced(1, 0, 1));
    state = decoderState.append(input, active.slice(1, step, step + 1)).reshape(initialState.shape);
    return state;
  });
}
