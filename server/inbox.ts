import type {
  Assignment,
  Sent,
  SubmitRequest,
  SubmitResponse,
  UploadRequest,
  UploadResponse,
} from '../protos/messages.js';
import { CoveyError } from '../shared/errors.js';
import { refuse } from '../shared/fields.js';
import { digestOf } from '../shared/node/hash.js';
import { Turns } from '../shared/turns.js';
import type { Exchange } from './exchange.js';
import { Rejection } from './rejection.js';
import type { Spool } from './spool.js';

export type Issued = Sent<Assignment> & { id: string };

/** The task that is open. */
export interface OpenTask {
  readonly exchange: Exchange;
  /** By client. */
  readonly assignments: ReadonlyMap<string, Issued>;
  readonly maxBytes: number;
  /** Whether accepted replies stay in the spool. */
  readonly keepsReplies: boolean;
  /** Takes a reply whole, or throws a `payload` error and takes none of it. */
  take(bytes: Uint8Array, client: string): void;
  /** Called just before the exchange hears of an answer. */
  onAnswer(client: string, outcome: { keptState: boolean } | { refusal: string }): void;
}

const MAX_REASON_LENGTH = 400;
/** A client's words end up on the operator's terminal. */
const printable = (text: string) => text.slice(0, MAX_REASON_LENGTH).replace(/\p{C}/gu, ' ');

/** Receives replies to the open task. They are checked one at a time, so only one is ever in memory. */
export class Inbox {
  task: OpenTask | undefined;
  readonly #turns = new Turns();
  /** Each client's last verdict, for when the acknowledgement was lost and it asks again. */
  readonly #verdicts = new Map<string, { assignmentId: string; response: SubmitResponse }>();

  constructor(private readonly spool: Spool) {}

  /** The assignment that a client has yet to answer. */
  openFor(client: string): Issued | undefined {
    return this.task?.exchange.awaits(client) ? this.task.assignments.get(client) : undefined;
  }

  upload(request: UploadRequest): UploadResponse {
    const task = this.#awaiting(request);
    if (!task || request.size > task.maxBytes) return { received: 0, closed: true };
    if (request.offset + request.chunk.length > request.size)
      throw new Rejection('INVALID_ARGUMENT', 'The chunk ends after the reply does.');
    try {
      return { received: this.spool.receive(request), closed: false };
    } catch (error) {
      task.exchange.abort(error);
      throw error;
    }
  }

  submit(request: SubmitRequest): Promise<SubmitResponse> {
    return this.#turns.take(async () => {
      const { clientId, assignmentId } = request;
      const task = this.#awaiting(request);
      try {
        if (task) await this.#judge(task, request);
      } catch (error) {
        // The server's own trouble, such as a full disk, ends the run; it is never held against a client.
        if (!(error instanceof Rejection)) task?.exchange.abort(error);
        throw error;
      }
      const last = this.#verdicts.get(clientId);
      return last?.assignmentId === assignmentId ? last.response : { verdict: 'VERDICT_LATE', reason: '' };
    });
  }

  #awaiting({ clientId, assignmentId }: { clientId: string; assignmentId: string }): OpenTask | undefined {
    return this.openFor(clientId)?.id === assignmentId ? this.task : undefined;
  }

  async #judge(task: OpenTask, request: SubmitRequest): Promise<void> {
    const { clientId, assignmentId, keptState } = request;
    const bytes = await this.#bytesOf(task, request);
    // The deadline may have passed during the read. From here on nothing waits, so a reply that is taken also counts.
    if (!this.#awaiting(request)) return;
    const refusal = this.#refusal(task, request, bytes);
    const verdict = refusal ? 'VERDICT_REFUSED' : 'VERDICT_ACCEPTED';
    this.#verdicts.set(clientId, { assignmentId, response: { verdict, reason: refusal ?? '' } });
    task.onAnswer(clientId, refusal ? { refusal } : { keptState });
    if (refusal) task.exchange.refuse(clientId, refusal);
    else task.exchange.accept(clientId);
    if (refusal || !task.keepsReplies) await this.spool.discard(assignmentId);
  }

  async #bytesOf(task: OpenTask, request: SubmitRequest): Promise<Uint8Array | undefined> {
    const { assignmentId, reply } = request;
    if (!reply || reply.size > task.maxBytes) return undefined;
    if (reply.content.length > 0) return reply.content;
    if (!this.spool.holds(assignmentId, reply))
      throw new Rejection('ABORTED', 'The upload of this reply is not complete.');
    return this.spool.read(assignmentId).catch((error) => {
      if (this.#awaiting(request)) throw error;
      return undefined;
    });
  }

  #refusal(
    task: OpenTask,
    { clientId, assignmentId, reply, failure }: SubmitRequest,
    bytes?: Uint8Array,
  ): string | undefined {
    try {
      if (!reply) throw refuse(failure || 'it sent no reply');
      if (!bytes || bytes.length > task.maxBytes)
        throw refuse(`it is larger than the ${task.maxBytes} bytes that this task's reply can have`);
      if (bytes.length !== reply.size || digestOf(bytes) !== reply.digest) throw refuse('it does not match its digest');
      task.take(bytes, clientId);
      if (task.keepsReplies && reply.content.length > 0) {
        // A digest of its own sets aside whatever the client may have uploaded under this one.
        this.spool.receive({ assignmentId, digest: `inline ${reply.digest}`, offset: 0, chunk: bytes });
      }
      return undefined;
    } catch (error) {
      if (error instanceof CoveyError && error.code === 'payload') return printable(error.message);
      throw error;
    }
  }
}
