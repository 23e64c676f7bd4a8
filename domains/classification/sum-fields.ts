import type { SumSpec } from '../../datasets/objectives/test-sums.js';
import { type Field, metric, refuse, tensors } from '../../federation/fields.js';
import { isRecord } from '../../shared/objects.js';
import { float32, int32, isTensor, type Tensors } from '../../shared/tensor/tensor.js';

/** One of a client's test sums as it travels. A client that leaves a sum out adds nothing to it. */
export type EncodedSum = number | Tensors | null;

/** How one of the test sums travels. */
export interface SumCodec {
  readonly field: Field<EncodedSum>;
  encode(values: Float64Array): EncodedSum;
  addTo(total: Float64Array, encoded: EncodedSum): void;
}

function createNumberCodec({ isCount }: SumSpec): SumCodec {
  const field = metric(isCount ? { min: 0 } : {});
  return {
    field: { ...field, check: (value, name) => field.check(value ?? 0, name) },
    encode: ([value]) => value,
    addTo(total, encoded) {
      total[0] += encoded as number;
    },
  };
}

const toTensor = ({ isCount }: SumSpec, values: ArrayLike<number>) => (isCount ? int32(values) : float32(values));

const getValuesSpec = ({ isCount }: SumSpec, length: number) =>
  ({ dtype: isCount ? 'int32' : 'float32', shape: [length] }) as const;

/** Every value, since all the vectors of a secure sum have one shape. */
function createDenseCodec(spec: SumSpec): SumCodec {
  return {
    field: { ...tensors({ values: getValuesSpec(spec, spec.length) }), metric: true },
    encode: (values) => ({ values: toTensor(spec, values) }),
    addTo(total, encoded) {
      for (const [index, value] of (encoded as Tensors).values.data.entries()) total[index] += value;
    },
  };
}

/** Only the values that are not 0, with their indices, so that a reply never outgrows the client's rows. */
function createSparseCodec(spec: SumSpec): SumCodec {
  const createField = (length: number) =>
    tensors({ indices: { dtype: 'int32', shape: [length] }, values: getValuesSpec(spec, length) });
  return {
    field: {
      kind: 'tensors',
      metric: true,
      maxBytes: createField(spec.length).maxBytes,
      check(value, name) {
        if (value === undefined || value === null) return null;
        const length = isRecord(value) && isTensor(value.indices) ? value.indices.data.length : 0;
        const checked = createField(Math.min(length, spec.length)).check(value, name);
        if (checked.indices.data.some((index) => index < 0 || index >= spec.length))
          throw refuse(`"${name}" has an index outside 0..${spec.length - 1}`);
        if (spec.isCount && checked.values.data.some((count) => count < 0))
          throw refuse(`"${name}" has a negative count`);
        return checked;
      },
    },
    encode(values) {
      const indices = [...values.keys()].filter((index) => values[index] !== 0);
      if (indices.length === 0) return null;
      return { indices: int32(indices), values: toTensor(spec, values.filter(Boolean)) };
    },
    addTo(total, encoded) {
      if (!encoded) return;
      const { indices, values } = encoded as Tensors;
      for (const [position, index] of indices.data.entries()) total[index] += values.data[position];
    },
  };
}

export function createSumCodec(spec: SumSpec, { isMasked }: { isMasked: boolean }): SumCodec {
  if (spec.length === 1) return createNumberCodec(spec);
  return isMasked ? createDenseCodec(spec) : createSparseCodec(spec);
}
