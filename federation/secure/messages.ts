import * as z from 'zod';
import { type FieldValues, records, tensors } from '../fields.js';
import { ASSIGNMENT_ID, CLIENT_ID } from '../wire.js';
import { KEY_BYTES, type MaskedVectorShape } from './masks.js';

/** Keys and shares are in base64url, with no padding. */
const base64Bytes = (count: number) => z.string().regex(new RegExp(`^[\\w-]{${Math.ceil((4 * count) / 3)}}$`));
/** A share has one byte more than its secret. */
export const SHARE_BYTES = KEY_BYTES + 1;
const TAG_BYTES = 16;

const client = z.string().regex(CLIENT_ID);
const smallRecords = <Schema extends z.ZodType>(schema: Schema) => records(schema, { maxBytes: 2 ** 16 });
const publicKeys = z.strictObject({ maskKey: base64Bytes(KEY_BYTES), channelKey: base64Bytes(KEY_BYTES) });
/** By the client at the other end: a share of each of the sender's two secrets, encrypted. */
const boxes = smallRecords(z.record(client, base64Bytes(2 * SHARE_BYTES + TAG_BYTES)));
const attempt = smallRecords(z.string().regex(/^[0-9a-f]{32}$/));

export type PublicKeys = z.output<typeof publicKeys>;

/** The four exchanges of one secure sum, in order. */
export const buildStageFields = ({ length, words }: MaskedVectorShape) => ({
  keys: {
    /** `held` is the assignment whose reply the client has kept back for this sum. */
    request: { attempt, held: smallRecords(z.string().regex(ASSIGNMENT_ID)) },
    reply: { keys: smallRecords(publicKeys), commitment: smallRecords(base64Bytes(KEY_BYTES)) },
  },
  shares: {
    request: {
      attempt,
      cohort: smallRecords(z.int().positive()),
      neighbours: smallRecords(z.record(client, publicKeys)),
    },
    reply: { boxes },
  },
  masked: {
    request: { attempt, boxes },
    reply: { masked: tensors({ words: { dtype: 'int32', shape: [length * words] } }) },
  },
  unmask: {
    request: { attempt, survivors: records(z.array(client)) },
    /** By owner: of its seed if it survived, and of its mask key if it did not. */
    reply: { shares: smallRecords(z.record(client, base64Bytes(SHARE_BYTES))) },
  },
});

type StageFields = ReturnType<typeof buildStageFields>;
export type SecAggStage = keyof StageFields;
export type StageRequest<S extends SecAggStage> = FieldValues<StageFields[S]['request']>;
export type StageAnswer<S extends SecAggStage> = FieldValues<StageFields[S]['reply']>;
export type SecAggMessage = { [S in SecAggStage]: { readonly stage: S } & StageRequest<S> }[SecAggStage];

/** The same bits, as the unsigned words that sums use and as the signed ones that tensors hold. */
export const asUint32 = (data: ArrayBufferView) => new Uint32Array(data.buffer, data.byteOffset, data.byteLength / 4);
export const asInt32 = (words: Uint32Array) => new Int32Array(words.buffer, words.byteOffset, words.length);

/** A client's refusal of a stage, when it has deleted or lost its part in that sum. The server recognises these words. */
export const NO_KEYS_REASON = 'this client has no keys for this attempt';
