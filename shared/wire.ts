import { type Fields, refuse, type Values } from './fields.js';
import { isRecord, mapValues, total } from './records.js';
import { decodeTree, encodeTree, tensorsIn, treePieces } from './tree.js';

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

export const roundOf = (assignmentId: string): number => Number.parseInt(assignmentId, 10);

export interface Reply<F extends Fields = Fields> {
  readonly values: Values<F>;
  /** How much the reply counts in a mean; usually the number of examples behind it. */
  readonly weight: number;
}

/** Both the sender and the receiver run this, so a client enforces its own schema and the server trusts nobody. */
function check<F extends Fields>(fields: F, values: unknown): Values<F> {
  if (!isRecord(values)) throw refuse('it holds no fields');
  for (const name of Object.keys(values))
    if (!Object.hasOwn(fields, name)) throw refuse(`the field "${name}" is not expected`);
  const checked = mapValues(fields, (field, name) => field.check(values[name], name));
  for (const [name, { role }] of Object.entries(tensorsIn(checked)))
    if (role === 'private') throw refuse(`tensor "${name}" is private`);
  return checked as Values<F>;
}

export function checkReply<F extends Fields>(fields: F, reply: unknown): Reply<F> {
  const { values, weight } = isRecord(reply) ? reply : ({} as Record<string, unknown>);
  if (typeof weight !== 'number' || !Number.isFinite(weight) || weight <= 0)
    throw refuse('its weight is not a number above 0');
  return { values: check(fields, values), weight };
}

export const requestPieces = <F extends Fields>(fields: F, values: Values<F>): Uint8Array[] =>
  treePieces(check(fields, values));
export const encodeRequest = <F extends Fields>(fields: F, values: Values<F>): Uint8Array =>
  encodeTree(check(fields, values));
export const decodeRequest = <F extends Fields>(fields: F, bytes: Uint8Array): Values<F> =>
  check(fields, decodeTree(bytes));

export const encodeReply = <F extends Fields>(fields: F, reply: Reply<F>): Uint8Array =>
  encodeTree(checkReply(fields, reply));
export const decodeReply = <F extends Fields>(fields: F, bytes: Uint8Array): Reply<F> =>
  checkReply(fields, decodeTree(bytes));

const ENVELOPE_BYTES = 4096;
export const maxBytesOf = (fields: Fields): number =>
  ENVELOPE_BYTES + total(Object.values(fields).map((field) => field.maxBytes));
