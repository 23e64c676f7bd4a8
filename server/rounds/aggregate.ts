import { ExactSum, maxSumBytes } from '../../federation/aggregation/exact-sum.js';
import type { SecureAggregationOptions } from '../../federation/aggregation/options.js';
import type { ReplyPipeline } from '../../federation/aggregation/pipeline.js';
import { computeRobustTotals } from '../../federation/aggregation/robust.js';
import { type PartTotal, totalsToValues } from '../../federation/aggregation/totals.js';
import type { RequestOptions } from '../../federation/contract.js';
import type { Fields, FieldValues } from '../../federation/fields.js';
import { addRelease, type PrivacyAccountant, type PrivacySpent } from '../../federation/privacy/accountant.js';
import type { FixedPointCodec } from '../../federation/secure/fixed-point.js';
import { buildStageFields } from '../../federation/secure/messages.js';
import { MIN_SUMMANDS } from '../../federation/secure/parameters.js';
import {
  advanceServer,
  type SecAggServerContext,
  type SecAggServerState,
} from '../../federation/secure/secagg-server.js';
import { decodeReply } from '../../federation/wire.js';
import { CoveyError } from '../../shared/errors.js';
import { SecretRandom } from '../../shared/random/secret.js';
import { loadSodium } from '../../shared/sodium.js';
import type { JournalEntry, RoundJournal } from './journal.js';
import type { AcceptedReply, TaskDispatcher, TaskRequest } from './task-dispatcher.js';

/** One call of `sum` or `mean`. */
export interface AggregateRequest {
  readonly how: 'sum' | 'mean';
  readonly pipeline: ReplyPipeline;
  readonly poll: Omit<TaskRequest, 'accumulate'>;
  readonly check?: RequestOptions['check'];
  readonly budget?: PrivacyAccountant;
  readonly dispatcher: TaskDispatcher;
  readonly journal: RoundJournal;
}

interface SumResult {
  readonly totals: readonly PartTotal[];
  readonly accepted: readonly AcceptedReply[];
  /** Values that were too large for a secure sum. */
  readonly clipped?: number;
  /** To call when the totals have been read. */
  done?(): void;
}

async function plainSum({ pipeline, poll, check, dispatcher }: AggregateRequest): Promise<SumResult> {
  const { fields, rule, mechanism } = pipeline;
  const sum = new ExactSum(fields);
  const replies = new Map<string, FieldValues<Fields>>();
  const accumulate: TaskRequest['accumulate'] = (bytes, client) => {
    const reply = pipeline.receive(bytes);
    // Privacy does not rest on the client's having clipped.
    const clippedReply = mechanism?.clip(reply, poll.clipNorm as number) ?? reply;
    check?.(mechanism?.restore(reply.values) ?? reply.values, client);
    if (rule) replies.set(client, reply.values);
    else sum.add(clippedReply);
  };
  // Whatever must see each reply keeps a relay from adding them up.
  const merging = rule || check || mechanism ? undefined : { maxBytes: maxSumBytes(fields), take: sum.merge.bind(sum) };
  const accepted =
    poll.members.length > 0
      ? await dispatcher.dispatch({ ...poll, accumulate, merging, reusesBuffer: !rule && !check })
      : [];
  const orderedReplies = () => accepted.map(({ client }) => replies.get(client) as FieldValues<Fields>);
  return {
    accepted,
    totals: rule ? computeRobustTotals(rule, fields, orderedReplies()) : sum.totals,
    done: () => sum.free(),
  };
}

