import type { TextExamples } from '../../datasets/texts.js';
import type { Compute } from '../../kernels/engine.js';
import type { Route } from '../../methods/aggregation/route.js';
import type {
  Ask,
  AskOptions,
  Buffered,
  BufferOptions,
  Collected,
  Domain,
  Federation,
  Metrics,
  Question,
} from '../../methods/contract.js';
import { type Fields, isSummable, type SummableFields, type Values } from '../../shared/fields.js';
import type { SeededRandom } from '../../shared/random.js';
import { pickBy } from '../../shared/records.js';
import type { Reply } from '../../shared/wire.js';
import { type Accepted, Asker, type Poll } from './asker.js';
import type { ReplyBuffer } from './buffer.js';
import type { RoundContext } from './context.js';
import type { Journal } from './journal.js';
import { sumOf } from './summing.js';

export interface Opening {
  readonly round: number;
  readonly cohort: readonly string[];
  readonly random: SeededRandom;
  readonly compute: Compute;
  readonly journal: Journal;
  readonly buffer: ReplyBuffer;
}

/** One attempt at one round: what a method sees as the federation, and what the run then commits. */
export class Round implements Federation<Domain> {
  readonly round: number;
  cohort: readonly string[];
  readonly random: SeededRandom;
  readonly compute: Compute;
  readonly population: number;
  readonly test?: Domain['data'];
  readonly public?: TextExamples;
  readonly scores: Federation['scores'];
  readonly metrics: Record<string, number> = {};
  readonly clientMetrics = new Map<string, Metrics>();
  /** Accepted replies to the first task. */
  contributors: number | undefined;
  readonly #context: RoundContext;
  readonly #opening: Opening;
  readonly #asker: Asker;
  /** As they were when the round opened. */
  readonly #groups: ReadonlyMap<string, string | undefined>;
  #turns = 0;
  #asking = false;

