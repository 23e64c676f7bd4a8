import type {
  Assignment,
  Sent,
  SubmitRequest,
  SubmitResponse,
  UploadRequest,
  UploadResponse,
} from '../../protos/messages.js';
import { CoveyError } from '../../shared/errors.js';
import { refuse } from '../../shared/fields.js';
import { free } from '../../shared/free.js';
import { digestOf } from '../../shared/node/hash.js';
import { printable } from '../../shared/printable.js';
import { Turns } from '../../shared/turns.js';
import { Rejection } from '../rejection.js';
import type { Spool } from './spool.js';
import { Timeline } from './timeline.js';

export type Issued = Sent<Assignment> & { id: string; clientId: string; round: number };

export type Outcome = { keptState: boolean } | { refusal: string };

/** An assignment that has yet to be answered. A client has at most one. */
export interface Awaited {
  readonly assignment: Issued;
  readonly maxBytes: number;
  /** Whether an accepted reply stays in the spool. */
  readonly keepsReply: boolean;
  /** `take` keeps no view of the bytes, so the next reply may overwrite them. */
  readonly borrows?: boolean;
  /** Takes a reply whole, or throws a `payload` error and takes none of it. */
  take(bytes: Uint8Array): void;
  /** For a relay's sum of several replies. The assignments of one task share it. */
  readonly merging?: {
    readonly maxBytes: number;
    take(bytes: Uint8Array, replies: number): void;
    atOnce(settle: () => void): void;
  };
  settle(outcome: Outcome): void;
  /** For the server's own trouble, such as a full disk. That ends the run, and is never held against a client. */
  abort(error: unknown): void;
}

/** The replies to a task differ a little in the length of their headers. */
const TRAY_SLACK_BYTES = 4096;

/** Receives replies. They are checked one at a time, so only one is ever in memory. */
export class Inbox {
  /** By client. */
  readonly #awaited = new Map<string, Awaited>();
  readonly timeline = new Timeline();
  readonly #turns = new Turns();
  /** Each client's last verdict, for when the acknowledgement was lost and it asks again. */
  readonly #verdicts = new Map<string, { assignmentId: string; response: SubmitResponse }>();
  /** What replies that are only borrowed are read into, for as long as more are awaited. */
  #tray = new Uint8Array();

  constructor(private readonly spool: Spool) {}