/** Clients train first, and then the quick stages follow, so that few drop out between them. */
async function secureSum(
  { pipeline, poll, dispatcher, journal }: AggregateRequest,
  masking: FixedPointCodec,
  journalEntry?: JournalEntry,
): Promise<SumResult> {
  const { task, turn, members, quorum } = poll;
  if (!journalEntry && members.length < MIN_SUMMANDS)
    throw new CoveyError(
      'failed',
      `"${task}" has ${members.length} clients left, and a secure sum needs ${MIN_SUMMANDS}.`,
    );
  const stages = buildStageFields(masking);
  const context: SecAggServerContext = {
    sodium: await loadSodium(),
    threats: dispatcher.context.job.privacy.secureAggregation as SecureAggregationOptions,
    shape: masking,
    quorum,
    async poll({ request: values, take, ...stageRequest }) {
      const { request: fields, reply } = stages[stageRequest.stage];
      const answered = await dispatcher.dispatch({
        ...stageRequest,
        task,
        turn,
        fields,
        values,
        reply,
        accumulate: (bytes, client) => take(decodeReply(reply, bytes).values as Parameters<typeof take>[0], client),
      });
      return answered.map(({ client }) => client);
    },
  };

  let accepted =
    journalEntry?.accepted ??
    (await dispatcher.dispatch({
      ...poll,
      quorum: Math.max(quorum, MIN_SUMMANDS),
      accumulate: (bytes) => void pipeline.receive(bytes),
    }));
  let state: SecAggServerState = journalEntry?.sealed ?? {
    stage: 'keys',
    held: Object.fromEntries(accepted.map(({ client, id }) => [client, id])),
  };
  while (state.stage !== 'done') {
    state = await advanceServer(context, state);
    if (state.stage !== 'unmask') continue;
    const survivors = new Set(state.survivors);
    accepted = accepted.filter(({ client }) => survivors.has(client));
    await journal.write(turn, { task, accepted, sealed: state });
  }
  return { accepted, ...masking.decode(state.sum) };
}

async function releaseSum(
  request: AggregateRequest,
  journalEntry?: JournalEntry,
): Promise<JournalEntry & Required<Pick<JournalEntry, 'released'>>> {
  const { how, pipeline, journal } = request;
  const { task, turn } = request.poll;
  const { mechanism, masking } = pipeline;
  if (!mechanism) {
    const {
      totals,
      accepted,
      clipped = 0,
      done,
    } = await (masking ? secureSum(request, masking, journalEntry) : plainSum(request));
    const entry = { task, accepted, released: { values: totalsToValues(pipeline.fields, totals, how), clipped } };
    done?.();
    if (masking) await journal.write(turn, entry);
    return entry;
  }

  const budget = request.budget as PrivacyAccountant;
  const account = addRelease(journal.account as PrivacySpent, journal.charges);
  if (!budget.allows(account))
    throw new CoveyError('failed', `one more sum of "${task}" would pass privacy.dp.epsilon.`);
  const clipNorm = account.clipNorms[task] ?? budget.options.clipNorm;
  const clippedRequest = { ...request, poll: { ...request.poll, clipNorm } };
  const { totals, accepted, done } = await (masking
    ? secureSum(clippedRequest, masking, journalEntry)
    : plainSum(clippedRequest));
  const noiseParameters = {
    clipNorm,
    noiseMultiplier: account.noiseMultiplier,
    expected: budget.expected,
    random: new SecretRandom(),
  };
  const noised = mechanism.release(totals, how, noiseParameters);
  done?.();
  // The count of clipped values has no noise, and so is withheld.
  const entry = { task, accepted, released: { values: noised.values, clipped: 0 } };
  await journal.write(turn, entry, { ...account, clipNorms: { ...account.clipNorms, [task]: noised.clipNorm } });
  return entry;
}

/**
 * Adds up a task's replies by its route. A sum that an earlier attempt at the round got too far with is taken up from
 * there.
 */
export async function aggregate(request: AggregateRequest) {
  const { pipeline, poll, journal } = request;
  const journalEntry = await journal.read(poll.turn);
  if (journalEntry && journalEntry.task !== poll.task)
    throw new CoveyError(
      'failed',
      `an earlier attempt had summed "${journalEntry.task}" where the method now asks for "${poll.task}".`,
    );
  const { accepted, released } = journalEntry?.released
    ? { ...journalEntry, released: journalEntry.released }
    : await releaseSum(request, journalEntry);
  return {
    accepted,
    clipped: released.clipped,
    values: pipeline.mechanism?.restore(released.values) ?? released.values,
  };
}
