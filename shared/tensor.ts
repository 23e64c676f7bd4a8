export const arrayTypes = { float32: Float32Array, int32: Int32Array } as const;

export type DType = keyof typeof arrayTypes;
export type TensorData = Float32Array | Int32Array;

/**
 * What a tensor is for, which decides what may be done with it.
 * - `trainable`: follows gradients.
 * - `statistic`: a running estimate, such as BatchNorm's mean. Averaged, never stepped by an optimiser.
 * - `counter`: an integer. Stays one through every stage.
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
}

export type MappedTensors = Readonly<Record<string, MappedTensor>>;
export type TensorSpecs = Readonly<Record<string, TensorSpec>>;
export type Tensors = Readonly<Record<string, HostTensor>>;

export const countOf = (shape: readonly number[]): number => shape.reduce((product, size) => product * size, 1);

export function withData({ dtype, shape, role }: TensorSpec, data: TensorData): HostTensor {
  return role ? { dtype, shape, role, data } : { dtype, shape, data };
}

export const zeros = (spec: TensorSpec): HostTensor => withData(spec, new arrayTypes[spec.dtype](countOf(spec.shape)));

function fromValues(dtype: DType, values: ArrayLike<number>, shape: readonly number[]): HostTensor {
  if (values.length !== countOf(shape)) throw new RangeError(`${values.length} values do not fill [${shape}]`);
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

export const bytesOf = (data: ArrayBufferView) =>
  new Uint8Array(data.buffer as ArrayBuffer, data.byteOffset, data.byteLength);

export const describeSpec = ({ dtype, shape }: TensorSpec) => `${dtype}[${shape.join(', ')}]`;

export const sameSpec = (a: TensorSpec, b: TensorSpec) =>
  a.dtype === b.dtype && a.shape.length === b.shape.length && a.shape.every((size, axis) => size === b.shape[axis]);

/**
 * The largest magnitude, which is NaN if any value is. Floats without their signs are in the same order as their bits,
 * and integers compare faster.
 */
export function largestIn(data: TensorData): number {
  let largest = 0;
  if (!(data instanceof Float32Array)) {
    for (let i = 0; i < data.length; i++) largest = Math.max(largest, Math.abs(data[i]));
    return largest;
  }
  return new Float32Array(
    Int32Array.of(largestBits(new Int32Array(data.buffer, data.byteOffset, data.length))).buffer,
  )[0];
}

function largestBits(bits: Int32Array): number {
  let largest = 0;
  for (let i = 0; i < bits.length; i++) {
    const magnitude = bits[i] & 0x7fffffff;
    if (magnitude > largest) largest = magnitude;
  }
  return largest;
}

export const allFinite = ({ data }: HostTensor): boolean => Number.isFinite(largestIn(data));

function resultFor(a: HostTensor, b: HostTensor): HostTensor {
  if (!sameSpec(a, b)) throw new RangeError(`Cannot combine ${describeSpec(a)} with ${describeSpec(b)}`);
  return zeros(a);
}

/** `a + factor * b`, several times faster than through `combine`, whose call cannot be inlined. */
export function addScaled(a: HostTensor, b: HostTensor, factor: number): HostTensor {
  const result = resultFor(a, b);
  const [out, left, right] = [result.data, a.data, b.data];
  for (let i = 0; i < out.length; i++) out[i] = left[i] + factor * right[i];
  return result;
}

/** Applies `f` to the tensors' values, position by position. The result takes the type and role of the first. */
export function combine(a: HostTensor, b: HostTensor, f: (a: number, b: number) => number): HostTensor {
  const result = resultFor(a, b);
  const [out, left, right] = [result.data, a.data, b.data];
  for (let i = 0; i < out.length; i++) out[i] = f(left[i], right[i]);
  return result;
}
