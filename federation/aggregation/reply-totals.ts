import { mapValues } from '../../shared/objects.js';
import { type HostTensor, type TensorSpec, type Tensors, zeros } from '../../shared/tensor/tensor.js';
import type { Fields, FieldValues } from '../fields.js';

/** Each weighted term of a sum is rounded to a multiple of this, which makes the sum the same in any order. */
export const SUM_RESOLUTION = 2 ** -24;

/** One number or one tensor among a reply's fields. */
export interface ReplyPart {
  readonly field: string;
  /** The tensor's name, or '' for a number. */
  readonly name: string;
  readonly spec?: TensorSpec;
}

export const formatPartLabel = ({ field, name }: ReplyPart) => (name ? `${field}/${name}` : field);

/** Every part that a reply of summable fields can have. */
export const listParts = (fields: Fields): ReplyPart[] =>
  Object.entries(fields).flatMap(([field, { specs }]) =>
    specs ? Object.entries(specs).map(([name, spec]) => ({ field, name, spec })) : [{ field, name: '' }],
  );

/** Returns a part's values, or nothing if the reply left that tensor out. */
export function getPartData(
  values: FieldValues<Fields>,
  { field, name, spec }: ReplyPart,
): ArrayLike<number> | undefined {
  return spec ? (values[field] as Tensors)[name]?.data : [values[field] as number];
}

/** The weighted sum of one part, from a plain, secure or robust aggregation. */
export interface PartTotal extends ReplyPart {
  /** The total weight of the replies that held the part. */
  readonly weight: number;
  at(i: number): number;
  /** Writes every `at(i) / divisor` faster than a loop would. A copy that replaces `at` must drop this. */
  divide?(out: Float32Array, divisor: number): void;
}

/** Turns totals into the sum or the mean of each field. Integer tensors are rounded, and stay integers. */
export function totalsToValues<F extends Fields>(
  fields: F,
  totals: readonly PartTotal[],
  reduction: 'sum' | 'mean',
): FieldValues<F> {
  const values: Record<string, Record<string, HostTensor> | number> = mapValues(fields, () => ({}));
  for (const { field, name, spec, weight, at, divide } of totals) {
    const divisor = reduction === 'mean' && !fields[field].unweighted ? weight : 1;
    if (!spec) values[field] = at(0) / divisor;
    else {
      const tensor = zeros(spec);
      const { data, dtype } = tensor;
      if (divide && data instanceof Float32Array) divide(data, divisor);
      else
        for (let i = 0; i < data.length; i++)
          data[i] = dtype === 'int32' ? Math.round(at(i) / divisor) : at(i) / divisor;
      (values[field] as Record<string, HostTensor>)[name] = tensor;
    }
  }
  return values as FieldValues<F>;
}
