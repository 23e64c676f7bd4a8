import type { TextExamples } from '../datasets/texts.js';
import type { Compute } from '../kernels/engine.js';
import type { Ask, AskOptions, Collected, Domain, Federation, Metrics, Question } from '../methods/contract.js';
import { CoveyError } from '../shared/errors.js';
import type { Fields, SummableFields, Values } from '../shared/fields.js';
import { digestOf } from '../shared/node/hash.js';
import type { SeededRandom } from '../shared/random.js';
import { pickBy } from '../shared/records.js';
import { onAbort } from '../shared/turns.js';
import { decodeReply, encodeRequest, maxReplyBytes, type Reply } from '../shared/wire.js';
import type { ServerEvent } from './events.js';
import { Exchange } from './exchange.js';
import type { Inbox, Issued } from './inbox.js';
import type { Roster } from './roster.js';
import type { Spool } from './spool.js';
import { Sum } from './sum.js';

export interface RoundContext {
  readonly roster: Roster;
  readonly inbox: Inbox;
  readonly spool: Spool;
  readonly quorum: number;
  readonly deadlineMs?: number;
  /** Covers what every reply depends on: the run, its job and its schema. */
  readonly setupDigest: string;
  readonly tasks: readonly Question[];
  readonly test?: Domain['data'];
  readonly public?: TextExamples;
  readonly signal: AbortSignal;
  emit(event: ServerEvent): void;
}

/** One attempt at one round: what a method sees as the federation, and what the run then commits. */
export class Round implements Federation<Domain> {
  readonly population: number;
  readonly test?: Domain['data'];
  readonly public?: TextExamples;
  readonly traffic = { bytesDown: 0, bytesUp: 0 };
  readonly metrics: Record<string, number> = {};
  readonly clientMetrics = new Map<string, Metrics>();
  /** The private states that become final if this round commits. */
  readonly stateIds = new Map<string, string>();
  /** Accepted replies to the first task. */
  contributors: number | undefined;
  readonly #context: RoundContext;
  /** As they were when the round opened. */
  readonly #groups: ReadonlyMap<string, string | undefined>;
  #asked = 0;

  constructor(
    context: RoundContext,
    readonly round: number,
    public cohort: readonly string[],
    readonly random: SeededRandom,
    readonly compute: Compute,
  ) {
    this.#context = context;
    this.population = context.roster.members.size;
    this.test = context.test;
    this.public = context.public;
    this.#groups = new Map(cohort.map((client) => [client, context.roster.sessionOf(client)?.groups.get(client)]));
  }

  readonly groupOf = (client: string) => this.#groups.get(client);

  readonly warn = (message: string) => this.#context.emit({ event: 'warning', round: this.round, message });

  mean<Q extends Fields, R extends SummableFields>(task: Question<Q, R>, request: Ask<Q>, options?: AskOptions<R>) {
    return this.#add('mean', task, request, options);
  }

  sum<Q extends Fields, R extends SummableFields>(task: Question<Q, R>, request: Ask<Q>, options?: AskOptions<R>) {
    return this.#add('sum', task, request, options);
  }

  async collect<Q extends Fields, R extends Fields>(
    task: Question<Q, R>,
    request: Ask<Q>,
    options?: AskOptions<R>,
  ): Promise<Collected<R>> {
    const accepted = await this.#ask(task, request, options);
    const { spool } = this.#context;
    return {
      clients: [...accepted.keys()],
      async *[Symbol.asyncIterator]() {
        for (const [client, assignmentId] of accepted)
          yield { client, ...decodeReply(task.reply, await spool.read(assignmentId)) };
      },
    };
  }

  /** JSON cannot hold NaN or infinity, so such a metric is left out. */
  report(metrics: Metrics, client?: string): void {
    const finite = pickBy(metrics, Number.isFinite);
    if (client === undefined) Object.assign(this.metrics, finite);
    else this.clientMetrics.set(client, { ...this.clientMetrics.get(client), ...finite });
  }

