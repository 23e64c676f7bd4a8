import type { CompactEncoding } from './compact.js';

export const arrayTypes = { float32: Float32Array, int32: Int32Array } as const;

export type DType = keyof typeof arrayTypes;
export type TensorData = Float32Array | Int32Array;

/**
 * What a tensor is for, which decides what may be done with it.
 * - `trainable`: updated by an optimiser.
 * - `statistic`: a running estimate, such as BatchNorm's mean. Averaged, never stepped by an optimiser.
 * - `counter`: an integer, such as BatchNorm's number of batches. It stays an integer when it is aggregated.
 * - `frozen`: never changes.
 * - `private`: trains, and never leaves its client. The wire codec refuses it.
 */
export const roles = ['trainable', 'statistic', 'counter', 'frozen', 'private'] as const;
export type Role = (typeof roles)[number];

export interface TensorSpec {
  readonly dtype: DType;
  readonly shape: readonly number[];
  readonly role?: Role;
}

/** A row-major array in ordinary memory. Treat it as immutable: tensors are shared, not copied. */
export interface HostTensor extends TensorSpec {
  readonly data: TensorData;
}

/** A frozen tensor that stays in its file. A back end maps it, or uploads it once, and it can never be sent. */
export interface MappedTensor extends TensorSpec {
  readonly file: string;
  /** In bytes. */
  readonly offset: number;
  /** Set if the file does not hold plain values of `dtype`. */
  readonly encoding?: CompactEncoding;
}

export type MappedTensors = Readonly<Record<string, MappedTensor>>;
export type TensorSpecs = Readonly<Record<string, TensorSpec>>;
export type Tensors = Readonly<Record<string, HostTensor>>;

export const countElements = (shape: readonly number[]): number => shape.reduce((product, size) => product * size, 1);

export const bytesPerElement = (dtype: DType): number => arrayTypes[dtype].BYTES_PER_ELEMENT;

/** The size of a tensor's values in memory or in a file. */
export const countBytes = ({ dtype, shape }: TensorSpec): number => countElements(shape) * bytesPerElement(dtype);

export function withData({ dtype, shape, role }: TensorSpec, data: TensorData): HostTensor {
  return role ? { dtype, shape, role, data } : { dtype, shape, data };
}

export const zeros = (spec: TensorSpec): HostTensor =>
  withData(spec, new arrayTypes[spec.dtype](countElements(spec.shape)));

function fromValues(dtype: DType, values: ArrayLike<number>, shape: readonly number[]): HostTensor {
  if (values.length !== countElements(shape)) throw new RangeError(`${values.length} values do not fill [${shape}]`);
  const type = arrayTypes[dtype];
  return { dtype, shape, data: values instanceof type ? values : type.from(values) };
}

export const float32 = (values: ArrayLike<number>, shape: readonly number[] = [values.length]) =>
  fromValues('float32', values, shape);

export const int32 = (values: ArrayLike<number>, shape: readonly number[] = [values.length]) =>
  fromValues('int32', values, shape);

export function isTensor(value: unknown): value is HostTensor {
  return (
    typeof value === 'object' && value !== null && 'shape' in value && 'data' in value && ArrayBuffer.isView(value.data)
  );
}

export const asBytes = (data: ArrayBufferView) =>
  new Uint8Array(data.buffer as ArrayBuffer, data.byteOffset, data.byteLength);

export const describeSpec = ({ dtype, shape }: TensorSpec) => `${dtype}[${shape.join(', ')}]`;

export const sameSpec = (a: TensorSpec, b: TensorSpec) =>
  a.dtype === b.dtype && a.shape.length === b.shape.length && a.shape.every((size, axis) => size === b.shape[axis]);

/**
 * An upper bound on the largest magnitude, and at most four times it. It is finite only if every value is. Taking four
 * values at a time makes this over twice as fast as an exact maximum.
 */
export function magnitudeBound(data: Float32Array): number {
  const { length } = data;
  let bound = 0;
  let i = 0;
  for (; i < length % 4; i++) bound += Math.abs(data[i]);
  for (; i < length; i += 4) {
    const sum = Math.abs(data[i]) + Math.abs(data[i + 1]) + (Math.abs(data[i + 2]) + Math.abs(data[i + 3]));
    if (!(sum <= bound)) bound = Math.max(bound, sum);
  }
  return bound;
}

export const allFinite = ({ data }: HostTensor): boolean =>
  data instanceof Int32Array || Number.isFinite(magnitudeBound(data));

function allocateResult(a: HostTensor, b: HostTensor): HostTensor {
  if (!sameSpec(a, b)) throw new RangeError(`Cannot combine ${describeSpec(a)} with ${describeSpec(b)}`);
  return zeros(a);
}

/** `a + factor * b`, several times faster than through `zipTensors`, whose call cannot be inlined. */
export function addScaled(a: HostTensor, b: HostTensor, factor: number): HostTensor {
  const result = allocateResult(a, b);
  const out = result.data;
  const left = a.data;
  const right = b.data;
  for (let i = 0, n = out.length; i < n; i++) out[i] = left[i] + factor * right[i];
  return result;
}

/** Applies `f` to the tensors' values, position by position. The result takes the type and role of the first. */
export function zipTensors(a: HostTensor, b: HostTensor, f: (a: number, b: number) => number): HostTensor {
  const result = allocateResult(a, b);
  const out = result.data;
  const left = a.data;
  const right = b.data;
  for (let i = 0; i < out.length; i++) out[i] = f(left[i], right[i]);
  return result;
}
