import type { Step, Workspace } from '../../kernels/engine.js';
import type { FusedOpName } from '../../kernels/graph/fused-ops.js';
import { DRAW_FIELDS, GREEDY, sampleRows } from '../../kernels/graph/sampling.js';
import { symbolic } from '../../kernels/graph/shape.js';
import type { InputTypes, Trace, Traced } from '../../kernels/graph/trace.js';
import { range } from '../../shared/math.js';
import { float32, type HostTensor, int32, type Tensors } from '../../shared/tensor/tensor.js';
import { Pass } from '../nn/layer.js';
import type { Decoder } from './decoder.js';
import { createDenseCache, createIndexedCache, type KeyValueCache } from './key-value-cache.js';
import { ROWS, TIME } from './packing.js';
import { sampleToken, selectTopTokens } from './token-choice.js';

/** A token id, or a vector that takes the place of a token's embedding. */
export type DecodeInput = number | Float32Array;

/**
 * What follows each row's last input: the next token's log-probabilities, their entropy in nats, and the last-layer
 * state.
 */
export type DecodeOutput = Readonly<Record<'logProbs' | 'entropy' | 'states', HostTensor>>;

/** A token, its log-probability, and the entropy in nats of the distribution that it was drawn from. */
export interface DrawnToken {
  readonly token: number;
  readonly logProb: number;
  readonly entropy: number;
}

type RowInputs = readonly (readonly DecodeInput[])[];

const DRAWS = symbolic('draws');

const decodeInputTypes = (width: number): InputTypes => ({
  /** -1 where there is a vector, or padding. */
  tokens: { dtype: 'int32', shape: [ROWS, TIME] },
  vectors: { dtype: 'float32', shape: [ROWS, TIME, width] },
  positions: { dtype: 'int32', shape: [ROWS, TIME] },
  last: { dtype: 'int32', shape: [ROWS] },
  temperature: { dtype: 'float32', shape: [] },
});

const drawInputTypes: InputTypes = {
  drawRows: { dtype: 'int32', shape: [DRAWS] },
  uniforms: { dtype: 'float32', shape: [DRAWS] },
};

/** Only a trace knows what its back end fuses. This one is never compiled. */
function fuses(workspace: Workspace, name: FusedOpName): boolean {
  let isFused = false;
  workspace.step({}, (_, trace) => {
    isFused = trace.fuses(name);
  });
  return isFused;
}

/**
 * Incremental decoding of a batch of sequences, with a key-value cache on the device. One compiled step serves prompts
 * and single tokens, and any number of rows. Samplers and searches are written on top of it.
 */
export class Decoding {
  readonly #cache: KeyValueCache;
  readonly #drawsOnDevice: boolean;
  #feedStep: Step<InputTypes, keyof DecodeOutput> | undefined;
  #drawStep: Step<InputTypes, 'draws'> | undefined;
  /** Each row's inputs so far. */
  #rows: RowInputs = [];
  #slots = 0;
  #usedSlots = 0;

  /** `usesInferenceOps` is faster on the CPU, and changes the last digits of the results. */
  constructor(
    private readonly workspace: Workspace,
    private readonly decoder: Decoder,
    private readonly options: { usesInferenceOps?: boolean } = {},
  ) {
    const createCache = fuses(workspace, 'cachedAttention') ? createIndexedCache : createDenseCache;
    this.#cache = createCache(workspace, decoder.architecture);
    this.#drawsOnDevice = fuses(workspace, 'sample');
  }

  /**
   * Empties the cache and sets its size. Each `feed` then uses as many slots as its longest row has inputs. If `select` will
   * add rows, `maxRows` spares the cache from growing later.
   */
  async reset(rows: number, slots: number, maxRows = rows): Promise<void> {
    await this.#cache.reset(rows, slots, maxRows);
    this.#rows = range(rows).map(() => []);
    this.#slots = slots;
    this.#usedSlots = 0;
  }

  /** Copies, reorders or drops rows: row i becomes what row `rows[i]` was. */
  async select(rows: readonly number[]): Promise<void> {
    const count = this.#rows.length;
    if (rows.length === count && rows.every((row, i) => row === i)) return;
    if (rows.length === 0 || !rows.every((row) => row in this.#rows))
      throw new RangeError(`Cannot take the rows [${rows}] of ${count}`);
    await this.#cache.select(rows);
    this.#rows = rows.map((row) => this.#rows[row]);
  }

  /** Appends inputs to every row, at least one to each, and runs the model on them. */
  async feed(inputs: RowInputs, temperature = 1): Promise<DecodeOutput> {
    const stepInputs = await this.#append(inputs, temperature);
    this.#feedStep ??= this.workspace.step(this.#inputTypes(), (traced, trace) => {
      const { states, logits } = this.#traceModel(traced, trace);
      const logProbs = logits.logSoftmax();
      return { logProbs, entropy: logProbs.exp().mul(logProbs).sum({ axis: -1 }).neg(), states };
    });
    return this.#feedStep(stepInputs);
  }

