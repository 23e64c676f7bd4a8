import * as z from 'zod';
import { records, tensors, type Values } from '../fields.js';
import { ASSIGNMENT_ID, CLIENT_ID } from '../wire.js';
import { KEY_BYTES, type Shape } from './masks.js';

/** Keys and shares are in base64url, with no padding. */
const bytes = (count: number) => z.string().regex(new RegExp(`^[\\w-]{${Math.ceil((4 * count) / 3)}}$`));
/** A share has one byte more than its secret. */
export const SHARE_BYTES = KEY_BYTES + 1;
const TAG_BYTES = 16;

const client = z.string().regex(CLIENT_ID);
const few = <Schema extends z.ZodType>(schema: Schema) => records(schema, { maxBytes: 2 ** 16 });
const publicKeys = z.strictObject({ maskKey: bytes(KEY_BYTES), channelKey: bytes(KEY_BYTES) });
/** By the client at the other end: a share of each of the sender's two secrets, encrypted. */
const boxes = few(z.record(client, bytes(2 * SHARE_BYTES + TAG_BYTES)));
const attempt = few(z.string().regex(/^[0-9a-f]{32}$/));

export type PublicKeys = z.output<typeof publicKeys>;

/** The four exchanges of one secure sum, in order. */
export const stagesFor = ({ length, words }: Shape) => ({
  keys: {
    /** `held` is the assignment whose reply the client has kept back for this sum. */
    request: { attempt, held: few(z.string().regex(ASSIGNMENT_ID)) },
    reply: { keys: few(publicKeys), commitment: few(bytes(KEY_BYTES)) },
  },
  shares: {
    request: { attempt, cohort: few(z.int().positive()), neighbours: few(z.record(client, publicKeys)) },
    reply: { boxes },
  },
  masked: {
    request: { attempt, boxes },
    reply: { masked: tensors({ words: { dtype: 'int32', shape: [length * words] } }) },
  },
  unmask: {
    request: { attempt, survivors: records(z.array(client)) },
    /** By owner: of its seed if it survived, and of its mask key if it did not. */
    reply: { shares: few(z.record(client, bytes(SHARE_BYTES))) },
  },
});

type Stages = ReturnType<typeof stagesFor>;
export type Stage = keyof Stages;
export type Request<S extends Stage> = Values<Stages[S]['request']>;
export type Answer<S extends Stage> = Values<Stages[S]['reply']>;
export type Message = { [S in Stage]: { readonly stage: S } & Request<S> }[Stage];

/** The same bits, as the unsigned words that sums use and as the signed ones that tensors hold. */
export const asWords = (data: ArrayBufferView) => new Uint32Array(data.buffer, data.byteOffset, data.byteLength / 4);
export const asIntegers = (words: Uint32Array) => new Int32Array(words.buffer, words.byteOffset, words.length);
