import { type Fields, refuse } from '../../federation/fields.js';
import type { FixedPointCodec } from '../../federation/secure/fixed-point.js';
import { buildStageFields, type SecAggMessage, type SecAggStage } from '../../federation/secure/messages.js';
import type { ThreatModel } from '../../federation/secure/parameters.js';
import type { SecAggClientContext, SecAggClientState } from '../../federation/secure/secagg-client.js';
import { decodeRequest, encodeReply } from '../../federation/wire.js';
import type { Assignment } from '../../protos/messages.js';
import { loadSodium } from '../../shared/sodium.js';
import type { RoundStore } from '../state/round-store.js';

/**
 * Answers one stage of secure aggregation. The protocol's state is saved before the answer is built, so a client that
 * restarts gives the same answer.
 */
export async function answerSecAggStage(
  roundStore: RoundStore,
  { masking: shape, threats }: { masking: FixedPointCodec; threats: ThreatModel },
  { clientId: id, stage, round, turn }: Assignment,
  request: Uint8Array,
): Promise<Uint8Array> {
  const stages = buildStageFields(shape);
  if (!Object.hasOwn(stages, stage)) throw refuse('a secure sum has no such stage');
  const fields: Record<'request' | 'reply', Fields> = stages[stage as SecAggStage];
  const message = { stage, ...decodeRequest(fields.request, request) } as SecAggMessage;
  // A browser fetches the protocol, as it does libsodium, only for a job that needs it.
  const { advanceClient, buildAnswer } = await import('../../federation/secure/secagg-client.js');
  const context: SecAggClientContext = {
    sodium: await loadSodium(),
    id,
    threats,
    shape,
    readHeldVector: (assignmentId) => roundStore.readHeldVector(assignmentId),
  };

  const previousState = (await roundStore.readSecAggState(round, turn)) as SecAggClientState | undefined;
  const nextState = await advanceClient(context, previousState, message);
  if (nextState !== previousState) await roundStore.saveSecAggState(round, turn, nextState);
  return encodeReply(fields.reply, { values: await buildAnswer(context, nextState), weight: 1 });
}
