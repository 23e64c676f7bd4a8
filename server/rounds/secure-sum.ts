import type { SecureAggregationOptions } from '../../federation/aggregation/options.js';
import type { Fields } from '../../federation/fields.js';
import type { FixedPointCodec } from '../../federation/secure/fixed-point.js';
import { buildStageFields, type SecAggStage, type StageAnswer } from '../../federation/secure/messages.js';
import { MIN_SUMMANDS } from '../../federation/secure/parameters.js';
import {
  advanceServer,
  type SecAggServerContext,
  type SecAggServerState,
  type StageDispatch,
} from '../../federation/secure/secagg-server.js';
import { decodeReply, maxEncodedBytes } from '../../federation/wire.js';
import { loadSodium } from '../../shared/sodium.js';
import type { AcceptedReply, Accumulator, ReplyTotals } from './accumulators.js';
import type { JournalEntry, RoundJournal } from './round-journal.js';
import type { TaskDispatcher, TaskRequest } from './task-dispatcher.js';
import { QuorumError } from './wait-rule.js';

/** Under secure aggregation a client answers the task itself with no fields, which only says that its reply is ready. */
const readyAccumulator: Accumulator<readonly AcceptedReply[]> = {
  maxReplyBytes: maxEncodedBytes({}),
  keeps: 'views',
  add: (bytes) => void decodeReply({}, bytes),
  result: (accepted) => accepted,
};

/** Decodes the answers to one stage for the protocol's state machine. Its result is the clients that answered. */
const createStageAccumulator = <S extends SecAggStage>(
  answerFields: Fields,
  addAnswer: StageDispatch<S>['addAnswer'],
): Accumulator<string[]> => ({
  maxReplyBytes: maxEncodedBytes(answerFields),
  keeps: 'views',
  add: (bytes, client) => addAnswer(decodeReply(answerFields, bytes).values as StageAnswer<S>, client),
  result: (accepted) => accepted.map(({ client }) => client),
});

async function createProtocolContext(
  { task, turn, quorum, waitRule }: TaskRequest,
  masking: FixedPointCodec,
  dispatcher: TaskDispatcher,
): Promise<SecAggServerContext> {
  const stageFields = buildStageFields(masking);
  return {
    sodium: await loadSodium(),
    threats: dispatcher.context.job.privacy.secureAggregation as SecureAggregationOptions,
    shape: masking,
    quorum,
    dispatchStage({ stage, members, quorum, suffices, buildRequest, addAnswer }) {
      const { request: fields, reply: answerFields } = stageFields[stage];
      return dispatcher.dispatch(
        { task, turn, stage, members, quorum, suffices, waitRule, fields, values: buildRequest },
        createStageAccumulator(answerFields, addAnswer),
      );
    },
  };
}

function dispatchTraining(request: TaskRequest, dispatcher: TaskDispatcher): Promise<readonly AcceptedReply[]> {
  const { task, members, quorum } = request;
  if (members.length < MIN_SUMMANDS)
    throw new QuorumError(`"${task}" has ${members.length} clients, and a secure sum needs ${MIN_SUMMANDS}.`);
  return dispatcher.dispatch({ ...request, quorum: Math.max(quorum, MIN_SUMMANDS) }, readyAccumulator);
}

/**
 * Sums a task's replies without seeing any one of them. Clients train first and the four quick stages of SecAgg+ follow,
 * so that few drop out between stages. With `interrupted`, it resumes at the unmasking of that earlier attempt.
 */
export async function sumSecurely(
  request: TaskRequest,
  masking: FixedPointCodec,
  { dispatcher, journal }: { dispatcher: TaskDispatcher; journal: RoundJournal },
  interrupted?: JournalEntry,
): Promise<ReplyTotals> {
  const context = await createProtocolContext(request, masking, dispatcher);
  let accepted = interrupted?.accepted ?? (await dispatchTraining(request, dispatcher));
  let state: SecAggServerState = interrupted?.sealed ?? {
    stage: 'keys',
    held: Object.fromEntries(accepted.map(({ client, id }) => [client, id])),
  };
  while (state.stage !== 'done') {
    state = await advanceServer(context, state);
    if (state.stage !== 'unmask') continue;
    // Clients unmask one set of survivors only, so that set must be stored before they are asked.
    const survivors = new Set(state.survivors);
    accepted = accepted.filter(({ client }) => survivors.has(client));
    await journal.write(request.turn, { task: request.task, accepted, sealed: state });
  }
  return { accepted, ...masking.decode(state.sum) };
}
