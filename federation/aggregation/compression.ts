import { total } from '../../shared/math.js';
import { isRecord, mapValues, pickBy } from '../../shared/objects.js';
import {
  countElements,
  float32,
  type HostTensor,
  int32,
  isTensor,
  type TensorSpec,
  type TensorSpecs,
  type Tensors,
  withData,
} from '../../shared/tensor/tensor.js';
import { add, subtract } from '../../shared/tensor/weights.js';
import { type Field, type Fields, type FieldValues, refuse, tensors } from '../fields.js';
import { type CompressionCodec, createCodec } from './compression-codecs.js';
import type { CompressionOptions } from './options.js';

/** What compression has left out so far, by field. It is added to the next reply, and never leaves the client. */
export type Residuals = Readonly<Record<string, Tensors>>;

interface CompressedField {
  /** Statistics and counters travel exactly, since error feedback would harm them. */
  readonly exact: Tensors;
  /** The indices, among the field's compressible tensors, of those that the reply left out. */
  readonly absent: readonly number[];
  readonly packed: Readonly<Record<'words' | 'scales', HostTensor>>;
}

const isCompressible = ({ dtype, role = 'trainable' }: TensorSpec) => dtype === 'float32' && role === 'trainable';
const countValues = (specs: TensorSpecs) => total(Object.values(specs).map(({ shape }) => countElements(shape)));

/** Compresses one field of tensors, whose compressible ones are concatenated into one vector. */
class FieldCompressor {
  readonly field: Field<CompressedField>;
  /** The compressed size, without headers. */
  readonly bytes: number;
  readonly #specs: TensorSpecs;

  constructor(
    private readonly codec: CompressionCodec,
    { specs = {}, partial }: Field<unknown>,
  ) {
    this.#specs = pickBy(specs, isCompressible);
    const exact = tensors(
      pickBy(specs, (spec) => !isCompressible(spec)),
      { partial },
    );
    const makePackedField = (size: ReturnType<CompressionCodec['packedSize']>) =>
      tensors({ words: { dtype: 'int32', shape: [size.words] }, scales: { dtype: 'float32', shape: [size.scales] } });
    const { words, scales } = codec.packedSize(countValues(this.#specs));
    this.bytes = 4 * (words + scales + countValues(exact.specs ?? {}));
    this.field = {
      kind: 'tensors',
      maxBytes: exact.maxBytes + makePackedField({ words, scales }).maxBytes + 8 * Object.keys(specs).length,
      check: (value, name) => {
        const { absent, packed, exact: rest } = isRecord(value) ? value : ({} as Record<string, unknown>);
        if (!Array.isArray(absent) || !absent.every(Number.isInteger) || !isRecord(packed) || !isTensor(packed.words))
          throw refuse(`"${name}" is not compressed as the job asks`);
        const maxSize = codec.packedSize(countValues(this.#presentSpecs(absent)));
        const packedField = makePackedField({ ...maxSize, words: Math.min(maxSize.words, packed.words.data.length) });
        return {
          absent,
          exact: exact.check(rest, name),
          packed: packedField.check(packed, name) as CompressedField['packed'],
        };
      },
    };
  }

  compress(value: Tensors): CompressedField {
    const absent = Object.keys(this.#specs).flatMap((name, index) => (name in value ? [] : [index]));
    const present = this.#presentSpecs(absent);
    const vector = new Float32Array(countValues(present));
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

  decompress({ exact, absent, packed }: CompressedField): Tensors {
    const present = this.#presentSpecs(absent);
    const words = packed.words.data as Int32Array;
    const scales = packed.scales.data as Float32Array;
    const vector = this.codec.unpack({ words, scales }, countValues(present));
    let end = 0;
    const takeTensor = (spec: TensorSpec) => {
      const start = end;
      end += countElements(spec.shape);
      return withData(spec, vector.subarray(start, end));
    };
    return { ...exact, ...mapValues(present, takeTensor) };
  }

  #presentSpecs(absent: readonly number[]): TensorSpecs {
    const absentIndices = new Set(absent);
    return Object.fromEntries(Object.entries(this.#specs).filter((_, index) => !absentIndices.has(index)));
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
    readonly options: CompressionOptions,
  ) {
    const codec = createCodec(options);
    this.#byField = mapValues(
      pickBy(plain, ({ specs }) => specs !== undefined),
      (field) => new FieldCompressor(codec, field),
    );
    this.fields = { ...plain, ...mapValues(this.#byField, ({ field }) => field) };
  }

  compressedBytes(field: string): number | undefined {
    return this.#byField[field]?.bytes;
  }

  compress(
    values: FieldValues<Fields>,
    previousResiduals: Residuals = {},
  ): { values: FieldValues<Fields>; residuals?: Residuals } {
    const corrected = mapValues(this.#byField, (_, field) =>
      add(values[field] as Tensors, previousResiduals[field] ?? {}),
    );
    const compressed = mapValues(this.#byField, (compressor, field) => compressor.compress(corrected[field]));
    const computeResidual = (compressor: FieldCompressor, field: string) =>
      subtract(
        pickBy(corrected[field], (_, name) => !(name in compressed[field].exact)),
        compressor.decompress(compressed[field]),
      );
    return {
      values: { ...values, ...compressed },
      residuals: this.options.feedback ? mapValues(this.#byField, computeResidual) : undefined,
    };
  }

  /** Throws unless the result is a reply that could have been sent whole. */
  decompress(values: FieldValues<Fields>): FieldValues<Fields> {
    const decompressField = (compressor: FieldCompressor, field: string) =>
      this.plain[field].check(compressor.decompress(values[field] as CompressedField), field);
    return { ...values, ...mapValues(this.#byField, decompressField) };
  }
}
