import type { TextExamples } from '../../datasets/text-records.js';
import type { ReplyPipeline } from '../../federation/aggregation/pipeline.js';
import type {
  Buffered,
  BufferOptions,
  Collected,
  Domain,
  Federation,
  Metrics,
  RequestOptions,
  RequestSource,
  TaskSpec,
} from '../../federation/contract.js';
import { type Fields, type FieldValues, isSummable, type SummableFields } from '../../federation/fields.js';
import type { Reply } from '../../federation/wire.js';
import type { Compute } from '../../kernels/engine.js';
import { pickBy } from '../../shared/objects.js';
import type { SeededRandom } from '../../shared/random/seeded.js';
import { aggregate } from './aggregate.js';
import type { RoundContext } from './context.js';
import type { RoundJournal } from './journal.js';
import type { ReplyBuffer } from './reply-buffer.js';
import { type AcceptedReply, TaskDispatcher, type TaskRequest } from './task-dispatcher.js';

export interface RoundOptions {
  readonly round: number;
  readonly cohort: readonly string[];
  readonly random: SeededRandom;
  readonly compute: Compute;
  readonly journal: RoundJournal;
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
  readonly #options: RoundOptions;
  readonly #dispatcher: TaskDispatcher;
  /** As they were when the round opened. */
  readonly #groups: ReadonlyMap<string, string | undefined>;
  #nextTurn = 0;
  #isTaskOpen = false;

  constructor(context: RoundContext, roundOptions: RoundOptions) {
    const { roster, instance } = context;
    const { dp, secureAggregation } = instance.job.privacy;
    this.#context = context;
    this.#options = roundOptions;
    this.#dispatcher = new TaskDispatcher(context, roundOptions.round);
    ({ round: this.round, cohort: this.cohort, random: this.random, compute: this.compute } = roundOptions);
    ({ test: this.test, public: this.public } = context);
    this.population = roster.members.size;
    this.scores = dp ? 'none' : secureAggregation ? 'sum' : 'each';
    this.#groups = new Map(roundOptions.cohort.map((client) => [client, roster.getGroup(client)]));
  }

  get traffic() {
    return this.#dispatcher.traffic;
  }

  get stateIds(): ReadonlyMap<string, string> {
    return this.#dispatcher.stateIds;
  }

  readonly groupOf = (client: string) => this.#groups.get(client) ?? this.#context.roster.getGroup(client);

  readonly warn = (message: string) => this.#context.emit({ event: 'warning', round: this.round, message });

  mean<Q extends Fields, R extends SummableFields>(
    task: TaskSpec<Q, R>,
    request: RequestSource<Q>,
    options?: RequestOptions<R>,
  ) {
    return this.#aggregate('mean', task, request, options as RequestOptions) as Promise<FieldValues<R>>;
  }

  sum<Q extends Fields, R extends SummableFields>(
    task: TaskSpec<Q, R>,
    request: RequestSource<Q>,
    options?: RequestOptions<R>,
  ) {
    return this.#aggregate('sum', task, request, options as RequestOptions) as Promise<FieldValues<R>>;
  }

