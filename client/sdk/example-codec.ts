import { getErrorMessage, inputError } from '../../shared/errors.js';
import { isRecord } from '../../shared/objects.js';
import { float32, type HostTensor } from '../../shared/tensor/tensor.js';
import type { Example } from './types.js';

/** An example as it is stored: JSON, but for fields that are `Float32Array`s, which JSON would make five times larger. */
export interface EncodedExample {
  readonly json: string;
  readonly floats: readonly (readonly [field: string, values: HostTensor])[];
}

/** Gives each value that JSON lacks a form that the readers of examples treat alike. NaN becomes null, a missing value. */
function toJsonValue(_key: string, value: unknown): unknown {
  if (ArrayBuffer.isView(value)) return Array.from(value as Uint8Array);
  if (typeof value === 'bigint' || value === Infinity || value === -Infinity) return String(value);
  return value;
}

export function encodeExample(example: Example): EncodedExample {
  const floats = Object.entries(isRecord(example) ? example : {}).flatMap(([field, value]) =>
    // A copy, since a view would keep all of its buffer alive.
    value instanceof Float32Array ? [[field, float32(value.slice())] as const] : [],
  );
  // A null keeps the field's place, since the last field is the label by default.
  const rest = floats.length ? { ...example, ...Object.fromEntries(floats.map(([field]) => [field, null])) } : example;
  try {
    return { json: JSON.stringify(rest ?? null, toJsonValue), floats };
  } catch (error) {
    throw inputError(`An example cannot be stored: ${getErrorMessage(error)}`);
  }
}

export function decodeExample({ json, floats }: EncodedExample): Example {
  const example = JSON.parse(json);
  for (const [field, { data }] of floats) example[field] = data;
  return example;
}
