import { concat } from '../../../kernels/graph/functions.js';
import { requireFixedDim } from '../../../kernels/graph/shape.js';
import type { Tensor } from '../../../kernels/graph/tensor.js';
import type { Traced } from '../../../kernels/graph/trace.js';
import { range } from '../../../shared/math.js';
import { float32Rows, int32Rows } from '../../../shared/tensor/rows.js';
import type { AttentionFn } from '../../language/attention.js';
import type { Decoder } from '../../language/decoder.js';
import { attention } from '../../nn/attention.js';
import type { Pass } from '../../nn/layer.js';

/** What is subtracted from a hidden key's score. It is finite, so that a row with no visible key gives no NaN. */
const MASK_PENALTY = 1e9;

/** Attention to the keys that `mask` [batch, queries or 1, keys] marks. The queries are already scaled. */
function maskedAttention(queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor): Tensor {
  const bias = mask.trace.constant(0).where(mask.reshape(mask.shape.toSpliced(1, 0, 1)), -MASK_PENALTY);
  return attention(queries, keys, values, { bias });
}

/**
 * Pads or cuts prompts on the left to `length` tokens, so that they all end at the same position. `visible` is 0 on
 * padding.
 */
export function padLeft(prompts: readonly (readonly number[])[], length: number) {
  const rows = prompts.map((tokens) => range(length).map((i) => tokens[tokens.length - length + i]));
  return {
    tokens: int32Rows(rows.map((row) => row.map((token) => token ?? 0))),
    visible: float32Rows(rows.map((row) => row.map((token) => Number(token !== undefined)))),
  };
}

/** The names in a cache of one layer's keys and values for cross-attention. */
export const crossAttentionNames = (layer: number) => [`memory.keys.${layer}`, `memory.values.${layer}`] as const;

/**
 * A decoder with a key-value cache, inside one traced step. The cache consists of the step's own tensors, so gradients
 * flow through it, and it can be one step's output and the next step's input.
 *
 * The cache has each layer's keys and values [batch, heads, time, width], and the mask `visible` [batch, time]. If it
 * has the same entries under `memory.`, every layer also cross-attends to those.
 */
export class DecoderState {
  constructor(
    readonly decoder: Decoder,
    readonly pass: Pass,
    public cache: Traced = {},
  ) {}

  /**
   * Feeds `vectors` [batch, time, width] to the decoder, adds them to the cache, and returns their hidden states. A
   * vector that is not `visible` is never attended to, and takes up no position.
   */
  append(vectors: Tensor, visible: Tensor): Tensor {
    const [batch, time] = visible.shape;
    const queryPositions = this.#positions(time).reshape([time, 1]);
    const keyPositions = this.#positions(time);
    const mask = queryPositions
      .add(1)
      .greater(keyPositions)
      .mul(visible.reshape([batch, 1, time]));
    const { states, extended } = this.#forward(vectors, mask, mask.sum({ axis: 2 }).sub(visible));
    this.cache = { ...this.cache, ...extended, visible: this.#appendToCache('visible', visible, 1) };
    return states;
  }

  /**
   * The hidden states of alternative continuations [batch, branches, time, width], such as beams. Each sees the cache
   * and itself, but no other branch. The cache does not change.
   */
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

  /** `mask` says which of the new vectors see each other, and `offsets` are their positions after the cached ones. */
  #forward(vectors: Tensor, mask: Tensor, offsets: Tensor) {
    const [batch, time] = vectors.shape;
    const { cache } = this;
    const extended: Record<string, Tensor> = {};
    const pastMask = cache.visible?.reshape([batch, 1, -1]);
    const fullMask = pastMask ? concat([pastMask.broadcastTo([batch, time, pastMask.shape[2]]), mask], 2) : mask;
    const attend: AttentionFn = (layer, queries, newKeys, newValues) => {
      const newEntries = [newKeys, newValues];
      const [keys, values] = [`keys.${layer}`, `values.${layer}`].map((name, i) => {
        extended[name] = this.#appendToCache(name, newEntries[i], 2);
        return extended[name];
      });
      const selfAttention = maskedAttention(queries, keys, values, fullMask);
      const [memoryKeys, memoryValues] = crossAttentionNames(layer).map((name) => cache[name]);
      if (!memoryKeys) return selfAttention;
      const memoryMask = cache['memory.visible'].reshape([batch, 1, -1]);
      return selfAttention.add(maskedAttention(queries, memoryKeys, memoryValues, memoryMask));
    };
    const positions = (pastMask ? offsets.add(pastMask.sum({ axis: 2 })) : offsets).cast('int32');
    return { extended, states: this.decoder.states(vectors, positions, attend, this.pass).reshape(vectors.shape) };
  }
}

/**
 * Latent reasoning: decoder steps that emit no token. Each takes the previous hidden state as its input, starting from
 * `initialState` [batch, width]. `active` [batch, steps] masks the steps that a row does not take. `feed` may transform
 * a state before it is fed back. Returns every step's state.
 */
export function runLatentSteps(
  decoderState: DecoderState,
  initialState: Tensor,
  active: Tensor,
  feed = (state: Tensor, _step: number) => state,
): Tensor[] {
  let state = initialState;
  return range(requireFixedDim(active.shape[1], 'The number of latent steps')).map((step) => {
    const input = feed(state, step).reshape(initialState.shape.toSpliced(1, 0, 1));
    state = decoderState.append(input, active.slice(1, step, step + 1)).reshape(initialState.shape);
    return state;
  });
}