  async collect<Q extends Fields, R extends Fields>(
    task: TaskSpec<Q, R>,
    request: RequestSource<Q>,
    { among, check }: RequestOptions<R> = {},
  ): Promise<Collected<R>> {
    const pipeline = this.#getUnprotectedPipeline(task);
    const { accepted } = await this.#runTask(pipeline, request, among, async (taskRequest) => ({
      accepted: await this.#dispatcher.dispatch({
        ...taskRequest,
        keepsReplies: true,
        accumulate(bytes, client) {
          const { values } = pipeline.receive(bytes);
          check?.(values as FieldValues<R>, client);
        },
      }),
    }));
    return {
      clients: accepted.map(({ client }) => client),
      ...this.#iterateReplies<R, AcceptedReply>(pipeline, accepted),
    };
  }

  async buffer<Q extends Fields, R extends Fields>(
    task: TaskSpec<Q, R>,
    request: FieldValues<Q>,
    options: BufferOptions,
  ): Promise<Buffered<R>> {
    const pipeline = this.#getUnprotectedPipeline(task);
    const { accepted } = await this.#runTask(pipeline, request, undefined, async (taskRequest) => ({
      accepted: await this.#options.buffer.fill(this.#dispatcher, pipeline, taskRequest, {
        ...options,
        random: this.random.fork('buffer', taskRequest.turn),
      }),
    }));
    this.cohort = accepted.map(({ client }) => client);
    return this.#iterateReplies<R, (typeof accepted)[number]>(pipeline, accepted);
  }

  /** JSON cannot hold NaN or infinity, so such a metric is left out. */
  report(metrics: Metrics, client?: string): void {
    const finite = pickBy(metrics, Number.isFinite);
    if (client === undefined) Object.assign(this.metrics, finite);
    else this.clientMetrics.set(client, { ...this.clientMetrics.get(client), ...finite });
  }

  async #aggregate(
    how: 'sum' | 'mean',
    task: TaskSpec,
    request: RequestSource<Fields>,
    { among, check }: RequestOptions = {},
  ) {
    const pipeline = this.#getPipeline(task);
    const unsummable = Object.entries(task.reply).find(([, field]) => !isSummable(field));
    if (unsummable)
      throw new TypeError(`The field "${unsummable[0]}" holds ${unsummable[1].kind}, which cannot be summed`);
    const dispatcher = this.#dispatcher;
    const { journal } = this.#options;
    const { values, clipped } = await this.#runTask(pipeline, request, among, (poll) =>
      aggregate({ how, pipeline, poll, check, dispatcher, journal, budget: this.#context.instance.accountant }),
    );
    if (clipped > 0) {
      this.report({ clippedValues: clipped + (this.metrics.clippedValues ?? 0) });
      this.warn(
        `${clipped} values of "${task.name}" were clipped to fit the secure sum. Raise privacy.secureAggregation.range.`,
      );
    }
    return values;
  }

  #getPipeline({ name }: TaskSpec): ReplyPipeline {
    const pipeline = this.#context.instance.pipelines.get(name);
    if (!pipeline) throw new RangeError(`The method does not list "${name}" among its tasks`);
    if (pipeline.withheld)
      throw new RangeError(`"${name}" is withheld under differential privacy: see federation.scores`);
    return pipeline;
  }

  #getUnprotectedPipeline(task: TaskSpec): ReplyPipeline {
    const pipeline = this.#getPipeline(task);
    if (pipeline.masking || pipeline.mechanism || pipeline.rule)
      throw new RangeError(
        `The job lets the replies to "${task.name}" be summed only. To read each one, the task must say release: 'each'`,
      );
    return pipeline;
  }

  /** Gives a task its turn. Those who were asked and not accepted leave the cohort. */
  async #runTask<Result extends { accepted: readonly AcceptedReply[] }>(
    { task, sent, mechanism, release }: ReplyPipeline,
    values: RequestSource<Fields>,
    among: readonly string[] | undefined,
    collectReplies: (taskRequest: Omit<TaskRequest, 'accumulate'>) => Promise<Result>,
  ): Promise<Result> {
    if (this.#isTaskOpen)
      throw new RangeError(`"${task.name}" was asked while another task was open: await each in turn`);
    const selected = new Set(among ?? this.cohort);
    const members = this.cohort.filter((client) => selected.has(client));
    // A secret draw may come out empty, and its round still gets noise. A buffer chooses for itself.
    if (members.length === 0 && !mechanism && release !== 'buffer')
      throw new RangeError(`"${task.name}" was asked of no member of the cohort`);
    const quorum = Math.min(this.#context.quorum, members.length);
    this.#isTaskOpen = true;
    try {
      const result = await collectReplies({
        task: task.name,
        turn: this.#nextTurn++,
        members,
        quorum,
        fields: task.request,
        values,
        reply: sent,
      });
      for (const { client, id, keptState } of result.accepted) {
        selected.delete(client);
        if (keptState) this.#dispatcher.stateIds.set(client, id);
      }
      this.contributors ??= result.accepted.length;
      this.cohort = this.cohort.filter((client) => !selected.has(client));
      return result;
    } finally {
      this.#isTaskOpen = false;
    }
  }

  #iterateReplies<R extends Fields, A extends AcceptedReply>(pipeline: ReplyPipeline, accepted: readonly A[]) {
    const { spool } = this.#context;
    return {
      async *[Symbol.asyncIterator]() {
        for (const { id, keptState: _, ...metadata } of accepted)
          yield { ...metadata, ...(pipeline.receive(await spool.read(id)) as Reply<R>) };
      },
    };
  }
}
