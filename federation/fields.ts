import type * as z from 'zod';
import { CoveyError } from '../shared/errors.js';
import { total } from '../shared/math.js';
import { isRecord, mapValues, pickBy } from '../shared/objects.js';
import {
  allFinite,
  countElements,
  describeSpec,
  isTensor,
  sameSpec,
  type TensorSpecs,
  type Tensors,
  withData,
} from '../shared/tensor/tensor.js';

/** One named part of a request or a reply. */
export interface Field<Value> {
  /** What it carries. Only tensors and numbers can be summed. */
  readonly kind: 'tensors' | 'number' | 'text' | 'records';
  /** It is added up as it stands, whatever a reply's weight, and even in a mean. */
  readonly unweighted?: boolean;
  /** It is only reported, so differential privacy withholds it and spends nothing on it. */
  readonly metric?: boolean;
  /** Of a field of tensors: which they are, and whether a sender may leave some out. */
  readonly specs?: TensorSpecs;
  readonly partial?: boolean;
  /** An upper bound on its encoded size. */
  readonly maxBytes: number;
  /** Returns the value, or throws a `payload` error that says what is wrong without quoting any data. */
  check(value: unknown, name: string): Value;
}

/** For a reply, this is the complete list of what may leave the client, beside the reply's weight. */
export type Fields = Readonly<Record<string, Field<unknown>>>;
export type SummableFields = Readonly<Record<string, Field<Tensors> | Field<number>>>;

export type FieldValues<F extends Fields> = {
  readonly [Name in keyof F]: F[Name] extends Field<infer Value> ? Value : never;
};

export const isSummable = ({ kind, specs }: Field<unknown>) => kind === 'number' || specs !== undefined;

export const refuse = (problem: string) => new CoveyError('payload', problem);

const HEADER_BYTES_PER_TENSOR = 1024;

/** Tensors of exactly these names, types and shapes, all finite. With `partial`, a sender may leave some out. */
export function tensors(specs: TensorSpecs, { partial = false } = {}): Field<Tensors> {
  return {
    kind: 'tensors',
    specs,
    partial,
    maxBytes: total(Object.values(specs).map(({ shape }) => 4 * countElements(shape) + HEADER_BYTES_PER_TENSOR)),
    check(value, field) {
      if (!isRecord(value)) throw refuse(`"${field}" must hold tensors`);
      for (const name of Object.keys(value))
        if (!Object.hasOwn(specs, name)) throw refuse(`tensor "${field}/${name}" is not expected`);
      return mapValues(
        pickBy(specs, (_, name) => !partial || name in value),
        (spec, name) => {
          const tensor = value[name];
          const label = `tensor "${field}/${name}"`;
          if (!isTensor(tensor)) throw refuse(`${label} is missing`);
          if (tensor.role === 'private' || spec.role === 'private') throw refuse(`${label} is private`);
          if (!sameSpec(tensor, spec)) throw refuse(`${label} is ${describeSpec(tensor)}, not ${describeSpec(spec)}`);
          if (!allFinite(tensor)) throw refuse(`${label} holds NaN or infinity`);
          return withData(spec, tensor.data);
        },
      );
    },
  };
}

/** For a request: tensors of these names and types, whose first axes may have any length. They cannot be summed. */
export function tensorsOfAnyLength(specs: TensorSpecs, { maxBytes = 2 ** 28 } = {}): Field<Tensors> {
  return {
    kind: 'tensors',
    maxBytes,
    check(value, field) {
      const actualSpecs = mapValues(specs, (spec, name) => {
        const tensor = isRecord(value) && value[name];
        return isTensor(tensor) ? { ...spec, shape: spec.shape.with(0, tensor.shape[0]) } : spec;
      });
      return tensors(actualSpecs).check(value, field);
    },
  };
}

export const number = ({ min = -Infinity, max = Infinity } = {}): Field<number> => ({
  kind: 'number',
  maxBytes: 256,
  check(value, field) {
    if (typeof value !== 'number' || !Number.isFinite(value)) throw refuse(`"${field}" is not a finite number`);
    if (value < min || value > max) throw refuse(`"${field}" is outside ${min}..${max}`);
    return value;
  },
});

/** A number that the method only reports, such as a loss. */
export const metric = (range?: { min?: number; max?: number }): Field<number> => ({ ...number(range), metric: true });

/** A metric that is a count or a sum, such as the number of rollouts. The server gets the total over clients. */
export const counter = (): Field<number> => ({ ...metric({ min: 0 }), unweighted: true });

/** The field, or `null`. */
export const nullable = <Value>(field: Field<Value>): Field<Value | null> => ({
  ...field,
  specs: undefined,
  check: (value, name) => (value === null ? null : field.check(value, name)),
});

/** JSON that fits a schema: rollouts, reasoning paths, ids. Say `kind: 'text'` if any of it is free text. */
export function records<Schema extends z.ZodType>(
  schema: Schema,
  { kind = 'records', maxBytes = 2 ** 24 }: { kind?: 'text' | 'records'; maxBytes?: number } = {},
): Field<z.output<Schema>> {
  return {
    kind,
    maxBytes,
    check(value, field) {
      const result = schema.safeParse(value);
      if (result.success) return result.data;
      const [{ path, code }] = result.error.issues;
      throw refuse(`"${[field, ...path].join('/')}" does not fit its schema (${code})`);
    },
  };
}
