// Attention's operands as rows of one head each, which kernels hold as vectors of four.

import { range } from '../../../shared/math.js';
import type { GraphNode } from '../../graph/ir.js';
import { type Dim, requireFixedDim } from '../../graph/shape.js';
import { type ElementReader, u32 } from '../wgsl.js';

export interface AttentionShape {
  readonly batch: Dim;
  readonly queries: Dim;
  readonly keys: Dim;
  readonly keyValueHeads: number;
  /** How many query heads share a key-value head. */
  readonly groupSize: number;
  readonly width: number;
}

export function describeAttention([queries, keys]: readonly GraphNode[]): AttentionShape {
  const [heads, keyValueHeads, width] = [queries.shape[2], keys.shape[2], keys.shape[3]].map((dim) =>
    requireFixedDim(dim, 'An axis of heads'),
  );
  const [batch, time] = queries.shape;
  return { batch, queries: time, keys: keys.shape[1], keyValueHeads, groupSize: heads / keyValueHeads, width };
}

/** The score of a key that a query does not see. It is finite, so that no NaN can arise. */
export const HIDDEN_SCORE = '-1e30f';

/**
 * Declares `queryRow` and `keyRow`, which give a row's number in its tensor. `head` is a key-value head, and the queries of
 * all heads that share it are counted together: query `n` is at time `n / groupSize`.
 */
export const declareRowNumbers = ({ queries, keys, keyValueHeads, groupSize }: AttentionShape) => `
fn queryRow(batch: u32, head: u32, n: u32) -> u32 {
  return ((batch * ${u32(queries)} + n / ${groupSize}u) * ${keyValueHeads}u + head) * ${groupSize}u + n % ${groupSize}u;
}
fn keyRow(batch: u32, head: u32, n: u32) -> u32 { return (batch * ${u32(keys)} + n) * ${keyValueHeads}u + head; }`;

/** Declares `name(row, vector)`, which gives zeros past the row's end. */
export function declareRowLoad(name: string, read: ElementReader, width: number): string {
  const start = `row * ${width}u`;
  const element = (offset: number) => {
    const column = `vector * 4u + ${offset}u`;
    return `select(0.0, ${read(`${start} + min(${column}, ${width - 1}u)`)}, ${column} < ${width}u)`;
  };
  const value =
    read.vector && width % 4 === 0
      ? `select(vec4f(), ${read.vector(`${start} + min(vector * 4u, ${width - 4}u)`)}, vector * 4u < ${width}u)`
      : `vec4f(${range(4).map(element)})`;
  return `\nfn ${name}(row: u32, vector: u32) -> vec4f { return ${value}; }`;
}

/** Declares `name(row, vector, value)`, which passes the values that lie within the row to `put`. */
export const declareRowStore = (name: string, put: string, width: number) => `
fn ${name}(row: u32, vector: u32, value: vec4f) {
  for (var column = vector * 4u; column < min(vector * 4u + 4u, ${width}u); column++) {
    ${put}(row * ${width}u + column, value[column % 4u]);
  }
}`;

/**
 * One step of an online softmax (Milakov and Gimelshein, 2018). From `score` it updates `largest` and `sum`, and sets the
 * key's `weight` and the `decay` of all that was summed before.
 */
export const ONLINE_SOFTMAX_STEP = `
    let newLargest = max(largest, score);
    let decay = exp(largest - newLargest);
    let weight = exp(score - newLargest);
    largest = newLargest;
    sum = sum * decay + weight;`;

export const ONLINE_SOFTMAX_START = `var largest = ${HIDDEN_SCORE};\n  var sum = 0.0;`;
