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
import type { Spool } from './spool.js';
import { TimelineRecorder } from './timeline.js';

export type SentAssignment = Sent<Assignment> & { id: string; clientId: string; round: number };

export type ReplyOutcome = { keptState: boolean } | { refusal: string };

/** An assignment that has yet to be answered. A client has at most one. */
export interface PendingAssignment {
  readonly assignment: SentAssignment;
  readonly maxBytes: number;
  /** Whether an accepted reply stays in the spool. */
  readonly keepsReply: boolean;
  /** `accumulate` keeps no view of the bytes, so the next reply may overwrite them. */
  readonly reusesBuffer?: boolean;
  /** Takes a reply whole, or throws a `payload` error and takes none of it. */
  accumulate(bytes: Uint8Array): void;
  /** For a relay's sum of several replies. The assignments of one task share it. */
  readonly merging?: {
    readonly maxBytes: number;
    take(bytes: Uint8Array, replies: number): void;
    atOnce(resolveAll: () => void): void;
  };
  resolve(outcome: ReplyOutcome): void;
  /** For the server's own trouble, such as a full disk. That ends the run, and is never held against a client. */
  abort(error: unknown): void;
}

/** The replies to a task differ a little in the length of their headers. */
const SCRATCH_SLACK_BYTES = 4096;

/** Receives replies. They are checked one at a time, so only one is ever in memory. */
export class ReplyReceiver {
  /** By client. */
  readonly #pending = new Map<string, PendingAssignment>();
  readonly timeline = new TimelineRecorder();
  readonly #mutex = new Mutex();
  /** Each client's last verdict, for when the acknowledgement was lost and it asks again. */
  readonly #verdicts = new Map<string, { assignmentId: string; response: SubmitResponse }>();
  /** What replies that are only borrowed are read into, for as long as more are awaited. */
  #scratch = new Uint8Array();

  constructor(private readonly spool: Spool) {}

  /** The clients that have yet to answer. */
  get pending(): string[] {
    return [...this.#pending.keys()];
  }

  getAssignment(client: string): SentAssignment | undefined {
    return this.#pending.get(client)?.assignment;
  }

  expect(pending: PendingAssignment): void {
    const { clientId, task = '', stage } = pending.assignment;
    this.#pending.set(clientId, pending);
    this.timeline.begin(clientId, stage ? 'secure sum' : task);
  }

  withdraw(client: string): void {
    if (this.#pending.delete(client)) this.timeline.end(client, 'missed');
  }

  upload(request: UploadRequest): UploadResponse {
    const pending = this.#findPending(request);
    const limit = (request.summands > 0 ? pending?.merging : pending)?.maxBytes ?? 0;
    if (!pending || request.size > limit) return { received: 0, closed: true };
    if (request.offset + request.chunk.length > request.size)
      throw new StatusError('INVALID_ARGUMENT', 'The chunk ends after the reply does.');
    try {
      return { received: this.spool.receive(request), closed: false };
    } catch (error) {
      pending.abort(error);
      throw error;
    }
  }

  submit(request: SubmitRequest): Promise<SubmitResponse> {
    return this.#mutex.runExclusive(async () => {
      const { clientId, assignmentId } = request;
      const pending = this.#findPending(request);
      try {
        if (pending)
          await (request.summands.length > 0
            ? this.#processRelaySum(pending, request)
            : this.#processReply(pending, request));
      } catch (error) {
        if (!(error instanceof StatusError)) pending?.abort(error);
        throw error;
      } finally {
        if (this.#pending.size === 0 && this.#scratch.length > 0) this.#resizeScratch(0);
      }
      const lastVerdict = this.#verdicts.get(clientId);
      return lastVerdict?.assignmentId === assignmentId
        ? lastVerdict.response
        : { verdict: 'VERDICT_LATE', reason: '' };
    });
  }

  /** Stops waiting for a client that will never answer. */
  dismiss(client: string, refusal: string): void {
    const pending = this.#pending.get(client);
    if (pending) this.#resolve(pending, { refusal });
  }

  #findPending({ clientId, assignmentId }: { clientId: string; assignmentId: string }): PendingAssignment | undefined {
    const pending = this.#pending.get(clientId);
    return pending?.assignment.id === assignmentId ? pending : undefined;
  }

  async #processReply(pending: PendingAssignment, request: SubmitRequest): Promise<void> {
    const bytes = await this.#readReply(pending, request);
    // The deadline may have passed during the read. From here on nothing waits, so a reply that is taken also counts.
    if (this.#findPending(request) !== pending) return;
    const refusal = this.#tryAccumulate(pending, request, bytes);
    this.#resolve(pending, refusal ? { refusal } : { keptState: request.keptState });
  }

  /** A sum cannot be taken apart, so it is late unless every one of its replies is still awaited. */
  async #processRelaySum(first: PendingAssignment, request: SubmitRequest): Promise<void> {
    const { merging } = first;
    const { summands } = request;
    if (
      !merging ||
      summands[0].clientId !== request.clientId ||
      new Set(summands.map(({ clientId }) => clientId)).size < summands.length
    )
      throw new StatusError('INVALID_ARGUMENT', 'These replies cannot be sent as a sum.');
    const mergedPending = {
      ...first,
      maxBytes: merging.maxBytes,
      accumulate: (bytes: Uint8Array) => merging.take(bytes, summands.length),
    };
    const bytes = await this.#readReply(mergedPending, request);
    const pendingSummands = summands.map((summand) => this.#findPending(summand));
    if (!pendingSummands.every((each): each is PendingAssignment => each?.merging === merging)) return;
    const refusal = this.#tryAccumulate(mergedPending, request, bytes);
    merging.atOnce(() => {
      for (const [i, pending] of pendingSummands.entries())
        this.#resolve(pending, refusal ? { refusal } : { keptState: summands[i].keptState });
    });
  }

  #resolve({ assignment: { id, clientId }, keepsReply, resolve }: PendingAssignment, outcome: ReplyOutcome): void {
    const refused = 'refusal' in outcome;
    const response: SubmitResponse = refused
      ? { verdict: 'VERDICT_REFUSED', reason: outcome.refusal }
      : { verdict: 'VERDICT_ACCEPTED', reason: '' };
    this.#verdicts.set(clientId, { assignmentId: id, response });
    this.#pending.delete(clientId);
    this.timeline.end(clientId, refused ? 'refused' : 'accepted', response.reason);
    if (refused || !keepsReply) this.spool.discard(id);
    resolve(outcome);
  }

