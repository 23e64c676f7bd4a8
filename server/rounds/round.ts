import type { ScoreTables } from '../../datasets/objectives/test-sums.js';
import type { TextExamples } from '../../datasets/text-records.js';
import type { ReplyPipeline } from '../../federation/aggregation/reply-pipeline.js';
import type {
  Buffered,
  BufferOptions,
  Collected,
  Domain,
  Federation,
  Metrics,
  RequestOptions,
  RequestSource,
  Setup,
  Task,
  TaskSpec,
} from '../../federation/contract.js';
import { type Fields, type FieldValues, isSummable, type SummableFields } from '../../federation/fields.js';
import type { Job } from '../../federation/job.js';
import type { Reply } from '../../federation/wire.js';
import type { Compute } from '../../kernels/engine.js';
import { pickBy } from '../../shared/objects.js';
import type { SeededRandom } from '../../shared/random/seeded.js';
import { type AcceptedReply, createSpoolingAccumulator, type ReplyCheck } from './accumulators.js';
import { aggregate } from './aggregate.js';
import type { AsyncReplyBuffer, BufferedReply } from './async-reply-buffer.js';
import { adviseLowerLearningRate } from './divergence.js';
import type { RoundAttempt } from './round-attempt.js';
import type { RoundContext } from './round-dependencies.js';
import type { TaskDispatcher, TaskRequest } from './task-dispatcher.js';
import { createValidationView, toValidationMetrics, type ValidationScores } from './validation.js';
import { QuorumError } from './wait-rule.js';

export interface RoundOptions extends RoundAttempt {
  readonly random: SeededRandom;
  readonly compute: Compute;
  readonly buffer: AsyncReplyBuffer;
}

