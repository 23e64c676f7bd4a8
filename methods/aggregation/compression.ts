import { type Field, type Fields, refuse, tensors, type Values } from '../../shared/fields.js';
import { isRecord, mapValues, pickBy, total } from '../../shared/records.js';
import {
  countOf,
  float32,
  type HostTensor,
  int32,
  isTensor,
  type TensorSpec,
  type TensorSpecs,
  type Tensors,
  withData,
} from '../../shared/tensor.js';
import { add, subtract } from '../../shared/weights.js';
import { type Codec, codecFor } from './codecs.js';
import type { Compression } from './options.js';

/** What compression has left out so far, by field. It is added to the next reply, and never leaves the client. */
export type Residuals = Readonly<Record<string, Tensors>>;

interface Compressed {
  /** Statistics and counters, which a late correction would harm. */
  readonly exact: Tensors;
  /** The places, among the field's other tensors, of those that the reply does not have. */
  readonly absent: readonly number[];
  readonly packed: Readonly<Record<'words' | 'scales', HostTensor>>;
}

const compressible = ({ dtype, role = 'trainable' }: TensorSpec) => dtype === 'float32' && role === 'trainable';
const lengthOf = (specs: TensorSpecs) => total(Object.values(specs).map(({ shape }) => countOf(shape)));

/** One field of tensors, whose compressible ones are laid end to end. */
class FieldCompressor {
  readonly field: Field<Compressed>;
  /** Less headers. */
  readonly bytes: number;
  readonly #specs: TensorSpecs;

  constructor(
    private readonly codec: Codec,
    { specs = {}, partial }: Field<unknown>,
  ) {
    this.#specs = pickBy(specs, compressible);
    const exact = tensors(
      pickBy(specs, (spec) => !compressible(spec)),
      { partial },
    );
    const packedOf = (size: ReturnType<Codec['sizeOf']>) =>
      tensors({ words: { dtype: 'int32', shape: [size.words] }, scales: { dtype: 'float32', shape: [size.scales] } });
    const { words, scales } = codec.sizeOf(lengthOf(this.#specs));
    this.bytes = 4 * (words + scales + lengthOf(exact.specs ?? {}));
    this.field = {
      kind: 'tensors',
      maxBytes: exact.maxBytes + packedOf({ words, scales }).maxBytes + 8 * Object.keys(specs).length,
      check: (value, name) => {
        const { absent, packed, exact: rest } = isRecord(value) ? value : ({} as Record<string, unknown>);
        if (!Array.isArray(absent) || !absent.every(Number.isInteger) || !isRecord(packed) || !isTensor(packed.words))
          throw refuse(`"${name}" is not compressed as the job asks`);
        const most = codec.sizeOf(lengthOf(this.#present(absent)));
        const fitting = packedOf({ ...most, words: Math.min(most.words, packed.words.data.length) });
        return { absent, exact: exact.check(rest, name), packed: fitting.check(packed, name) as Compressed['packed'] };
      },
    };
  }

  compress(value: Tensors): Compressed {
    const absent = Object.keys(this.#specs).flatMap((name, place) => (name in value ? [] : [place]));
    const present = this.#present(absent);
    const vector = new Float32Array(lengthOf(present));
    let offset = 0;
    for (const name of Object.keys(present)) {
      vector.set(value[name].data, offset);
      offset += value[name].data.length;
    }
    const { words, scales } = this.codec.pack(vector);
    return {
      absent,
      exact: pickBy(value, (_, name) => !(name in present)),
      packed: { words: int32(words), scales: float32(scales) },
    };
  }

  expand({ exact, absent, packed }: Compressed): Tensors {
    const present = this.#present(absent);
    const words = packed.words.data as Int32Array;
    const scales = packed.scales.data as Float32Array;
    const vector = this.codec.unpack({ words, scales }, lengthOf(present));
    let end = 0;
    const next = (spec: TensorSpec) => {
      const start = end;
      end += countOf(spec.shape);
      return withData(spec, vector.subarray(start, end));
    };
    return { ...exact, ...mapValues(present, next) };
  }

  #present(absent: readonly number[]): TensorSpecs {
    const gone = new Set(absent);
    return Object.fromEntries(Object.entries(this.#specs).filter((_, place) => !gone.has(place)));
  }
}

/**
 * Compresses the tensors of one task's replies, with the error feedback of Stich et al., "Sparsified SGD with Memory",
 * 2018.
 */
export class Compressor {
  /** The reply as it travels. */
  readonly fields: Fields;
  readonly #byField: Readonly<Record<string, FieldCompressor>>;

  constructor(
    private readonly plain: Fields,
    readonly options: Compression,
  ) {
    const codec = codecFor(options);
    this.#byField = mapValues(
      pickBy(plain, ({ specs }) => specs !== undefined),
      (field) => new FieldCompressor(codec, field),
    );
    this.fields = { ...plain, ...mapValues(this.#byField, ({ field }) => field) };
  }

  bytesOf(field: string): number | undefined {
    return this.#byField[field]?.bytes;
  }

  compress(values: Values<Fields>, earlier: Residuals = {}): { values: Values<Fields>; residuals?: Residuals } {
    const owed = mapValues(this.#byField, (_, field) => add(values[field] as Tensors, earlier[field] ?? {}));
    const sent = mapValues(this.#byField, (each, field) => each.compress(owed[field]));
    const leftOf = (each: FieldCompressor, field: string) =>
      subtract(
        pickBy(owed[field], (_, name) => !(name in sent[field].exact)),
        each.expand(sent[field]),
      );
    return {
      values: { ...values, ...sent },
      residuals: this.options.feedback ? mapValues(this.#byField, leftOf) : undefined,
    };
  }

  /** Throws unless the result is a reply that could have been sent whole. */
  expand(values: Values<Fields>): Values<Fields> {
    const whole = (each: FieldCompressor, field: string) =>
      this.plain[field].check(each.expand(values[field] as Compressed), field);
    return { ...values, ...mapValues(this.#byField, whole) };
  }
}
