import type { RequestSource } from '../../federation/contract.js';
import type { Fields, FieldValues } from '../../federation/fields.js';
import { encodeRequestChunks, maxEncodedBytes } from '../../federation/wire.js';
import { onAbort } from '../../shared/async/abort.js';
import { CoveyError } from '../../shared/errors.js';
import { sha256Sync } from '../../shared/node/hash.js';
import type { DispatchContext } from './context.js';
import { QuorumBarrier, type QuorumRules } from './quorum.js';
import type { PendingAssignment, SentAssignment } from './reply-receiver.js';

export interface AssignmentRequest {
  readonly task: string;
  /** How many tasks the round has asked before this one. The stages of a secure sum share their task's. */
  readonly turn: number;
  readonly stage?: string;
  readonly clipNorm?: number;
  readonly members: readonly string[];
  readonly fields: Fields;
  readonly values: RequestSource<Fields>;
  /** If a relay may send the sum of several replies: how to take one whole, or throw a `payload` error. */
  readonly merging?: { readonly maxBytes: number; take(bytes: Uint8Array, replies: number): void };
}

export interface TaskRequest extends AssignmentRequest, Pick<QuorumRules, 'quorum' | 'suffices'> {
  readonly reply: Fields;
  /** Whether accepted replies stay in the spool. */
  readonly keepsReplies?: boolean;
  /** `accumulate` keeps no view of the bytes, so the next reply may overwrite them. */
  readonly reusesBuffer?: boolean;
  /** Takes a reply whole, or throws a `payload` error and takes none of it. */
  accumulate(bytes: Uint8Array, client: string): void;
}

/** Whose reply was accepted, and to which assignment. */
export interface AcceptedReply {
  readonly client: string;
  readonly id: string;
  readonly keptState: boolean;
}

/** Puts the questions of one round to clients. */
export class TaskDispatcher {
  readonly traffic = { bytesDown: 0, bytesUp: 0 };
  /** The private states that become final if this round commits. */
  readonly stateIds = new Map<string, string>();

  constructor(
    readonly context: DispatchContext,
    readonly round: number,
  ) {}

  assign({ task, turn, stage, clipNorm, members, fields, values, merging }: AssignmentRequest): SentAssignment[] {
    const { roster, spool, setupDigest } = this.context;
    const spoolRequest = (clientValues: FieldValues<Fields>) => {
      try {
        return spool.offer(encodeRequestChunks(fields, clientValues));
      } catch (error) {
        throw error instanceof CoveyError && error.code === 'payload'
          ? new CoveyError('failed', `the request for "${task}" cannot be sent: ${error.message}`)
          : error;
      }
    };
    const { round } = this;
    let sharedRequest: ReturnType<typeof spoolRequest> | undefined;
    return members.map((clientId) => {
      if (typeof values !== 'function') sharedRequest ??= spoolRequest(values);
      const request = sharedRequest ?? spoolRequest((values as (client: string) => FieldValues<Fields>)(clientId));
      this.traffic.bytesDown += request.size ?? 0;
      const stateId = this.stateIds.get(clientId) ?? roster.getStateId(clientId);
      const hash = sha256Sync(
        JSON.stringify([setupDigest, round, turn, task, stage, clipNorm, clientId, request.digest, stateId]),
      );
      return {
        id: `${round}-${hash.slice(0, 32)}`,
        clientId,
        round,
        turn,
        task,
        stage,
        clipNorm,
        request,
        stateId,
        summable: merging && true,
      };
    });
  }

  /** Carries out one exchange. The result is in the order of the members. */
  async dispatch(taskRequest: TaskRequest): Promise<AcceptedReply[]> {
    const { roster, receiver, deadlineMs, signal, emit } = this.context;
    const { round } = this;
    const { task, stage, members, quorum, suffices, keepsReplies = false } = taskRequest;
    const assignments = new Map(this.assign(taskRequest).map((assignment) => [assignment.clientId, assignment]));
    const accepted = new Map<string, AcceptedReply>();
    const barrier: QuorumBarrier = new QuorumBarrier({
      members,
      quorum,
      suffices,
      deadlineMs,
      onOverdue: (missing) => emit({ event: 'waiting', round, needed: Math.max(1, quorum - accepted.size), missing }),
      onShut() {
        for (const client of barrier.pending) {
          receiver.withdraw(client);
          roster.getSession(client)?.send({ withdrawal: { assignmentId: assignments.get(client)?.id } });
        }
      },
    });
    const maxBytes = maxEncodedBytes(taskRequest.reply);
    const merging: PendingAssignment['merging'] = taskRequest.merging && {
      maxBytes: taskRequest.merging.maxBytes,
      take: (bytes, replies) => {
        taskRequest.merging?.take(bytes, replies);
        this.traffic.bytesUp += bytes.length;
      },
      atOnce: (resolveAll) => barrier.batch(resolveAll),
    };
    for (const [client, assignment] of assignments) {
      receiver.expect({
        merging,
        assignment,
        maxBytes,
        keepsReply: keepsReplies,
        reusesBuffer: taskRequest.reusesBuffer,
        abort: (error) => barrier.abort(error),
        accumulate: (bytes) => {
          taskRequest.accumulate(bytes, client);
          this.traffic.bytesUp += bytes.length;
        },
        resolve(outcome) {
          if ('refusal' in outcome) emit({ event: 'refused', round, task, client, reason: outcome.refusal });
          else accepted.set(client, { client, id: assignment.id, ...outcome });
          if (!stage)
            emit({
              event: 'answered',
              round,
              task,
              answered: members.length - barrier.pending.size + 1,
              asked: members.length,
            });
          if ('refusal' in outcome) barrier.refuse(client, outcome.refusal);
          else barrier.accept(client);
        },
      });
      roster.getSession(client)?.send({ assignment });
    }
    for (const [client, reason] of roster.evicted) if (assignments.has(client)) receiver.dismiss(client, reason);

    const stopListening = onAbort(signal, () => barrier.abort(signal.reason));
    const contributors = await barrier.closed.finally(stopListening);
    return contributors.map((client) => accepted.get(client) as AcceptedReply);
  }
}
