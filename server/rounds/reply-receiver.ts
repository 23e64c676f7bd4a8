import { refuse } from '../../federation/fields.js';
import type {
  Assignment,
  Sent,
  SubmitRequest,
  SubmitResponse,
  UploadRequest,
  UploadResponse,
} from '../../protos/messages.js';
import { Mutex } from '../../shared/async/mutex.js';
import { CoveyError } from '../../shared/errors.js';
import { freeBuffer } from '../../shared/free-buffer.js';
import { sha256Sync } from '../../shared/node/hash.js';
import { toPrintable } from '../../shared/printable.js';
import { StatusError } from '../transport/status-error.js';
import type { Accumulator } from './accumulators.js';
import type { PayloadSpool } from './payload-spool.js';
import type { TimelineRecorder } from './timeline.js';

export type SentAssignment = Sent<Assignment> & Pick<Assignment, 'id' | 'clientId' | 'round' | 'task'>;

/** What became of one submission: a client's reply, or a relay's sum of several. */
export interface ReplyOutcome {
  readonly answers: readonly { readonly assignment: SentAssignment; readonly keptState: boolean }[];
  /** The size of what the accumulator took. */
  readonly bytes: number;
  /** Why it was refused. Without this, it was accepted. */
  readonly refusal?: string;
}

/** What waits for replies: an open task, the buffer of asynchronous rounds, or a relay. */
export interface ReplyConsumer {
  readonly accumulator: Omit<Accumulator<unknown>, 'result'>;
  onOutcome(outcome: ReplyOutcome): void;
  /** For the server's own trouble, such as a full disk. That ends the run, and is never held against a client. */
  abort(error: unknown): void;
}

interface PendingAssignment {
  readonly assignment: SentAssignment;
  readonly consumer: ReplyConsumer;
}

/** The replies to a task differ a little in the length of their headers. */
const SCRATCH_SLACK_BYTES = 4096;

const getMaxBytes = ({ accumulator }: ReplyConsumer, isRelaySum: boolean) =>
  isRelaySum ? (accumulator.maxMergeBytes ?? 0) : accumulator.maxReplyBytes;

/**
 * Handles Upload and Submit: it checks each reply's size and digest, and hands it to whatever waits for it. Replies are
 * read one at a time, so only one is ever in memory.
 */
export class ReplyReceiver {
  /** By client, since a client has at most one unanswered assignment. */
  readonly #pending = new Map<string, PendingAssignment>();
  readonly #mutex = new Mutex();
  /** Each client's last verdict, for when the acknowledgement was lost and it submits again. */
  readonly #verdicts = new Map<string, { assignmentId: string; response: SubmitResponse }>();
  /** Replies are read into this buffer if their accumulator keeps nothing. It is freed when none is pending. */
  #scratch = new Uint8Array();

  constructor(
    private readonly spool: PayloadSpool,
    private readonly timeline?: TimelineRecorder,
  ) {}

  /** The clients that have yet to answer. */
  get pendingClients(): string[] {
    return [...this.#pending.keys()];
  }

  getAssignment(client: string): SentAssignment | undefined {
    return this.#pending.get(client)?.assignment;
  }

  expect(assignment: SentAssignment, consumer: ReplyConsumer): void {
    const { clientId, task, stage } = assignment;
    this.#pending.set(clientId, { assignment, consumer });
    this.timeline?.beginSpan(clientId, stage ? 'secure sum' : task);
  }

  /** From now on the client's reply is late. */
  withdraw(client: string): void {
    if (this.#pending.delete(client)) this.timeline?.endSpan(client, 'missed');
  }

  /** Drops what is remembered of a client that has left for good. */
  forget(client: string): void {
    this.#verdicts.delete(client);
  }

  /** Counts a client that will never answer as refused. */
  dismiss(client: string, refusal: string): void {
    const pending = this.#pending.get(client);
    if (!pending) return;
    const answers = [{ assignment: pending.assignment, keptState: false }];
    this.#settle(pending.consumer, { answers, bytes: 0, refusal });
  }

  upload(request: UploadRequest): UploadResponse {
    const consumer = this.#findPending(request)?.consumer;
    if (!consumer || request.size > getMaxBytes(consumer, request.summands > 0)) return { received: 0, closed: true };
    if (request.offset + request.chunk.length > request.size)
      throw new StatusError('INVALID_ARGUMENT', 'The chunk ends after the reply does.');
    try {
      return { received: this.spool.receive(request), closed: false };
    } catch (error) {
      consumer.abort(error);
      throw error;
    }
  }

  submit(request: SubmitRequest): Promise<SubmitResponse> {
    return this.#mutex.runExclusive(async () => {
      const consumer = this.#findPending(request)?.consumer;
      try {
        if (consumer) await this.#processSubmission(consumer, request);
      } catch (error) {
        if (!(error instanceof StatusError)) consumer?.abort(error);
        throw error;
      } finally {
        if (this.#pending.size === 0 && this.#scratch.length > 0) this.#resizeScratch(0);
      }
      const lastVerdict = this.#verdicts.get(request.clientId);
      return lastVerdict?.assignmentId === request.assignmentId
        ? lastVerdict.response
        : { verdict: 'VERDICT_LATE', reason: '' };
    });
  }

  #findPending({ clientId, assignmentId }: { clientId: string; assignmentId: string }): PendingAssignment | undefined {
    const pending = this.#pending.get(clientId);
    return pending?.assignment.id === assignmentId ? pending : undefined;
  }

