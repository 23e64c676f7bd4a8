import type { RequestSource } from '../../federation/contract.js';
import type { Fields, FieldValues } from '../../federation/fields.js';
import { encodeRequestChunks, encodeSplitRequest } from '../../federation/wire.js';
import type { Payload, Sent } from '../../protos/messages.js';
import { CoveyError } from '../../shared/errors.js';
import { sha256Sync } from '../../shared/node/hash.js';
import type { Accumulator } from './accumulators.js';
import { OpenTask, type TaskRules } from './open-task.js';
import type { SentAssignment } from './reply-receiver.js';
import type { DispatchContext } from './round-dependencies.js';

/** What to ask, of whom, and how many must answer. */
export interface TaskRequest extends TaskRules {
  /** How many tasks the round has asked before this one. The stages of a secure sum share their task's turn. */
  readonly turn: number;
  /** What a client that does not know a pooled task is asked in its place. */
  readonly plainTask?: string;
  /** The stage of a secure sum. */
  readonly stage?: string;
  /** Under differential privacy, the norm that clients clip their replies to. */
  readonly clipNorm?: number;
  /** Under differential privacy, the noise that the sum will get, for the sites' ledgers. */
  readonly noiseMultiplier?: number;
  readonly fields: Fields;
  /** The same values for every member, or a function that gives each its own. */
  readonly values: RequestSource<Fields>;
}

interface RequestPayloads {
  readonly request: Sent<Payload>;
  readonly frozen?: Sent<Payload>;
}

/** Turns the tasks of one attempt at a round into assignments, and counts the round's traffic. */
export class TaskDispatcher {
  readonly traffic = { bytesDown: 0, bytesUp: 0 };
  /** By client, the private states that become final if this round commits. */
  readonly stateIds = new Map<string, string>();

  constructor(
    readonly context: DispatchContext,
    readonly round: number,
    /** How many times the round has been drawn again. */
    private readonly redraws = 0,
  ) {}

  /** Asks the members, and resolves with what the accumulator made of their replies. */
  async dispatch<Result>(request: TaskRequest, accumulator: Accumulator<Result>): Promise<Result> {
    const assignments = this.createAssignments(request, { summable: accumulator.merge !== undefined });
    const openTask = new OpenTask(this.context, assignments, request, accumulator);
    try {
      return await openTask.run();
    } finally {
      this.traffic.bytesUp += openTask.bytesUp;
    }
  }

  /**
   * An assignment's id is a hash of all that its reply depends on. So a repeat of the round asks under the same id, and
   * a client can send the reply that it has stored. `summable` lets a relay add the replies up.
   */
  createAssignments(taskRequest: TaskRequest, { summable }: { summable: boolean }): SentAssignment[] {
    const { plainTask, turn, stage, clipNorm, noiseMultiplier, members, values } = taskRequest;
    const { roster, reports, setupDigest } = this.context;
    const { round } = this;
    let sharedRequest: RequestPayloads | undefined;
    const getRequest = (client: string) => {
      if (typeof values === 'function') return this.#spoolRequest(taskRequest, values(client));
      sharedRequest ??= this.#spoolRequest(taskRequest, values);
      return sharedRequest;
    };
    return members.map((clientId) => {
      const task = plainTask && !reports.poolsScores(clientId) ? plainTask : taskRequest.task;
      const { request, frozen } = getRequest(clientId);
      this.traffic.bytesDown += request.size ?? 0;
      const stateId = this.stateIds.get(clientId) ?? roster.getStateId(clientId);
      const inputs = [setupDigest, round, turn, task, stage, clipNorm, clientId, request.digest, stateId];
      // A client may take a withdrawal as final, so a redraw must not ask under the same id.
      if (this.redraws > 0) inputs.push(this.redraws);
      if (frozen) inputs.push(frozen.digest);
      const id = `${round}-${sha256Sync(JSON.stringify(inputs)).slice(0, 32)}`;
      return { id, clientId, round, turn, task, stage, clipNorm, noiseMultiplier, request, frozen, stateId, summable };
    });
  }

  #spoolRequest({ task, fields }: TaskRequest, values: FieldValues<Fields>): RequestPayloads {
    const { job, spool } = this.context;
    try {
      // Clients of release 0.1.0 know no second payload, and cannot read a job with `train.freeze`.
      if (!job.train.freeze) return { request: spool.offer(encodeRequestChunks(fields, values)) };
      const { rest, frozen } = encodeSplitRequest(fields, values);
      return { request: spool.offer(rest), frozen: frozen && spool.offer(frozen) };
    } catch (error) {
      if (error instanceof CoveyError && error.code === 'payload')
        throw new CoveyError('failed', `the request for "${task}" cannot be sent: ${error.message}`);
      throw error;
    }
  }
}
