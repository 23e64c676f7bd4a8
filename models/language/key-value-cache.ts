import type { Workspace } from '../../kernels/engine.js';
import { swapHeadsAndTime } from '../../kernels/graph/attention.js';
import { attendToDenseCache, attendToIndexedCache } from '../../kernels/graph/cached-attention.js';
import { multiplyDims, type Shape, type Sizes, symbolic } from '../../kernels/graph/shape.js';
import type { InputTypes, Traced } from '../../kernels/graph/trace.js';
import { range } from '../../shared/math.js';
import { int32, type Tensors } from '../../shared/tensor/tensor.js';
import type { Architecture } from './architecture.js';
import type { AttentionFn } from './attention.js';
import { padRows, ROWS } from './packing.js';

/** The keys and values of a batch of sequences, on the device. Each step uses as many slots as its longest row has inputs. */
export interface KeyValueCache {
  /** The inputs that a step needs for the cache. */
  readonly inputTypes: InputTypes;
  /** In a traced step: attends to the cache, and adds the new keys and values to it. */
  attend(inputs: Traced): AttentionFn;
  reset(rows: number, slots: number, maxRows: number): Promise<void>;
  select(rows: readonly number[]): Promise<void>;
  /** Makes room for `counts[row]` more tokens in each row, from slot `slot` on, and gives the step's inputs. */
  extend(counts: readonly number[], slot: number): Promise<Tensors>;
}

const SLOTS = symbolic('slots');
const CAPACITY = symbolic('capacity');

const cacheNames = (layer: number) => [`cache.${layer}.keys`, `cache.${layer}.values`] as const;

const listCacheNames = ({ layers }: Architecture) => range(layers).flatMap(cacheNames);

function allocate(workspace: Workspace, architecture: Architecture, shape: Shape, sizes: Sizes): Promise<void> {
  const types = listCacheNames(architecture).map((name) => [name, { dtype: 'float32', shape }] as const);
  return workspace.allocate(Object.fromEntries(types), sizes);
}

/** Each row has slots of its own, which plain matrix products can read. A row that branches is copied. */
export function createDenseCache(workspace: Workspace, architecture: Architecture): KeyValueCache {
  /** Each row's number of tokens, and its part of the input `filled`. */
  let rows: { length: number; filled: number[] }[] = [];
  let slots = 0;
  return {
    inputTypes: { filled: { dtype: 'int32', shape: [ROWS, SLOTS] }, start: { dtype: 'int32', shape: [] } },
    attend:
      ({ filled, start }) =>
      (layer, queries, keys, values, window) => {
        const { trace } = start;
        const [keyCache, valueCache] = cacheNames(layer);
        trace.splice(keyCache, start, keys);
        trace.splice(valueCache, start, values);
        const cache = { keys: trace.variable(keyCache), values: trace.variable(valueCache), filled };
        return attendToDenseCache(queries, keys, values, cache, window);
      },
    reset(rowCount, slotCount) {
      rows = range(rowCount).map(() => ({ length: 0, filled: [] }));
      slots = slotCount;
      const { keyValueHeads, headWidth } = architecture;
      return allocate(workspace, architecture, [ROWS, keyValueHeads, SLOTS, headWidth], { rows: rowCount, slots });
    },
    async select(selected) {
      await workspace.selectRows(listCacheNames(architecture), selected);
      rows = selected.map((row) => rows[row]);
    },
    async extend(counts, slot) {
      const filled = int32(
        ...padRows(
          rows.map((row) => row.filled),
          { atLeast: slots },
        ),
      );
      const time = Math.max(...counts);
      rows = rows.map(({ length, filled: old }, i) => ({
        length: length + counts[i],
        filled: [...old, ...range(time).map((t) => (t < counts[i] ? length + t + 1 : 0))],
      }));
      return { filled, start: int32([slot], []) };
    },
  };
}

/**
 * Every token is appended to one table, and a row is the list of its tokens' entries. So selecting rows changes nothing on the
 * device, and rows store their common prefix once. Entries are not reused before the next reset.
 */
export function createIndexedCache(workspace: Workspace, architecture: Architecture): KeyValueCache {
  const entryWidth = architecture.keyValueHeads * architecture.headWidth;
  let rows: number[][] = [];
  let slots = 0;
  /** The table has this many times `slots` entries. */
  let capacity = 0;
  let usedEntries = 0;
  return {
    inputTypes: {
      entries: { dtype: 'int32', shape: [ROWS, SLOTS] },
      lengths: { dtype: 'int32', shape: [ROWS] },
      start: { dtype: 'int32', shape: [] },
      /** Only its length is used: a step learns the size of a variable from its inputs. */
      capacity: { dtype: 'int32', shape: [CAPACITY] },
    },
    attend:
      ({ entries, lengths, start }) =>
      (layer, queries, keys, values, window) => {
        const { trace } = start;
        const [keyCache, valueCache] = cacheNames(layer);
        trace.splice(keyCache, start, swapHeadsAndTime(keys).reshape([-1, entryWidth]));
        trace.splice(valueCache, start, swapHeadsAndTime(values).reshape([-1, entryWidth]));
        const cache = { keys: trace.variable(keyCache), values: trace.variable(valueCache), entries, lengths };
        return attendToIndexedCache(queries, keys, values, cache, window?.size);
      },
    reset(rowCount, slotCount, maxRows) {
      rows = range(rowCount).map(() => []);
      slots = slotCount;
      capacity = Math.max(rowCount, maxRows);
      usedEntries = 0;
      return allocate(workspace, architecture, [multiplyDims([CAPACITY, SLOTS]), entryWidth], { capacity, slots });
    },
    async select(selected) {
      rows = selected.map((row) => rows[row]);
    },
    async extend(counts, slot) {
      const time = Math.max(...counts);
      const start = usedEntries;
      if (start + rows.length * time > capacity * slots) {
        // The table grows by copies of its own entries, enough for the present rows to use all their slots.
        const oldEntries = capacity * slots;
        capacity = Math.ceil((start + rows.length * (slots - slot)) / slots);
        const sources = range(capacity * slots).map((entry) => entry % oldEntries);
        await workspace.selectRows(listCacheNames(architecture), sources);
      }
      const inputs = {
        entries: int32(...padRows(rows, { atLeast: slots })),
        lengths: int32(rows.map(({ length }) => length)),
        start: int32([start], []),
        capacity: int32(new Int32Array(capacity)),
      };
      rows = rows.map((row, i) => [...row, ...range(counts[i]).map((t) => start + i * time + t)]);
      usedEntries += rows.length * time;
      return inputs;
    },
  };
}