  constructor(context: RoundContext, opening: Opening) {
    const { roster, instance } = context;
    const { dp, secureAggregation } = instance.job.privacy;
    [this.#context, this.#opening, this.#asker] = [context, opening, new Asker(context, opening.round)];
    ({ round: this.round, cohort: this.cohort, random: this.random, compute: this.compute } = opening);
    ({ test: this.test, public: this.public } = context);
    this.population = roster.members.size;
    this.scores = dp ? 'none' : secureAggregation ? 'sum' : 'each';
    this.#groups = new Map(opening.cohort.map((client) => [client, roster.groupOf(client)]));
  }

  get traffic() {
    return this.#asker.traffic;
  }

  get stateIds(): ReadonlyMap<string, string> {
    return this.#asker.stateIds;
  }

  readonly groupOf = (client: string) => this.#groups.get(client) ?? this.#context.roster.groupOf(client);

  readonly warn = (message: string) => this.#context.emit({ event: 'warning', round: this.round, message });

  mean<Q extends Fields, R extends SummableFields>(task: Question<Q, R>, request: Ask<Q>, options?: AskOptions<R>) {
    return this.#add('mean', task, request, options as AskOptions) as Promise<Values<R>>;
  }

  sum<Q extends Fields, R extends SummableFields>(task: Question<Q, R>, request: Ask<Q>, options?: AskOptions<R>) {
    return this.#add('sum', task, request, options as AskOptions) as Promise<Values<R>>;
  }

  async collect<Q extends Fields, R extends Fields>(
    task: Question<Q, R>,
    request: Ask<Q>,
    { among, check }: AskOptions<R> = {},
  ): Promise<Collected<R>> {
    const route = this.#unprotected(task);
    const { accepted } = await this.#ask(route, request, among, async (poll) => ({
      accepted: await this.#asker.poll({
        ...poll,
        keepsReplies: true,
        take(bytes, client) {
          const { values } = route.receive(bytes);
          check?.(values as Values<R>, client);
        },
      }),
    }));
    return { clients: accepted.map(({ client }) => client), ...this.#replies<R, Accepted>(route, accepted) };
  }

  async buffer<Q extends Fields, R extends Fields>(
    task: Question<Q, R>,
    request: Values<Q>,
    options: BufferOptions,
  ): Promise<Buffered<R>> {
    const route = this.#unprotected(task);
    const { accepted } = await this.#ask(route, request, undefined, async (poll) => ({
      accepted: await this.#opening.buffer.next(this.#asker, route, poll, {
        ...options,
        random: this.random.fork('buffer', poll.turn),
      }),
    }));
    this.cohort = accepted.map(({ client }) => client);
    return this.#replies<R, (typeof accepted)[number]>(route, accepted);
  }

  /** JSON cannot hold NaN or infinity, so such a metric is left out. */
  report(metrics: Metrics, client?: string): void {
    const finite = pickBy(metrics, Number.isFinite);
    if (client === undefined) Object.assign(this.metrics, finite);
    else this.clientMetrics.set(client, { ...this.clientMetrics.get(client), ...finite });
  }

  async #add(how: 'sum' | 'mean', task: Question, request: Ask<Fields>, { among, check }: AskOptions = {}) {
    const route = this.#routeOf(task);
    const odd = Object.entries(task.reply).find(([, field]) => !isSummable(field));
    if (odd) throw new TypeError(`The field "${odd[0]}" holds ${odd[1].kind}, which cannot be summed`);
    const asker = this.#asker;
    const { journal } = this.#opening;
    const { values, clipped } = await this.#ask(route, request, among, (poll) =>
      sumOf({ how, route, poll, check, asker, journal, budget: this.#context.instance.budget }),
    );
    if (clipped > 0) {
      this.report({ clippedValues: clipped + (this.metrics.clippedValues ?? 0) });
      this.warn(
        `${clipped} values of "${task.name}" were clipped to fit the secure sum. Raise privacy.secureAggregation.range.`,
      );
    }
    return values;
  }

  #routeOf({ name }: Question): Route {
    const route = this.#context.instance.routes.get(name);
    if (!route) throw new RangeError(`The method does not list "${name}" among its tasks`);
    if (route.withheld) throw new RangeError(`"${name}" is withheld under differential privacy: see federation.scores`);
    return route;
  }

  #unprotected(task: Question): Route {
    const route = this.#routeOf(task);
    if (route.masking || route.mechanism || route.rule)
      throw new RangeError(
        `The job lets the replies to "${task.name}" be summed only. To read each one, the task must say release: 'each'`,
      );
    return route;
  }

  /** Gives a task its turn. Those who were asked and not accepted leave the cohort. */
  async #ask<Result extends { accepted: readonly Accepted[] }>(
    { task, sent, mechanism, release }: Route,
    values: Ask<Fields>,
    among: readonly string[] | undefined,
    gather: (poll: Omit<Poll, 'take'>) => Promise<Result>,
  ): Promise<Result> {
    if (this.#asking) throw new RangeError(`"${task.name}" was asked while another task was open: await each in turn`);
    const chosen = new Set(among ?? this.cohort);
    const members = this.cohort.filter((client) => chosen.has(client));
    // A secret draw may come out empty, and its round still gets noise. A buffer chooses for itself.
    if (members.length === 0 && !mechanism && release !== 'buffer')
      throw new RangeError(`"${task.name}" was asked of no member of the cohort`);
    const quorum = Math.min(this.#context.quorum, members.length);
    this.#asking = true;
    try {
      const result = await gather({
        task: task.name,
        turn: this.#turns++,
        members,
        quorum,
        fields: task.request,
        values,
        reply: sent,
      });
      for (const { client, id, keptState } of result.accepted) {
        chosen.delete(client);
        if (keptState) this.#asker.stateIds.set(client, id);
      }
      this.contributors ??= result.accepted.length;
      this.cohort = this.cohort.filter((client) => !chosen.has(client));
      return result;
    } finally {
      this.#asking = false;
    }
  }

  #replies<R extends Fields, A extends Accepted>(route: Route, accepted: readonly A[]) {
    const { spool } = this.#context;
    return {
      async *[Symbol.asyncIterator]() {
        for (const { id, keptState: _, ...about } of accepted)
          yield { ...about, ...(route.receive(await spool.read(id)) as Reply<R>) };
      },
    };
  }
}