  /** The clients that have yet to answer. */
  get pending(): string[] {
    return [...this.#awaited.keys()];
  }

  assignmentOf(client: string): Issued | undefined {
    return this.#awaited.get(client)?.assignment;
  }

  expect(awaited: Awaited): void {
    const { clientId, task = '', stage } = awaited.assignment;
    this.#awaited.set(clientId, awaited);
    this.timeline.begin(clientId, stage ? 'secure sum' : task);
  }

  withdraw(client: string): void {
    if (this.#awaited.delete(client)) this.timeline.end(client, 'missed');
  }

  upload(request: UploadRequest): UploadResponse {
    const awaited = this.#awaiting(request);
    const limit = (request.summands > 0 ? awaited?.merging : awaited)?.maxBytes ?? 0;
    if (!awaited || request.size > limit) return { received: 0, closed: true };
    if (request.offset + request.chunk.length > request.size)
      throw new Rejection('INVALID_ARGUMENT', 'The chunk ends after the reply does.');
    try {
      return { received: this.spool.receive(request), closed: false };
    } catch (error) {
      awaited.abort(error);
      throw error;
    }
  }

  submit(request: SubmitRequest): Promise<SubmitResponse> {
    return this.#turns.take(async () => {
      const { clientId, assignmentId } = request;
      const awaited = this.#awaiting(request);
      try {
        if (awaited)
          await (request.summands.length > 0 ? this.#judgeSum(awaited, request) : this.#judge(awaited, request));
      } catch (error) {
        if (!(error instanceof Rejection)) awaited?.abort(error);
        throw error;
      } finally {
        if (this.#awaited.size === 0 && this.#tray.length > 0) this.#replaceTray(0);
      }
      const last = this.#verdicts.get(clientId);
      return last?.assignmentId === assignmentId ? last.response : { verdict: 'VERDICT_LATE', reason: '' };
    });
  }

  /** Stops waiting for a client that will never answer. */
  dismiss(client: string, refusal: string): void {
    const awaited = this.#awaited.get(client);
    if (awaited) this.#settle(awaited, { refusal });
  }

  #awaiting({ clientId, assignmentId }: { clientId: string; assignmentId: string }): Awaited | undefined {
    const awaited = this.#awaited.get(clientId);
    return awaited?.assignment.id === assignmentId ? awaited : undefined;
  }

  async #judge(awaited: Awaited, request: SubmitRequest): Promise<void> {
    const bytes = await this.#bytesOf(awaited, request);
    // The deadline may have passed during the read. From here on nothing waits, so a reply that is taken also counts.
    if (this.#awaiting(request) !== awaited) return;
    const refusal = this.#refusal(awaited, request, bytes);
    this.#settle(awaited, refusal ? { refusal } : { keptState: request.keptState });
  }

  /** A sum cannot be taken apart, so it is late unless every one of its replies is still awaited. */
  async #judgeSum(first: Awaited, request: SubmitRequest): Promise<void> {
    const { merging } = first;
    const { summands } = request;
    if (
      !merging ||
      summands[0].clientId !== request.clientId ||
      new Set(summands.map(({ clientId }) => clientId)).size < summands.length
    )
      throw new Rejection('INVALID_ARGUMENT', 'These replies cannot be sent as a sum.');
    const whole = {
      ...first,
      maxBytes: merging.maxBytes,
      take: (bytes: Uint8Array) => merging.take(bytes, summands.length),
    };
    const bytes = await this.#bytesOf(whole, request);
    const all = summands.map((each) => this.#awaiting(each));
    if (!all.every((each): each is Awaited => each?.merging === merging)) return;
    const refusal = this.#refusal(whole, request, bytes);
    merging.atOnce(() => {
      for (const [i, each] of all.entries())
        this.#settle(each, refusal ? { refusal } : { keptState: summands[i].keptState });
    });
  }

  #settle({ assignment: { id, clientId }, keepsReply, settle }: Awaited, outcome: Outcome): void {
    const refused = 'refusal' in outcome;
    const response: SubmitResponse = refused
      ? { verdict: 'VERDICT_REFUSED', reason: outcome.refusal }
      : { verdict: 'VERDICT_ACCEPTED', reason: '' };
    this.#verdicts.set(clientId, { assignmentId: id, response });
    this.#awaited.delete(clientId);
    this.timeline.end(clientId, refused ? 'refused' : 'accepted', response.reason);
    if (refused || !keepsReply) this.spool.discard(id);
    settle(outcome);
  }

  #trayOf(size: number): Uint8Array {
    if (this.#tray.length < size) this.#replaceTray(size + TRAY_SLACK_BYTES);
    return this.#tray.subarray(0, size);
  }

  #replaceTray(size: number): void {
    free(this.#tray);
    this.#tray = new Uint8Array(size);
  }

  async #bytesOf({ maxBytes, borrows }: Awaited, request: SubmitRequest): Promise<Uint8Array | undefined> {
    const { assignmentId, reply } = request;
    if (!reply || reply.size > maxBytes) return undefined;
    // In its message a reply is seldom aligned, and each of its tensors would be copied to a buffer of its own.
    const tray = borrows ? this.#trayOf(reply.content.length || reply.size) : undefined;
    tray?.set(reply.content);
    if (reply.content.length > 0) return tray ?? reply.content;
    if (!this.spool.holds(assignmentId, reply))
      throw new Rejection('ABORTED', 'The upload of this reply is not complete.');
    return this.spool.read(assignmentId, tray).catch((error) => {
      if (this.#awaiting(request)) throw error;
      return undefined;
    });
  }

  #refusal(
    { maxBytes, keepsReply, take }: Awaited,
    { assignmentId, reply, failure }: SubmitRequest,
    bytes?: Uint8Array,
  ): string | undefined {
    try {
      if (!reply) throw refuse(failure || 'it sent no reply');
      if (!bytes || bytes.length > maxBytes)
        throw refuse(`it is larger than the ${maxBytes} bytes that this task's reply can have`);
      if (bytes.length !== reply.size || digestOf(bytes) !== reply.digest) throw refuse('it does not match its digest');
      take(bytes);
      if (keepsReply && reply.content.length > 0) {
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