  async #add<Q extends Fields, R extends SummableFields>(
    how: 'sum' | 'mean',
    task: Question<Q, R>,
    request: Ask<Q>,
    options?: AskOptions<R>,
  ) {
    const sum = new Sum(task.reply);
    await this.#ask(task, request, options, (reply) => sum.add(reply));
    return sum.result(how);
  }

  /** Returns the accepted assignments by client. With no `fold`, their replies stay in the spool. */
  async #ask<Q extends Fields, R extends Fields>(
    task: Question<Q, R>,
    request: Ask<Q>,
    { among, check }: AskOptions<R> = {},
    fold?: (reply: Reply<R>) => void,
  ) {
    const { roster, inbox, quorum, deadlineMs, tasks, signal, emit } = this.#context;
    const { round } = this;
    if (!tasks.some(({ name }) => name === task.name))
      throw new RangeError(`The method does not list "${task.name}" among its tasks`);
    if (inbox.task) throw new RangeError(`"${task.name}" was asked while another task was open: await each in turn`);
    const chosen = new Set(among ?? this.cohort);
    const members = this.cohort.filter((client) => chosen.has(client));
    if (members.length === 0) throw new RangeError(`"${task.name}" was asked of no member of the cohort`);

    const assignments = this.#assign(task, request, members);
    const needed = Math.min(quorum, members.length);
    const exchange: Exchange = new Exchange({
      members,
      quorum: needed,
      deadlineMs,
      onOverdue: (missing) => emit({ event: 'waiting', round, needed: needed - accepted.size, missing }),
    });
    const accepted = new Set<string>();
    const idOf = (client: string) => (assignments.get(client) as Issued).id;
    inbox.task = {
      exchange,
      assignments,
      maxBytes: maxReplyBytes(task.reply),
      keepsReplies: !fold,
      take: (bytes, client) => {
        const reply = decodeReply(task.reply, bytes);
        check?.(reply.values, client);
        fold?.(reply);
        this.traffic.bytesUp += bytes.length;
      },
      onAnswer: (client, outcome) => {
        if ('refusal' in outcome) emit({ event: 'refused', round, task: task.name, client, reason: outcome.refusal });
        else {
          accepted.add(client);
          if (outcome.keptState) this.stateIds.set(client, idOf(client));
        }
        emit({
          event: 'answered',
          round,
          task: task.name,
          answered: members.length - exchange.pending.size + 1,
          asked: members.length,
        });
      },
    };
    const stopListening = onAbort(signal, () => exchange.abort(signal.reason));
    for (const [client, assignment] of assignments) roster.sessionOf(client)?.send({ assignment });

    try {
      const contributors = await exchange.closed;
      this.contributors ??= contributors.length;
      this.cohort = this.cohort.filter((client) => accepted.has(client) || !assignments.has(client));
      return new Map(contributors.map((client) => [client, idOf(client)]));
    } finally {
      stopListening();
      inbox.task = undefined;
      for (const client of exchange.pending)
        roster.sessionOf(client)?.send({ withdrawal: { assignmentId: idOf(client) } });
    }
  }

  #assign<Q extends Fields>(task: Question<Q>, ask: Ask<Q>, members: readonly string[]): Map<string, Issued> {
    const { roster, spool, setupDigest } = this.#context;
    const offer = (values: Values<Q>) => {
      try {
        return spool.offer(encodeRequest(task.request, values));
      } catch (error) {
        throw error instanceof CoveyError
          ? new CoveyError('failed', `the request for "${task.name}" cannot be sent: ${error.message}`)
          : error;
      }
    };
    const common = typeof ask === 'function' ? undefined : offer(ask);
    const [round, turn] = [this.round, this.#asked++];
    return new Map(
      members.map((clientId) => {
        const request = common ?? offer((ask as (client: string) => Values<Q>)(clientId));
        this.traffic.bytesDown += request.size ?? 0;
        const stateId = this.stateIds.get(clientId) ?? roster.stateIdOf(clientId);
        const hash = digestOf(JSON.stringify([setupDigest, round, turn, task.name, clientId, request.digest, stateId]));
        return [
          clientId,
          { id: `${round}-${hash.slice(0, 32)}`, clientId, round, turn, task: task.name, request, stateId },
        ];
      }),
    );
  }
}