  #getScratch(size: number): Uint8Array {
    if (this.#scratch.length < size) this.#resizeScratch(size + SCRATCH_SLACK_BYTES);
    return this.#scratch.subarray(0, size);
  }

  #resizeScratch(size: number): void {
    freeBuffer(this.#scratch);
    this.#scratch = new Uint8Array(size);
  }

  async #readReply(
    { maxBytes, reusesBuffer }: PendingAssignment,
    request: SubmitRequest,
  ): Promise<Uint8Array | undefined> {
    const { assignmentId, reply } = request;
    if (!reply || reply.size > maxBytes) return undefined;
    // In its message a reply is seldom aligned, and each of its tensors would be copied to a buffer of its own.
    const scratch = reusesBuffer ? this.#getScratch(reply.content.length || reply.size) : undefined;
    scratch?.set(reply.content);
    if (reply.content.length > 0) return scratch ?? reply.content;
    if (!this.spool.hasReply(assignmentId, reply))
      throw new StatusError('ABORTED', 'The upload of this reply is not complete.');
    return this.spool.read(assignmentId, scratch).catch((error) => {
      if (this.#findPending(request)) throw error;
      return undefined;
    });
  }

  #tryAccumulate(
    { maxBytes, keepsReply, accumulate }: PendingAssignment,
    { assignmentId, reply, failure }: SubmitRequest,
    bytes?: Uint8Array,
  ): string | undefined {
    try {
      if (!reply) throw refuse(failure || 'it sent no reply');
      if (!bytes || bytes.length > maxBytes)
        throw refuse(`it is larger than the ${maxBytes} bytes that this task's reply can have`);
      if (bytes.length !== reply.size || sha256Sync(bytes) !== reply.digest)
        throw refuse('it does not match its digest');
      accumulate(bytes);
      if (keepsReply && reply.content.length > 0) {
        // A digest of its own sets aside whatever the client may have uploaded under this one.
        this.spool.receive({ assignmentId, digest: `inline ${reply.digest}`, offset: 0, chunk: bytes });
      }
      return undefined;
    } catch (error) {
      if (error instanceof CoveyError && error.code === 'payload') return toPrintable(error.message);
      throw error;
    }
  }
}