function getScoreVisibility({ privacy }: Job): Federation['scores'] {
  if (privacy.dp) return 'none';
  return privacy.secureAggregation ? 'sum' : 'each';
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
  tables: ScoreTables | undefined;
  /** The clients whose replies to the round's first task were accepted. */
  contributors: readonly string[] | undefined;
  readonly #context: RoundContext;
  readonly #options: RoundOptions;
  readonly #dispatcher: TaskDispatcher;
  /** The cohort's groups, as they were when the round opened. */
  readonly #groups: ReadonlyMap<string, string | undefined>;
  #nextTurn = 0;
  #isTaskOpen = false;
  #phase: keyof RoundAttempt['waitRules'] = 'training';

  constructor(context: RoundContext, roundOptions: RoundOptions) {
    const { roster, job } = roundOptions.dispatcher.context;
    this.#context = context;
    this.#options = roundOptions;
    this.#dispatcher = roundOptions.dispatcher;
    this.round = roundOptions.dispatcher.round;
    this.cohort = roundOptions.cohort;
    this.random = roundOptions.random;
    this.compute = roundOptions.compute;
    this.test = context.test;
    this.public = context.public;
    this.population = roster.members.size;
    this.scores = getScoreVisibility(job);
    this.#groups = new Map(roundOptions.cohort.map((client) => [client, roster.getGroup(client)]));
  }

  get traffic() {
    return this.#dispatcher.traffic;
  }

  get stateIds(): ReadonlyMap<string, string> {
    return this.#dispatcher.stateIds;
  }

  readonly groupOf = (client: string) => this.#groups.get(client) ?? this.#dispatcher.context.roster.getGroup(client);

  readonly warn = (message: string) => this.#dispatcher.context.emit({ event: 'warning', round: this.round, message });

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
    const accumulator = createSpoolingAccumulator(pipeline, check as ReplyCheck);
    const taskRequest = this.#beginTask(pipeline, request, among);
    const accepted = await this.#dispatcher.dispatch(taskRequest, accumulator).finally(this.#endTask);
    this.#recordReplies(taskRequest, accepted);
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
    const taskRequest = this.#beginTask(pipeline, request);
    const random = this.random.fork('buffer', taskRequest.turn);
    const accepted = await this.#options.buffer
      .fill(this.#dispatcher, pipeline, taskRequest, { ...options, random })
      .finally(this.#endTask);
    this.#recordReplies(taskRequest, accepted);
    this.cohort = accepted.map(({ client }) => client);
    return this.#iterateReplies<R, BufferedReply>(pipeline, accepted);
  }

  /** Runs the method's evaluation, whose tasks never hold up the run. If too few clients answer, the round has no scores. */
  async evaluate(evaluation: () => Promise<void> | undefined, { failOnRefusals }: { failOnRefusals: boolean }) {
    this.#phase = 'evaluation';
    try {
      await evaluation();
    } catch (error) {
      if (!(error instanceof QuorumError) || (failOnRefusals && error.refusals.size > 0)) throw error;
      this.warn(`It has no scores: ${error.message}`);
    }
  }

  /** Runs the same evaluation on the validation rows, and returns its metrics, with NaN for those that the rows leave open. */
  async validate(
    evaluation: (federation: Federation<Domain>) => Promise<void> | undefined,
    options: { failOnRefusals: boolean },
  ) {
    const reported: ValidationScores = { metrics: {} };
    const view = createValidationView(this, this.#context.validation, reported);
    await this.evaluate(() => evaluation(view), options);
    return { ...reported, metrics: toValidationMetrics(reported.metrics) };
  }

  /** JSON cannot hold NaN or infinity, so such a metric is left out. */
  report(metrics: Metrics, client?: string): void {
    const finite = pickBy(metrics, Number.isFinite);
    if (client === undefined) Object.assign(this.metrics, finite);
    else this.clientMetrics.set(client, { ...this.clientMetrics.get(client), ...finite });
  }

  reportTables(tables: ScoreTables): void {
    this.tables = tables;
  }

  /** The vectors of a secure sum have one shape, so one older client decides for all, as does a sum that is already stored. */
  async getPooledTask<Pooled extends Task>(plain: { createPooledTask(setup: Setup<unknown, Domain>): Pooled }) {
    const task = plain.createPooledTask(this.#context.instance);
    const pipeline = this.#context.instance.pipelines.get(task.name);
    if (!pipeline?.masking) return { task, canBeAsked: pipeline !== undefined };
    const stored = await this.#options.journal.read(this.#nextTurn);
    if (stored) return { task, canBeAsked: stored.task === task.name };
    const { reports } = this.#dispatcher.context;
    return { task, canBeAsked: this.cohort.every((client) => reports.poolsScores(client)) };
  }

  async #aggregate(
    how: 'sum' | 'mean',
    task: TaskSpec,
    request: RequestSource<Fields>,
    { among, check }: RequestOptions = {},
  ) {
    const pipeline = this.#getPipeline(task);
    for (const [name, field] of Object.entries(task.reply))
      if (!isSummable(field)) throw new TypeError(`The field "${name}" holds ${field.kind}, which cannot be summed`);
    const { journal } = this.#options;
    const { accountant } = this.#context.instance;
    const options = { how, pipeline, check, accountant, dispatcher: this.#dispatcher, journal };
    const taskRequest = this.#beginTask(pipeline, request, among);
    const { accepted, values, clipped } = await aggregate(taskRequest, options).finally(this.#endTask);
    this.#recordReplies(taskRequest, accepted);
    if (clipped > 0) {
      this.report({ clippedValues: clipped + (this.metrics.clippedValues ?? 0) });
      this.warn(
        `${clipped} values of "${task.name}" were clipped to fit the secure sum. If training has diverged, ${adviseLowerLearningRate(this.#context.instance.job)}. Otherwise raise privacy.secureAggregation.range.`,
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

  /** Gives a task the next turn and its members. A round has one task open at a time, until `#endTask`. */
  #beginTask(
    { task, mechanism, masking, release }: ReplyPipeline,
    values: RequestSource<Fields>,
    among?: readonly string[],
  ): TaskRequest {
    if (this.#isTaskOpen)
      throw new RangeError(`"${task.name}" was asked while another task was open: await each in turn`);
    const selected = new Set(among ?? this.cohort);
    const members = this.cohort.filter((client) => selected.has(client));
    // A secret draw may come out empty, and its round still gets noise. A buffer chooses its own members.
    if (members.length === 0 && !mechanism && release !== 'buffer')
      throw new RangeError(`"${task.name}" was asked of no member of the cohort`);
    const { target, waitRules } = this.#options;
    // Any one client's scores are worth reporting, but the quorum of a secure sum also protects its members.
    const quorum = Math.min(this.#phase === 'evaluation' && !masking ? 1 : this.#options.quorum, members.length);
    const rules = { members, quorum, target, waitRule: waitRules[this.#phase] };
    this.#isTaskOpen = true;
    const plainTask = masking ? undefined : task.plainTask;
    return { task: task.name, plainTask, turn: this.#nextTurn++, ...rules, fields: task.request, values };
  }

  readonly #endTask = () => {
    this.#isTaskOpen = false;
  };

  /** Notes the accepted clients' new private states. Members that were not accepted leave the cohort. */
  #recordReplies({ members }: TaskRequest, accepted: readonly AcceptedReply[]): void {
    const dropped = new Set(members);
    for (const { client, id, keptState } of accepted) {
      dropped.delete(client);
      if (keptState) this.#dispatcher.stateIds.set(client, id);
    }
    this.contributors ??= accepted.map(({ client }) => client);
    this.cohort = this.cohort.filter((client) => !dropped.has(client));
  }

  /** Reads the replies from the spool one at a time, so that only one is in memory. */
  #iterateReplies<R extends Fields, A extends AcceptedReply>(pipeline: ReplyPipeline, accepted: readonly A[]) {
    const { spool, reports } = this.#dispatcher.context;
    return {
      async *[Symbol.asyncIterator]() {
        for (const { id, keptState: _, ...metadata } of accepted) {
          const reply = reports.limitWeight(pipeline.task, metadata.client, pipeline.receive(await spool.read(id)));
          yield { ...metadata, ...(reply as Reply<R>) };
        }
      },
    };
  }
}
