import { total } from '../shared/math.js';
import { isRecord, mapValues, pickBy } from '../shared/objects.js';
import type { Tensors } from '../shared/tensor/tensor.js';
import { collectTensors, decodeTree, encodeTree, encodeTreeChunks } from '../shared/tensor/tree-codec.js';
import { type Fields, type FieldValues, refuse } from './fields.js';

/** Raised when old clients can no longer talk to new servers. */
export const PROTOCOL_VERSION = 1;
export const CHUNK_BYTES = 2 ** 20;
/** The longest array that Node 20 can hold. */
export const MAX_PAYLOAD_BYTES = 2 ** 32 - 1;
/** A reply up to this size rides in the call that submits it. */
export const INLINE_REPLY_BYTES = 2 ** 18;

/** These names become file names, so their form is part of the protocol. */
export const CLIENT_ID = /^[A-Za-z0-9][\w.-]{0,63}$/;
export const NAME_RULE =
  'A name has 1 to 64 letters, digits, dots, dashes or underscores, and starts with a letter or digit.';
export const ASSIGNMENT_ID = /^\d+-[0-9a-f]{32}$/;
export const RUN_ID = /^[0-9a-f]{32}$/;

export const parseAssignmentRound = (assignmentId: string): number => Number.parseInt(assignmentId, 10);

export interface Reply<F extends Fields = Fields> {
  readonly values: FieldValues<F>;
  /** How much the reply counts in a mean; usually the number of examples behind it. */
  readonly weight: number;
}

/** Both the sender and the receiver run this, so a client enforces its own schema and the server trusts nobody. */
function checkValues<F extends Fields>(fields: F, values: unknown): FieldValues<F> {
  if (!isRecord(values)) throw refuse('it holds no fields');
  for (const name of Object.keys(values))
    if (!Object.hasOwn(fields, name)) throw refuse(`the field "${name}" is not expected`);
  const checked = mapValues(fields, (field, name) => field.check(values[name], name));
  for (const [name, { role }] of Object.entries(collectTensors(checked)))
    if (role === 'private') throw refuse(`tensor "${name}" is private`);
  return checked as FieldValues<F>;
}

export function checkReply<F extends Fields>(fields: F, reply: unknown): Reply<F> {
  const { values, weight } = isRecord(reply) ? reply : ({} as Record<string, unknown>);
  if (typeof weight !== 'number' || !Number.isFinite(weight) || weight <= 0)
    throw refuse('its weight is not a number above 0');
  return { values: checkValues(fields, values), weight };
}

export const encodeRequestChunks = <F extends Fields>(fields: F, values: FieldValues<F>): Uint8Array[] =>
  encodeTreeChunks(checkValues(fields, values));
export const encodeRequest = <F extends Fields>(fields: F, values: FieldValues<F>): Uint8Array =>
  encodeTree(checkValues(fields, values));

/** Encodes a request in two parts. `frozen` has the tensors of that role, if there are any, and `rest` has all else. */
export function encodeSplitRequest<F extends Fields>(fields: F, values: FieldValues<F>) {
  const rest: Record<string, unknown> = checkValues(fields, values);
  const frozen: Record<string, Tensors> = {};
  for (const [field, { specs }] of Object.entries(fields)) {
    if (!specs) continue;
    const tensors = rest[field] as Tensors;
    const frozenTensors = pickBy(tensors, (_, name) => specs[name].role === 'frozen');
    if (Object.keys(frozenTensors).length === 0) continue;
    frozen[field] = frozenTensors;
    rest[field] = pickBy(tensors, (_, name) => !(name in frozenTensors));
  }
  return {
    rest: encodeTreeChunks(rest),
    frozen: Object.keys(frozen).length > 0 ? encodeTreeChunks(frozen) : undefined,
  };
}

/** `frozenBytes` is the other part of a request that `encodeSplitRequest` encoded. */
export function decodeRequest<F extends Fields>(
  fields: F,
  bytes: Uint8Array,
  frozenBytes?: Uint8Array,
): FieldValues<F> {
  const values = decodeTree(bytes);
  const frozen = frozenBytes && decodeTree(frozenBytes);
  if (!isRecord(values) || !isRecord(frozen)) return checkValues(fields, values);
  const joined = mapValues(frozen, (tensors, field) => ({ ...(values[field] as Tensors), ...(tensors as Tensors) }));
  return checkValues(fields, { ...values, ...joined });
}

export const encodeReply = <F extends Fields>(fields: F, reply: Reply<F>): Uint8Array =>
  encodeTree(checkReply(fields, reply));
export const decodeReply = <F extends Fields>(fields: F, bytes: Uint8Array): Reply<F> =>
  checkReply(fields, decodeTree(bytes));

const ENVELOPE_BYTES = 4096;
export const maxEncodedBytes = (fields: Fields): number =>
  ENVELOPE_BYTES + total(Object.values(fields).map((field) => field.maxBytes));