  /**
   * Appends inputs as `feed` does, and draws a row's next token once for each of its `uniforms`, which lie in (0, 1). A
   * temperature of 0 takes the likeliest token. A GPU draws them itself, so that the probabilities need not be read back.
   */
  async draw(inputs: RowInputs, uniforms: readonly (readonly number[])[], temperature = 1): Promise<DrawnToken[][]> {
    if (uniforms.length !== inputs.length || uniforms.some(({ length }) => length === 0))
      throw new RangeError('Every row needs at least one uniform variate');
    return this.#drawsOnDevice
      ? this.#drawOnDevice(inputs, uniforms, temperature)
      : this.#drawOnHost(inputs, uniforms, temperature);
  }

  async #drawOnHost(inputs: RowInputs, uniforms: readonly (readonly number[])[], temperature: number) {
    const { vocabulary } = this.decoder.architecture;
    const next = await this.feed(inputs, temperature || 1);
    return uniforms.map((variates, row) => {
      const logProbs = next.logProbs.data.subarray(row * vocabulary, (row + 1) * vocabulary);
      return variates.map((uniform) => {
        const token = temperature ? sampleToken(logProbs, uniform) : selectTopTokens(logProbs).tokens[0];
        return { token, logProb: logProbs[token], entropy: next.entropy.data[row] };
      });
    });
  }

  async #drawOnDevice(inputs: RowInputs, uniforms: readonly (readonly number[])[], temperature: number) {
    const stepInputs = await this.#append(inputs, temperature || 1);
    this.#drawStep ??= this.workspace.step({ ...this.#inputTypes(), ...drawInputTypes }, (traced, trace) => ({
      draws: sampleRows(this.#traceModel(traced, trace).logits, traced.drawRows, traced.uniforms),
    }));
    const { draws } = await this.#drawStep({
      ...stepInputs,
      drawRows: int32(uniforms.flatMap((variates, row) => variates.map(() => row))),
      uniforms: float32(uniforms.flat().map((uniform) => (temperature ? uniform : GREEDY))),
    });
    let offset = 0;
    const takeDraw = (): DrawnToken => {
      const [token, logProb, entropy] = draws.data.subarray(offset, offset + DRAW_FIELDS.length);
      offset += DRAW_FIELDS.length;
      return { token, logProb, entropy };
    };
    return uniforms.map((variates) => variates.map(takeDraw));
  }

  /** Makes room for the inputs in the cache, and gives them in the form that a step takes. */
  async #append(inputs: RowInputs, temperature: number): Promise<Tensors> {
    const { width, context, rope } = this.decoder.architecture;
    const rows = this.#rows.length;
    const counts = inputs.map(({ length }) => length);
    const time = Math.max(...counts);
    if (inputs.length !== rows || counts.includes(0)) throw new RangeError('Every row needs at least one input');
    if (this.#usedSlots + time > this.#slots) throw new RangeError(`The cache has only ${this.#slots} slots`);
    const extended = this.#rows.map((row, i) => [...row, ...inputs[i]]);
    if (extended.some(({ length }) => length > context))
      throw new RangeError(`A row would pass the model's context of ${context} tokens`);
    // Past this length LongRoPE rotates all of a text differently, so the cache is filled again.
    const shortLimit = rope?.long?.after ?? Infinity;
    if (this.#rows.some(({ length }, row) => length > 0 && length <= shortLimit && extended[row].length > shortLimit)) {
      await this.reset(rows, this.#slots);
      return this.#append(extended, temperature);
    }

    const tokens = new Int32Array(rows * time).fill(-1);
    const positions = new Int32Array(rows * time);
    const vectors = new Float32Array(rows * time * width);
    for (const [row, rowInputs] of inputs.entries()) {
      for (const [t, input] of rowInputs.entries()) {
        const index = row * time + t;
        if (typeof input === 'number') tokens[index] = input;
        else vectors.set(input, index * width);
        positions[index] = this.#rows[row].length + t;
      }
    }
    const cacheInputs = await this.#cache.extend(counts, this.#usedSlots);
    this.#rows = extended;
    this.#usedSlots += time;
    return {
      ...cacheInputs,
      tokens: int32(tokens, [rows, time]),
      vectors: float32(vectors, [rows, time, width]),
      positions: int32(positions, [rows, time]),
      last: int32(counts.map((count, row) => row * time + count - 1)),
      temperature: float32([temperature], []),
    };
  }

  #inputTypes(): InputTypes {
    return { ...decodeInputTypes(this.decoder.architecture.width), ...this.#cache.inputTypes };
  }

  #traceModel(inputs: Traced, trace: Trace) {
    const { decoder } = this;
    const { tokens, vectors, positions, last, temperature } = inputs;
    const pass = new Pass(trace);
    const isToken = tokens.greater(-1).reshape([ROWS, TIME, 1]);
    const embedded = decoder.embed(tokens.maximum(0), pass).where(isToken, vectors);
    const runDecoder = () => decoder.states(embedded, positions, this.#cache.attend(inputs), pass);
    const states = (this.options.usesInferenceOps ? trace.withInferenceOps(runDecoder) : runDecoder()).gather(last);
    return { states, logits: states.div(temperature).matmul(decoder.unembedding(pass), { transposeB: true }) };
  }
}
