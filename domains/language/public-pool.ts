import * as z from 'zod';
import type { TextRecord } from '../../datasets/text-records.js';
import { answerDetailsSchema, promptSchema } from '../../shared/prompt-schema.js';

const recordsSchema = z.array(
  z
    .object({ prompt: promptSchema, answer: z.string(), answerDetails: answerDetailsSchema, reference: z.string() })
    .partial(),
);

/** Public records as a client sees them. The pool's path stays on the server. */
export const toPublicRecords = <T>(records: readonly T[]) =>
  records.map((record) => ({ ...record, where: 'a public prompt' }));

export const encodePublicPool = (records: readonly TextRecord[]) =>
  new TextEncoder().encode(
    JSON.stringify(
      records.map(({ prompt, answer, answerDetails, reference }) => ({ prompt, answer, answerDetails, reference })),
    ),
  );

export const decodePublicPool = (bytes: Uint8Array): TextRecord[] =>
  toPublicRecords(recordsSchema.parse(JSON.parse(new TextDecoder().decode(bytes))));