  async #processSubmission(consumer: ReplyConsumer, request: SubmitRequest): Promise<void> {
    const isRelaySum = request.summands.length > 0;
    if (isRelaySum) checkRelaySum(consumer, request);
    const bytes = await this.#readReply(consumer, request);
    // The deadline may have passed during the read. From here on nothing waits, so a reply that is added also counts.
    const answers = [];
    for (const answer of isRelaySum ? request.summands : [request]) {
      const pending = this.#findPending(answer);
      // A sum cannot be taken apart, so it is late unless every one of its replies is still awaited.
      if (pending?.consumer !== consumer) return;
      answers.push({ assignment: pending.assignment, keptState: answer.keptState });
    }
    const refusal = this.#tryAccumulate(consumer, request, bytes);
    this.#settle(consumer, { answers, bytes: refusal === undefined ? (bytes?.length ?? 0) : 0, refusal });
  }

  /** Resolves with nothing if there is no reply, if it is too large, or if its task closed and its file has gone. */
  async #readReply(consumer: ReplyConsumer, request: SubmitRequest): Promise<Uint8Array | undefined> {
    const { assignmentId, reply, summands } = request;
    if (!reply || reply.size > getMaxBytes(consumer, summands.length > 0)) return undefined;
    const usesScratch = consumer.accumulator.keeps === 'nothing';
    if (reply.content.length > 0) {
      if (!usesScratch) return reply.content;
      // In its message a reply is seldom aligned, and each of its tensors would be copied to a buffer of its own.
      const aligned = this.#getScratch(reply.content.length);
      aligned.set(reply.content);
      return aligned;
    }
    if (!this.spool.hasReply(assignmentId, reply))
      throw new StatusError('ABORTED', 'The upload of this reply is not complete.');
    return this.spool.read(assignmentId, usesScratch ? this.#getScratch(reply.size) : undefined).catch((error) => {
      if (this.#findPending(request)) throw error;
      return undefined;
    });
  }

  /** Returns why the reply is refused, if it is. */
  #tryAccumulate(consumer: ReplyConsumer, request: SubmitRequest, bytes?: Uint8Array): string | undefined {
    const { accumulator } = consumer;
    const { clientId, assignmentId, reply, failure, summands } = request;
    const maxBytes = getMaxBytes(consumer, summands.length > 0);
    try {
      if (!reply) throw refuse(failure || 'it sent no reply');
      if (!bytes || bytes.length > maxBytes)
        throw refuse(`it is larger than the ${maxBytes} bytes that this task's reply can have`);
      if (bytes.length !== reply.size || sha256Sync(bytes) !== reply.digest)
        throw refuse('it does not match its digest');
      if (summands.length > 0) accumulator.merge?.(bytes, summands.length);
      else accumulator.add(bytes, clientId);
      if (accumulator.keeps === 'file' && reply.content.length > 0) {
        // The changed digest makes the spool drop whatever the client may also have uploaded for this assignment.
        this.spool.receive({ assignmentId, digest: `inline ${reply.digest}`, offset: 0, chunk: bytes });
      }
      return undefined;
    } catch (error) {
      if (error instanceof CoveyError && error.code === 'payload') return toPrintable(error.message);
      throw error;
    }
  }

  #settle(consumer: ReplyConsumer, outcome: ReplyOutcome): void {
    const { answers, refusal } = outcome;
    const isAccepted = refusal === undefined;
    const response: SubmitResponse = {
      verdict: isAccepted ? 'VERDICT_ACCEPTED' : 'VERDICT_REFUSED',
      reason: refusal ?? '',
    };
    for (const { assignment } of answers) {
      const { id, clientId } = assignment;
      this.#verdicts.set(clientId, { assignmentId: id, response });
      this.#pending.delete(clientId);
      this.timeline?.endSpan(clientId, isAccepted ? 'accepted' : 'refused', refusal);
      if (!isAccepted || consumer.accumulator.keeps !== 'file') this.spool.discard(id);
    }
    consumer.onOutcome(outcome);
  }

  #getScratch(size: number): Uint8Array {
    if (this.#scratch.length < size) this.#resizeScratch(size + SCRATCH_SLACK_BYTES);
    return this.#scratch.subarray(0, size);
  }

  #resizeScratch(size: number): void {
    freeBuffer(this.#scratch);
    this.#scratch = new Uint8Array(size);
  }
}

/** A relay submits a sum under its first summand's name. */
function checkRelaySum({ accumulator }: ReplyConsumer, { clientId, summands }: SubmitRequest): void {
  const hasRepeats = new Set(summands.map((summand) => summand.clientId)).size < summands.length;
  if (!accumulator.merge || summands[0].clientId !== clientId || hasRepeats)
    throw new StatusError('INVALID_ARGUMENT', 'These replies cannot be sent as a sum.');
}
