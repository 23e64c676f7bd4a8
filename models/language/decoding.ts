import type { Step, Workspace } from '../../kernels/engine.js';
import { symbolic } from '../../kernels/graph/shape.js';
import { range } from '../../shared/math.js';
import { float32, type HostTensor, int32 } from '../../shared/tensor/tensor.js';
import { Pass } from '../nn/layer.js';
import { cachedAttention, cacheNames } from './attention.js';
import type { Decoder } from './decoder.js';
import { ROWS, TIME } from './packing.js';

/** A token id, or a vector that takes the place of a token's embedding. */
export type DecodeInput = number | Float32Array;

/**
 * What follows each row's last input: the next token's log-probabilities, their entropy in nats, and the last-layer
 * state.
 */
export type DecodeOutput = Readonly<Record<'logProbs' | 'entropy' | 'states', HostTensor>>;

const SLOTS = symbolic('slots');

const decodeInputTypes = (width: number) =>
  ({
    /** -1 where there is a vector, or padding. */
    tokens: { dtype: 'int32', shape: [ROWS, TIME] },
    vectors: { dtype: 'float32', shape: [ROWS, TIME, width] },
    positions: { dtype: 'int32', shape: [ROWS, TIME] },
    filled: { dtype: 'int32', shape: [ROWS, SLOTS] },
    last: { dtype: 'int32', shape: [ROWS] },
    start: { dtype: 'int32', shape: [] },
    temperature: { dtype: 'float32', shape: [] },
  }) as const;

/**
 * Incremental decoding of a batch of sequences, with a key-value cache on the device. One compiled step serves prompts
 * and single tokens, and any number of rows. Samplers and searches are written on top of it.
 */
export class Decoding {
  readonly #cacheNames: string[];
  #step: Step<ReturnType<typeof decodeInputTypes>, keyof DecodeOutput> | undefined;
  /** Each row's number of inputs, and for each cache slot used so far, its input's position plus 1, or 0 if padding. */
  #rows: { length: number; filled: number[] }[] = [];
  #slots = 0;

  constructor(
    private readonly workspace: Workspace,
    private readonly decoder: Decoder,
  ) {
    this.#cacheNames = range(decoder.architecture.layers).flatMap(cacheNames);
  }

  /** Empties the cache and sets its size. Each `feed` then uses as many slots as its longest row has inputs. */
  async reset(rows: number, slots: number): Promise<void> {
    const { keyValueHeads, headWidth } = this.decoder.architecture;
    const type = { dtype: 'float32', shape: [ROWS, keyValueHeads, SLOTS, headWidth] } as const;
    await this.workspace.allocate(Object.fromEntries(this.#cacheNames.map((name) => [name, type])), { rows, slots });
    this.#rows = range(rows).map(() => ({ length: 0, filled: [] }));
    this.#slots = slots;
  }

  /** Copies, reorders or drops rows: row i becomes what row `rows[i]` was. */
  async select(rows: readonly number[]): Promise<void> {
    if (rows.length === this.#rows.length && rows.every((row, i) => row === i)) return;
    await this.workspace.selectRows(this.#cacheNames, rows);
    this.#rows = rows.map((row) => this.#rows[row]);
  }

  /** Appends inputs to every row, at least one to each, and runs the model on them. */
  async feed(inputs: readonly (readonly DecodeInput[])[], temperature = 1): Promise<DecodeOutput> {
    const { width, context } = this.decoder.architecture;
    const rows = this.#rows.length;
    const time = Math.max(...inputs.map(({ length }) => length));
    const start = this.#rows[0].filled.length;
    if (inputs.length !== rows || inputs.some(({ length }) => length === 0))
      throw new RangeError('Every row needs at least one input');
    if (start + time > this.#slots) throw new RangeError(`The cache has only ${this.#slots} slots`);
    if (inputs.some(({ length }, row) => this.#rows[row].length + length > context))
      throw new RangeError(`A row would pass the model's context of ${context} tokens`);

    const tokens = new Int32Array(rows * time);
    const positions = new Int32Array(rows * time);
    const vectors = new Float32Array(rows * time * width);
    const filled = new Int32Array(rows * this.#slots);
    this.#rows = this.#rows.map((row, i) => {
      filled.set(row.filled, i * this.#slots);
      const newSlots = range(time).map((t) => {
        const input = inputs[i].at(t);
        const index = i * time + t;
        tokens[index] = typeof input === 'number' ? input : -1;
        if (typeof input === 'object') vectors.set(input, index * width);
        positions[index] = input === undefined ? 0 : row.length + t;
        return input === undefined ? 0 : positions[index] + 1;
      });
      return { length: row.length + inputs[i].length, filled: [...row.filled, ...newSlots] };
    });
    this.#step ??= this.#traceStep();
    return this.#step({
      tokens: int32(tokens, [rows, time]),
      vectors: float32(vectors, [rows, time, width]),
      positions: int32(positions, [rows, time]),
      filled: int32(filled, [rows, this.#slots]),
      last: int32(inputs.map(({ length }, row) => row * time + length - 1)),
      start: int32([start], []),
      temperature: float32([temperature], []),
    });
  }

  #traceStep() {
    const { decoder } = this;
    return this.workspace.step(decodeInputTypes(decoder.architecture.width), (stepInputs, trace) => {
      const { tokens, vectors, positions, filled, last, start, temperature } = stepInputs;
      const pass = new Pass(trace);
      const isToken = tokens.greater(-1).reshape([ROWS, TIME, 1]);
      const embedded = decoder.embed(tokens.maximum(0), pass).where(isToken, vectors);
      const states = decoder.states(embedded, positions, cachedAttention(TIME, filled, start), pass).gather(last);
      const logProbs = states.div(temperature).matmul(decoder.unembedding(pass), { transposeB: true }).logSoftmax();
      return { logProbs, entropy: logProbs.exp().mul(logProbs).sum({ axis: -1 }).neg(), states };
    });
  }
}
