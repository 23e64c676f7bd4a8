import type { FixedPoint } from '../methods/aggregation/fixed-point.js';
import type { Assignment } from '../protos/messages.js';
import { type Fields, refuse } from '../shared/fields.js';
import { advance, answerIn, type Member, type MemberContext } from '../shared/secure/member.js';
import { type Message, type Stage, stagesFor } from '../shared/secure/messages.js';
import type { Threats } from '../shared/secure/plan.js';
import { loadSodium } from '../shared/sodium.js';
import { decodeRequest, encodeReply } from '../shared/wire.js';
import type { Ledger } from './ledger.js';

/**
 * Answers one stage of a secure sum. Where the client stands is on disk before the answer exists, so a restart changes
 * nothing.
 */
export async function answerStage(
  ledger: Ledger,
  { masking: shape, threats }: { masking: FixedPoint; threats: Threats },
  { clientId: id, stage, round, turn }: Assignment,
  request: Uint8Array,
): Promise<Uint8Array> {
  const stages = stagesFor(shape);
  if (!Object.hasOwn(stages, stage)) throw refuse('a secure sum has no such stage');
  const fields: Record<'request' | 'reply', Fields> = stages[stage as Stage];
  const message = { stage, ...decodeRequest(fields.request, request) } as Message;
  const context: MemberContext = {
    sodium: await loadSodium(),
    id,
    threats,
    shape,
    vectorOf: (held) => ledger.held(held),
  };

  const before = (await ledger.place(round, turn)) as Member | undefined;
  const after = await advance(context, before, message);
  if (after !== before) await ledger.savePlace(round, turn, after);
  return encodeReply(fields.reply, { values: await answerIn(context, after), weight: 1 });
}
