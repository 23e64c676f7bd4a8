import type { Ask } from '../../methods/contract.js';
import { CoveyError } from '../../shared/errors.js';
import type { Fields, Values } from '../../shared/fields.js';
import { digestOf } from '../../shared/node/hash.js';
import { onAbort } from '../../shared/turns.js';
import { maxBytesOf, requestPieces } from '../../shared/wire.js';
import type { Channel } from './context.js';
import { Exchange, type ExchangeRules } from './exchange.js';
import type { Awaited, Issued } from './inbox.js';

export interface Request {
  readonly task: string;
  /** How many tasks the round has asked before this one. The stages of a secure sum share their task's. */
  readonly turn: number;
  readonly stage?: string;
  readonly clipNorm?: number;
  readonly members: readonly string[];
  readonly fields: Fields;
  readonly values: Ask<Fields>;
  /** If a relay may send the sum of several replies: how to take one whole, or throw a `payload` error. */
  readonly merging?: { readonly maxBytes: number; take(bytes: Uint8Array, replies: number): void };
}

export interface Poll extends Request, Pick<ExchangeRules, 'quorum' | 'suffices'> {
  readonly reply: Fields;
  /** Whether accepted replies stay in the spool. */
  readonly keepsReplies?: boolean;
  /** `take` keeps no view of the bytes, so the next reply may overwrite them. */
  readonly borrows?: boolean;
  /** Takes a reply whole, or throws a `payload` error and takes none of it. */
  take(bytes: Uint8Array, client: string): void;
}

/** Whose reply was accepted, and to which assignment. */
export interface Accepted {
  readonly client: string;
  readonly id: string;
  readonly keptState: boolean;
}

/** Puts the questions of one round to clients. */
export class Asker {
  readonly traffic = { bytesDown: 0, bytesUp: 0 };
  /** The private states that become final if this round commits. */
  readonly stateIds = new Map<string, string>();

  constructor(
    readonly context: Channel,
    readonly round: number,
  ) {}

  assign({ task, turn, stage, clipNorm, members, fields, values, merging }: Request): Issued[] {
    const { roster, spool, setupDigest } = this.context;
    const offer = (own: Values<Fields>) => {
      try {
        return spool.offer(requestPieces(fields, own));
      } catch (error) {
        throw error instanceof CoveyError && error.code === 'payload'
          ? new CoveyError('failed', `the request for "${task}" cannot be sent: ${error.message}`)
          : error;
      }
    };
    const { round } = this;
    let common: ReturnType<typeof offer> | undefined;
    return members.map((clientId) => {
      if (typeof values !== 'function') common ??= offer(values);
      const request = common ?? offer((values as (client: string) => Values<Fields>)(clientId));
      this.traffic.bytesDown += request.size ?? 0;
      const stateId = this.stateIds.get(clientId) ?? roster.stateIdOf(clientId);
      const hash = digestOf(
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
  async poll(poll: Poll): Promise<Accepted[]> {
    const { roster, inbox, deadlineMs, signal, emit } = this.context;
    const { round } = this;
    const { task, stage, members, quorum, suffices, keepsReplies = false } = poll;
    const assignments = new Map(this.assign(poll).map((assignment) => [assignment.clientId, assignment]));
    const accepted = new Map<string, Accepted>();
    const exchange: Exchange = new Exchange({
      members,
      quorum,
      suffices,
      deadlineMs,
      onOverdue: (missing) => emit({ event: 'waiting', round, needed: Math.max(1, quorum - accepted.size), missing }),
      onShut() {
        for (const client of exchange.pending) {
          inbox.withdraw(client);
          roster.sessionOf(client)?.send({ withdrawal: { assignmentId: assignments.get(client)?.id } });
        }
      },
    });
    const maxBytes = maxBytesOf(poll.reply);
    const merging: Awaited['merging'] = poll.merging && {
      maxBytes: poll.merging.maxBytes,
      take: (bytes, replies) => {
        poll.merging?.take(bytes, replies);
        this.traffic.bytesUp += bytes.length;
      },
      atOnce: (settle) => exchange.atOnce(settle),
    };
    for (const [client, assignment] of assignments) {
      inbox.expect({
        merging,
        assignment,
        maxBytes,
        keepsReply: keepsReplies,
        borrows: poll.borrows,
        abort: (error) => exchange.abort(error),
        take: (bytes) => {
          poll.take(bytes, client);
          this.traffic.bytesUp += bytes.length;
        },
        settle(outcome) {
          if ('refusal' in outcome) emit({ event: 'refused', round, task, client, reason: outcome.refusal });
          else accepted.set(client, { client, id: assignment.id, ...outcome });
          if (!stage)
            emit({
              event: 'answered',
              round,
              task,
              answered: members.length - exchange.pending.size + 1,
              asked: members.length,
            });
          if ('refusal' in outcome) exchange.refuse(client, outcome.refusal);
          else exchange.accept(client);
        },
      });
      roster.sessionOf(client)?.send({ assignment });
    }
    for (const [client, reason] of roster.barred) if (assignments.has(client)) inbox.dismiss(client, reason);

    const stopListening = onAbort(signal, () => exchange.abort(signal.reason));
    const contributors = await exchange.closed.finally(stopListening);
    return contributors.map((client) => accepted.get(client) as Accepted);
  }
}
